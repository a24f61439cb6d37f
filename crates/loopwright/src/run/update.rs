//! What a task streams while it runs.

use std::sync::Arc;

use loopwright_core::Record;
use serde::Serialize;

use crate::model::Delta;

/// Is shown each update, with the id of the run that it is about.
pub(crate) type Watcher = dyn Fn(&str, &Update) + Send + Sync;

/// News of a task. As JSON it is one object with a `type`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Update {
    /// An event, once it is in the journal.
    Event(Arc<Record>),
    /// A piece of the reply under way. If the attempt fails, its deltas count for nothing.
    Delta(Delta),
    /// News of a sub-agent, at any depth.
    Child(Box<ChildUpdate>),
}

impl Update {
    /// Whether a task's stream has it, and not only the agent's watchers.
    pub(crate) fn is_streamed(&self) -> bool {
        match self {
            Self::Child(child) => child.update.is_streamed(),
            update => !matches!(update, Self::Delta(Delta::Exchange(_))),
        }
    }
}

/// News of a sub-agent.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename = "child")]
pub struct ChildUpdate {
    /// Its name.
    pub agent: String,
    /// Its run.
    pub run: String,
    /// The run that started it.
    pub parent: String,
    /// How many agents stand above it.
    pub depth: usize,
    /// An event or a delta of its own.
    pub update: Update,
}
