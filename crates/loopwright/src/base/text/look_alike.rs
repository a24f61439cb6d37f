//! Characters that look the same on a screen, and so make a miss that nobody can see.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Cyrillic and Greek letters, and under each the Latin one that it passes for.
const FOREIGN: &str = "аеорсухіјѕАВЕКМНОРСТХοΑΒΕΖΗΙΚΜΝΟΡΤΥΧ";
const LATIN: &[u8] = b"aeopcyxijsABEKMHOPCTXoABEZHIKMNOPTYX";

/// `text` with its accents joined to their letters, as keyboards type them. macOS has long stored them apart.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect::<String>().into() }
}

/// `text` with one character for each set of those that look alike, and without those that cannot be seen.
pub fn folded(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    text.chars().for_each(|letter| fold(letter, &mut plain));
    plain
}

fn fold(letter: char, plain: &mut String) {
    if letter.is_ascii() {
        return plain.push(letter);
    }
    decompose_compatible(letter, |part| match part {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => {}
        '‘' | '’' | '‚' | '′' | 'ʼ' => plain.push('\''),
        '“' | '”' | '„' => plain.push('"'),
        '\u{2010}'..='\u{2015}' | '−' => plain.push('-'),
        _ => plain.push(FOREIGN.chars().position(|one| one == part).map_or(part, |at| LATIN[at].into())),
    });
}

/// Where `text` has what looks like `wanted`, and the first difference, as in `’ (U+2019) in place of ' (U+0027)`.
pub fn look_alike(text: &str, wanted: &str) -> Option<(usize, String)> {
    let target = Some(folded(wanted)).filter(|target| !target.is_empty())?;
    let (found, mut before) = (folded(text).find(&target)?, String::new());
    let (start, _) = text.char_indices().find(|(_, letter)| {
        fold(*letter, &mut before);
        before.len() > found
    })?;
    let same: usize = text[start..]
        .chars()
        .zip(wanted.chars())
        .take_while(|(its, ours)| its == ours)
        .map(|(its, _)| its.len_utf8())
        .sum();
    let difference = match (spelled(&text[start + same..]), spelled(&wanted[same..])) {
        (_, None) => return None,
        (Some((its, true)), _) => format!("an invisible {its}"),
        (None, Some((ours, _))) | (_, Some((ours, true))) => format!("no {ours}"),
        (Some((its, _)), Some((ours, _))) => format!("{its} in place of {ours}"),
    };
    Some((start + same, difference))
}

/// The first character with its accents and their code points, and whether it is invisible.
fn spelled(text: &str) -> Option<(String, bool)> {
    let mut letters = text.chars();
    let first: String = letters.next().into_iter().chain(letters.take_while(|mark| is_combining_mark(*mark))).collect();
    let points: Vec<String> = first.chars().map(|letter| format!("U+{:04X}", u32::from(letter))).collect();
    (!first.is_empty()).then(|| match folded(&first).as_str() {
        "" => (points.join(" "), true),
        " " => (format!("the space {}", points.join(" ")), false),
        _ => (format!("{first} ({})", points.join(" ")), false),
    })
}
