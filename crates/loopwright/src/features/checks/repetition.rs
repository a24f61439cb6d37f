//! A run that repeats itself with no progress is told so, then stopped.

use loopwright::{Message, Verdict};

use super::{say, stuck};
use loopwright::Transcript;

const WARN_AFTER: u32 = 2;
const STOP_AFTER: u32 = 5;

pub(super) fn check(transcript: &Transcript) -> Verdict {
    match repeated(transcript) {
        Some((STOP_AFTER.., tool)) => stuck(format!(
            "the model made no progress: it kept repeating the same calls ({tool}) with the same results"
        )),
        _ => Verdict::GoOn,
    }
}

/// A check that tells a model that it is repeating itself, before it is stopped for that.
pub fn repetition_warning(transcript: &Transcript) -> Verdict {
    match repeated(transcript) {
        Some((WARN_AFTER.., _)) => say(
            "no progress",
            "You are repeating the same calls and getting the same results. Do something different, or give your \
             final answer and say what is in the way.",
        ),
        _ => Verdict::GoOn,
    }
}

/// The steps in a row that were repeats, and the last one's tool. Only straight after a step, so that each counts once.
fn repeated(transcript: &Transcript) -> Option<(u32, &str)> {
    let Message::User { results, text, .. } = &**transcript.messages().last()? else { return None };
    Some((transcript.repeated_steps(), &results.last().filter(|_| text.is_empty())?.tool))
}
