//! One stored conversation, and the ways to go on with it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::sitting::Opening;
use super::{Agent, Kin, Prompt, Setup, Task};
use crate::base::error::Result;
use crate::base::schema::Schema;
use crate::features::tools::Jobs;
use crate::seams::gate::Approval;
use crate::seams::inbox::Inbox;
use crate::seams::scope::Context;

/// A handle on one run, which itself is in the journal. Background commands end when its last clone is dropped.
#[derive(Clone)]
pub struct Conversation {
    pub(crate) setup: Arc<Setup>,
    pub(crate) id: String,
    pub(crate) context: Context,
    pub(crate) jobs: Arc<Jobs>,
    /// The runs whose files it shares.
    pub(crate) family: Option<String>,
    /// Set for a sub-agent.
    pub(crate) kin: Option<Kin>,
    /// Set when another driver has the run.
    pub(crate) handover: Option<Arc<crate::outlets::replica::Handover>>,
    pub(crate) inbox: Inbox,
}

impl Conversation {
    pub(crate) fn new(setup: Arc<Setup>, id: String, context: Context) -> Self {
        Self {
            setup,
            id,
            context,
            jobs: Arc::default(),
            family: None,
            kin: None,
            handover: None,
            inbox: Inbox::default(),
        }
    }

    pub(crate) fn among(self, kin: Kin, family: String) -> Self {
        Self { kin: Some(kin), family: Some(family), ..self }
    }

    /// The same conversation, with its inbox and its background commands, in the hands of another agent.
    pub fn with_agent<C>(&self, agent: &Agent<C>) -> Self {
        self.with_setup(agent.setup.clone())
    }

    pub(crate) fn with_setup(&self, setup: Arc<Setup>) -> Self {
        Self { setup, ..self.clone() }
    }

    /// Where to put what the model should hear while it works.
    pub fn inbox(&self) -> &Inbox {
        &self.inbox
    }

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

    /// Has the model summarise the conversation now, which frees the window. Its outcome is the last task's again.
    pub fn compact(&self) -> Task {
        Task::spawn(self.clone(), Opening::Compact)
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
