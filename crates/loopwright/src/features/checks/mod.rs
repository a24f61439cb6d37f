//! The standard checks. Give one's name to [`AgentBuilder::replace_check`](loopwright::AgentBuilder::replace_check) or
//! [`remove_check`](loopwright::AgentBuilder::remove_check).

mod answer_schema;
pub(crate) mod compaction;
mod idle_talk;
mod repetition;
mod unfinished;

use loopwright::{Ending, Transcript, Verdict};

pub use compaction::Compact;

/// Sends back a reply that is empty or cut off, and fails the task on a refusal.
pub const UNFINISHED_REPLY: &str = "unfinished reply";
/// Sends back structured output that does not fit its schema.
pub const ANSWER_SCHEMA: &str = "answer schema";
/// Sends back a reply that only talks of calling a tool.
pub const IDLE_TALK: &str = "idle talk";
/// Warns a model that repeats itself, then stops it.
pub const REPETITION: &str = "repetition";
/// Keeps the conversation inside the context window.
pub const COMPACTION: &str = "compaction";

type PureCheck = fn(&Transcript) -> Verdict;

pub(crate) const REPLY_CHECKS: [(&str, PureCheck); 4] = [
    (UNFINISHED_REPLY, unfinished::check),
    (ANSWER_SCHEMA, answer_schema::check),
    (IDLE_TALK, idle_talk::check),
    (REPETITION, repetition::check),
];

pub(crate) fn say(about: &str, text: impl Into<String>) -> Verdict {
    Verdict::Say { about: about.to_owned(), text: text.into() }
}

pub(crate) fn stuck(reason: impl Into<String>) -> Verdict {
    Verdict::Stop { ending: Ending::Stuck { reason: reason.into() } }
}

pub(crate) fn failed(reason: impl Into<String>) -> Verdict {
    Verdict::Stop { ending: Ending::Failed { reason: reason.into() } }
}
