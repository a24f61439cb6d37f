//! Checks between steps. Every agent has the four with names here, which can be given to
//! [`replace_check`](loopwright::AgentBuilder::replace_check) or [`remove_check`](loopwright::AgentBuilder::remove_check).
//! The others are for [`check`](loopwright::AgentBuilder::check).

mod answer_schema;
#[cfg(feature = "files")]
mod claims;
pub(crate) mod compaction;
mod consent;
mod idle_talk;
mod masking;
mod near_limit;
mod repetition;
mod unfinished;
#[cfg(feature = "files")]
mod verify;

use loopwright::text::notice;
use loopwright::{Ending, Transcript, Verdict};

#[cfg(feature = "files")]
pub use claims::{AlteredTests, Claims};
pub use compaction::Compact;
pub use idle_talk::idle_talk;
pub use masking::MaskWhenCheaper;
pub use near_limit::NearLimit;
pub use repetition::repetition_warning;
#[cfg(feature = "files")]
pub use verify::Verify;

/// Sends back a reply that is empty or cut off, and fails the task on a refusal.
pub const UNFINISHED_REPLY: &str = "unfinished reply";
/// Sends back structured output that does not fit its schema.
pub const ANSWER_SCHEMA: &str = "answer schema";
/// Stops a model that repeats itself with no progress.
pub const REPETITION: &str = "repetition";
/// Keeps the conversation inside the context window.
pub const COMPACTION: &str = "compaction";

const MOST_REMINDERS: usize = 3;

type PureCheck = fn(&Transcript) -> Verdict;

pub(crate) const REPLY_CHECKS: [(&str, PureCheck); 3] =
    [(UNFINISHED_REPLY, unfinished::check), (ANSWER_SCHEMA, answer_schema::check), (REPETITION, repetition::check)];

/// The verdict that sends an answer back with `advice`. After three times under one label, it ends the task as stuck.
pub fn send_back(transcript: &Transcript, about: &str, advice: &str) -> Verdict {
    match transcript.times_said(about) {
        ..MOST_REMINDERS => say(about, advice),
        _ => stuck(format!("{about}, again and again. {advice}")),
    }
}

pub(crate) fn say(about: &str, text: impl Into<String>) -> Verdict {
    Verdict::Say { about: about.to_owned(), text: notice(&text.into()) }
}

/// An answer without its code blocks, in lower case.
fn prose_of(answer: &str) -> String {
    answer.split("```").step_by(2).collect::<String>().to_lowercase()
}

pub(crate) fn stuck(reason: impl Into<String>) -> Verdict {
    Verdict::Stop { ending: Ending::Stuck { reason: reason.into() } }
}

pub(crate) fn failed(reason: impl Into<String>) -> Verdict {
    Verdict::Stop { ending: Ending::Failed { reason: reason.into() } }
}
