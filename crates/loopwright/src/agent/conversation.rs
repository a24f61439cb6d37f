//! One stored conversation, and the ways to go on with it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::sitting::Opening;
use super::{Prompt, Setup, Task};
use crate::tool::Context;
use crate::{Approval, Result, Schema};

/// A handle on one run. It holds nothing but the id and the context: the run itself is in the journal.
#[derive(Clone)]
pub struct Conversation {
    pub(super) setup: Arc<Setup>,
    pub(super) id: String,
    pub(super) context: Context,
}

impl Conversation {
    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Gives the next task. Calls that an earlier task left open are closed, not run.
    pub fn send(&self, prompt: impl Into<Prompt>) -> Task {
        Task::spawn(self.clone(), Opening::Next(prompt.into()))
    }

    /// As [`send`](Self::send), but fails if the run exists already.
    pub fn start(&self, prompt: impl Into<Prompt>) -> Task {
        Task::spawn(self.clone(), Opening::First(prompt.into()))
    }

    /// Gives the next task, and reads its answer as a `T`.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(&self, prompt: impl Into<Prompt>) -> Result<T> {
        self.send(prompt.into().answer_schema(Schema::of::<T>())).await?.parse()
    }

    /// Goes on with the latest task after a stop, a failure or a crash. A finished one gives its outcome again.
    pub fn resume(&self) -> Task {
        Task::spawn(self.clone(), Opening::Resume)
    }

    /// Stores the agent's [`settings`](crate::AgentBuilder::settings) with the run now, not at its next task.
    pub async fn save_settings(&self) -> Result<()> {
        super::sitting::save_settings(self).await
    }

    /// Answers the question that the run waits for, and goes on.
    pub fn answer(&self, approval: Approval) -> Task {
        Task::spawn(self.clone(), Opening::Answer(approval))
    }
}
