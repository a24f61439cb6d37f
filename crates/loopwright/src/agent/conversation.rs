//! One stored conversation, and the ways to go on with it.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::opening::{self, Opening};
use super::{Agent, Prompt, Task};
use crate::base::error::Result;
use crate::base::schema::Schema;
use crate::run::invocation::{Deployment, RunSpec};
use crate::seams::gate::Approval;
use crate::seams::inbox::Inbox;

/// A handle on one run, which itself is in the journal. Background commands end when its last clone is dropped.
#[derive(Clone)]
pub struct Conversation(pub(crate) RunSpec);

impl Conversation {
    /// The same conversation, with its inbox and its background commands, in the hands of another agent.
    ///
    /// A sub-agent's stays in its workspace, and within its parent's rights.
    pub fn with_agent<C>(&self, Agent(agent, _): &Agent<C>) -> Self {
        let agent = match &self.0.lineage {
            None => agent.clone(),
            Some(lineage) => {
                let config = agent.config.under(&lineage.parent_config, lineage.parent_policy.clone());
                Deployment { config: config.into(), ..self.0.agent.clone() }
            }
        };
        Self(RunSpec { agent, ..self.0.clone() })
    }

    /// Where to put what the model should hear while it works.
    pub fn inbox(&self) -> &Inbox {
        &self.0.session.inbox
    }

    /// What its tools know as [`Scope::conversation_state`](crate::Scope::conversation_state).
    pub fn state<T: Default + Send + Sync + 'static>(&self) -> std::sync::Arc<T> {
        self.0.session.state.get()
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Gives the next task. Calls that an earlier task left open are closed, not run.
    pub fn send(&self, prompt: impl Into<Prompt>) -> Task {
        Task::spawn(self.0.clone(), Opening::Next(prompt.into()))
    }

    /// As [`send`](Self::send), but fails if the run exists already.
    pub fn start(&self, prompt: impl Into<Prompt>) -> Task {
        Task::spawn(self.0.clone(), Opening::First(prompt.into()))
    }

    /// Gives the next task, and reads its answer as a `T`.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(&self, prompt: impl Into<Prompt>) -> Result<T> {
        self.send(prompt.into().answer_schema(Schema::of::<T>())).await?.parse()
    }

    /// Goes on with the latest task after a stop, a failure or a crash. A finished one gives its outcome again.
    pub fn resume(&self) -> Task {
        Task::spawn(self.0.clone(), Opening::Resume)
    }

    /// Has the model summarise the conversation now, which frees the window. Its outcome is the last task's again.
    pub fn compact(&self) -> Task {
        Task::spawn(self.0.clone(), Opening::Compact)
    }

    /// Stores the agent's [`settings`](crate::AgentBuilder::settings) with the run now, not at its next task.
    pub async fn save_settings(&self) -> Result<()> {
        opening::save_settings(&self.0).await
    }

    /// Answers the question that the run waits for, and goes on.
    pub fn answer(&self, approval: Approval) -> Task {
        Task::spawn(self.0.clone(), Opening::Answer(approval))
    }
}
