//! A unified diff with line numbers, and with the words that differ marked.

use std::path::Path;

use super::code::Code;
use crate::chat::line::{Fit, Line};
use crate::chat::theme::tints;
use crate::terminal::{BAD, BOLD, DIM, GOOD, PLAIN, Screen};

/// Colouring code is slow, and nobody reads a longer diff for its syntax.
const MOST_COLOURED: usize = 1_500;

#[derive(Default)]
pub struct FileDiff {
    pub name: String,
    /// Such as `new file`.
    pub note: String,
    pub hunks: String,
}

struct Row<'a> {
    /// `@` stands for the gap between two hunks.
    sign: char,
    number: usize,
    text: &'a str,
}

impl FileDiff {
    /// One for each file of a patch in git's format.
    pub fn of_patch(patch: &str) -> Vec<Self> {
        let mut files = Vec::<Self>::new();
        for line in patch.split_inclusive('\n') {
            match (line.strip_prefix("diff --git "), files.last_mut()) {
                // A name may hold " b/", so the line is split in the middle. A moved file is named again below.
                (Some(names), _) => {
                    let name = unquoted(names.get(names.len() / 2..).unwrap_or(names));
                    files.push(Self { name: name.strip_prefix("b/").unwrap_or(name).to_owned(), ..Self::default() });
                }
                (_, Some(file)) if !file.hunks.is_empty() || line.starts_with("@@") => file.hunks += line,
                (_, Some(file)) if let Some(name) = line.strip_prefix("rename to ") => {
                    file.name = unquoted(name).to_owned()
                }
                (_, Some(file)) if line.starts_with("Binary") => file.note = "its content is not shown".to_owned(),
                (_, Some(file)) if line.starts_with("rename from") || line.starts_with("new mode") => {
                    file.note = line.trim_end().replacen("rename", "moved", 1);
                }
                (_, Some(file)) if let Some((what, _)) = line.split_once(" file mode") => {
                    file.note = format!("{what} file")
                }
                _ => {}
            }
        }
        files
    }

    pub fn heading(&self) -> Line {
        Line::new(BOLD, &self.name).join(self.counts())
    }

    /// The lines added and removed, and the note.
    pub fn counts(&self) -> Line {
        let count = |sign: char| match self.hunks.lines().filter(|line| line.starts_with(sign)).count() {
            0 => String::new(),
            count => format!(" {sign}{count}"),
        };
        let note = if self.note.is_empty() { String::new() } else { format!(" ({})", self.note) };
        Line::new(GOOD, &count('+')).and(BAD, &count('-')).and(DIM, &note)
    }

    /// The first `most` lines, and how many more there are.
    pub fn lines(&self, most: usize, screen: Screen) -> (Vec<Line>, usize) {
        let mut rows = self.rows();
        let left_out = rows.drain(most.min(rows.len())..).count();
        let digits = rows.iter().map(|row| row.number).max().unwrap_or(0).to_string().len();
        let extension = Path::new(&self.name).extension().and_then(|extension| extension.to_str());
        // With no background to tell the sides apart, the text's own colour must.
        let lines = tints().and_then(|tints| tints.lines);
        let language = extension.filter(|_| lines.is_some() && rows.len() <= MOST_COLOURED).unwrap_or_default();
        let sides = || [Code::new(language, screen), Code::new(language, screen)];
        let ([mut old, mut new], partners) = (sides(), partners(&rows));
        let line = |(row, partner): (&Row, Option<&str>)| {
            let number = format!("{:>digits$} ", if row.sign == '@' { "⋮".to_owned() } else { row.number.to_string() });
            let (text, style, side) = match row.sign {
                '@' => {
                    [old, new] = sides();
                    return Line::new(DIM, &number);
                }
                '-' => (old.line(row.text), BAD, 0),
                '+' => (new.line(row.text), GOOD, 1),
                _ => {
                    old.line(row.text);
                    return new.line(row.text).mark(DIM, &(number + " ")).fit(Fit::Letters);
                }
            };
            let changed = partner.map_or(0..0, |other| differing(&text.text(), &Line::new(PLAIN, other).text()));
            let text = if lines.is_some() { text } else { text.restyle(0..usize::MAX, |_| style) };
            let text =
                text.restyle(changed, |own| tints().map_or(own.bold(), |tints| own.bg_color(Some(tints.words[side]))));
            text.mark(style, &row.sign.to_string())
                .mark(DIM, &number)
                .fit(Fit::Letters)
                .fill(lines.map(|lines| lines[side]))
        };
        (rows.iter().zip(partners).map(line).collect(), left_out)
    }

    /// A removed line has its old number, and any other its new one.
    fn rows(&self) -> Vec<Row<'_>> {
        let (mut rows, mut numbers) = (Vec::new(), [1, 1]);
        for line in self.hunks.lines() {
            let (sign, text) = line.split_at_checked(1).filter(|(sign, _)| "+- ".contains(sign)).unwrap_or((" ", line));
            if let Some(starts) = hunk_starts(line) {
                numbers = starts;
                rows.extend((!rows.is_empty()).then_some(Row { sign: '@', number: 0, text: "" }));
            } else if !line.starts_with("\\ No newline") {
                rows.push(Row {
                    sign: char::from(sign.as_bytes()[0]),
                    number: numbers[usize::from(sign != "-")],
                    text,
                });
                numbers = [numbers[0] + usize::from(sign != "+"), numbers[1] + usize::from(sign != "-")];
            }
        }
        rows
    }
}

fn unquoted(name: &str) -> &str {
    name.trim_end_matches('\n').trim_matches('"')
}

/// The two first numbers of `@@ -12,3 +12,4 @@`.
fn hunk_starts(line: &str) -> Option<[usize; 2]> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let start = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    Some([start(old)?, start(new)?])
}

/// For each row, the text that it replaces or is replaced by. That is known where as many lines go as come.
fn partners<'a>(rows: &[Row<'a>]) -> Vec<Option<&'a str>> {
    let changes = rows.chunk_by(|one, next| matches!((one.sign, next.sign), ('-', '-' | '+') | ('+', '+')));
    let of_change = |change: &[Row<'a>]| {
        let (removed, added) = change.split_at(change.iter().filter(|row| row.sign == '-').count());
        added.iter().chain(removed).map(|row| (removed.len() == added.len()).then_some(row.text)).collect::<Vec<_>>()
    };
    changes.flat_map(of_change).collect()
}

/// The bytes of `text` between the words that it starts and ends with in common with `other`.
fn differing(text: &str, other: &str) -> std::ops::Range<usize> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let same = |pairs: &mut dyn Iterator<Item = (char, char)>| -> usize {
        pairs.take_while(|(one, other)| one == other).map(|(letter, _)| letter.len_utf8()).sum()
    };
    let start = text[..same(&mut text.chars().zip(other.chars()))].trim_end_matches(is_word).len();
    let end = text.len() - same(&mut text[start..].chars().rev().zip(other[start..].chars().rev()));
    let end = text.len() - text[end..].trim_start_matches(is_word).len();
    if text[..start].trim().is_empty() && end == text.len() { 0..0 } else { start..end }
}
