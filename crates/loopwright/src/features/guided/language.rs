//! Telling a small model which language to answer in. Left alone, it takes that of its examples.

use whatlang::{Detector, Lang, Script};

/// Among fewer languages, a short text is told apart more surely.
const IN_LATIN_LETTERS: [Lang; 9] =
    [Lang::Eng, Lang::Deu, Lang::Fra, Lang::Ita, Lang::Nld, Lang::Pol, Lang::Por, Lang::Spa, Lang::Tur];
const LEAST_CONFIDENCE: f64 = 0.5;

/// The English name of the language of `task`, if that is surely another.
pub(super) fn of(task: &str) -> Option<&'static str> {
    // Attachments, schemas and notices follow in paragraphs of their own.
    let task = task.split("\n\n").next().unwrap_or(task);
    let prose: String = task.split('`').step_by(2).collect();
    // Names of files and commands are in Latin letters in any language.
    let foreign: String = prose.chars().filter(|letter| !letter.is_ascii_graphic()).collect();
    let letters = |text: &str| text.chars().filter(|letter| letter.is_alphabetic()).count();
    let other = whatlang::detect(&foreign).filter(|found| found.script() != Script::Latin);
    let language = match other {
        Some(found) if letters(&foreign) * 6 > letters(&prose) => found.lang(),
        _ => {
            let found = Detector::with_allowlist(IN_LATIN_LETTERS.into()).detect(&prose)?;
            Some(found.lang()).filter(|_| found.confidence() >= LEAST_CONFIDENCE)?
        }
    };
    match language {
        Lang::Eng => None,
        Lang::Cmn => Some("Chinese"),
        other => Some(other.eng_name()),
    }
}
