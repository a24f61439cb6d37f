//! A run that repeats itself with no progress is told so, then stopped.

use std::sync::Arc;

use loopwright::{Message, Verdict};

use super::{say, stuck};
use loopwright::Transcript;

const WARN_AFTER: u32 = 2;
const STOP_AFTER: u32 = 5;

pub(super) fn check(transcript: &Transcript) -> Verdict {
    // Only straight after a step's results, so that each step is judged once.
    let Some(Message::User { results, text, .. }) = transcript.messages().last().map(Arc::as_ref) else {
        return Verdict::GoOn;
    };
    let Some(last) = results.last().filter(|_| text.is_empty()) else { return Verdict::GoOn };
    match transcript.repeated_steps() {
        STOP_AFTER.. => stuck(format!(
            "the model made no progress: it kept repeating the same calls ({}) with the same results",
            last.tool
        )),
        WARN_AFTER.. => say(
            "no progress",
            "You are repeating the same calls and getting the same results. Do something different, or give your \
             final answer and say what is in the way.",
        ),
        _ => Verdict::GoOn,
    }
}
