//! Telling a small model which language to answer in. Left alone, it takes that of its examples.

use whatlang::{Detector, Lang, Script};

use super::intent::has_any;

/// Among fewer languages, a short text is told apart more surely.
const IN_LATIN_LETTERS: [Lang; 9] =
    [Lang::Eng, Lang::Deu, Lang::Fra, Lang::Ita, Lang::Nld, Lang::Pol, Lang::Por, Lang::Spa, Lang::Tur];
/// A short English task is easily taken for another language, which is the worse mistake. So one of these settles it.
const ENGLISH: &str = "add all and any are count create delete each every file files find fix folder for from how into it list \
                       make my please print remove run show that the this what which with write";
const FEWEST_WORDS: usize = 4;
const LEAST_CONFIDENCE: f64 = 0.15;

/// The language of `task`, if that is surely not English.
pub(super) fn of(task: &str) -> Option<Lang> {
    // Attachments, schemas and notices follow in paragraphs of their own.
    let task = task.split("\n\n").next().unwrap_or(task);
    let prose: String = task.split('`').step_by(2).collect();
    // Names of files and commands are in Latin letters in any language.
    let foreign: String = prose.chars().filter(|letter| !letter.is_ascii_graphic()).collect();
    let letters = |text: &str| text.chars().filter(|letter| letter.is_alphabetic()).count();
    let other = whatlang::detect(&foreign).filter(|found| found.script() != Script::Latin);
    let language = match other {
        Some(found) if letters(&foreign) * 6 > letters(&prose) => found.lang(),
        _ if has_any(&prose, ENGLISH) || prose.split_whitespace().count() < FEWEST_WORDS => return None,
        _ => {
            let found = Detector::with_allowlist(IN_LATIN_LETTERS.into()).detect(&prose)?;
            Some(found.lang()).filter(|_| found.confidence() >= LEAST_CONFIDENCE)?
        }
    };
    Some(language).filter(|language| *language != Lang::Eng)
}

pub(super) fn has_its_own_script(language: Lang) -> bool {
    !IN_LATIN_LETTERS.contains(&language)
}

pub(super) fn reminder(language: Lang) -> String {
    format!("Write the answer in {}.", if language == Lang::Cmn { "Chinese" } else { language.eng_name() })
}
