//! One stored conversation, and the ways to go on with it.

use std::sync::Arc;

use loopwright_core::Message;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::opening::{self, Opening};
use super::task::Shown;
use super::{Agent, Prompt, Task};
use crate::base::context::AnyContext;
use crate::base::error::{Error, Result};
use crate::records::journal::Mail;
use crate::records::questions::{Pending, Questions};
use crate::records::transcript::Transcript;
use crate::run::invocation::{Deployment, RunSpec};
use crate::run::live::Live;
use crate::run::options::Options;
use crate::seams::gate::Answer;
use crate::seams::inbox::Inbox;

/// A handle on one run, which itself is in the journal. Background commands end when its last clone is dropped.
#[derive(Clone)]
pub struct Conversation(pub(crate) RunSpec);

impl Conversation {
    /// The same conversation, with its inbox and its background commands, in the hands of another agent.
    ///
    /// It stays in its own journal. A sub-agent's also stays in its workspace, and within its parent's rights.
    pub fn with_agent<C>(&self, Agent(agent, _): &Agent<C>) -> Self {
        let agent = match &self.0.lineage {
            None => Deployment { journal: self.0.agent.journal.clone(), ..agent.clone() },
            Some(lineage) => {
                let config = agent.config.under(&lineage.parent_config, lineage.parent_policy.clone());
                Deployment { config: config.into(), ..self.0.agent.clone() }
            }
        };
        Self(RunSpec { agent, ..self.0.clone() })
    }

    /// The same conversation, with options for the tasks that this handle gives or goes on with.
    pub fn with(&self, options: Options) -> Self {
        Self(RunSpec { options: Arc::new(options), ..self.0.clone() })
    }

    /// The same conversation with another context, which must be of the type that its agent takes.
    pub fn with_context<C: Send + Sync + 'static>(&self, context: C) -> Self {
        let mut spec = self.0.clone();
        spec.session.context = AnyContext::new(context);
        Self(spec)
    }

    /// Where to put what the model should hear while it works.
    pub fn inbox(&self) -> &Inbox {
        &self.0.session.inbox
    }

    /// What its tools know as [`Scope::conversation_state`](crate::Scope::conversation_state).
    pub fn state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.0.session.state.get()
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Gives the next task. A call that waits for its approval goes on waiting. Others that an earlier task left open
    /// are closed, not run.
    pub fn send(&self, prompt: impl Into<Prompt>) -> Task {
        Task::spawn(self.0.clone(), Opening::Next(prompt.into()))
    }

    /// As [`send`](Self::send), but fails if the run exists already.
    pub fn start(&self, prompt: impl Into<Prompt>) -> Task {
        Task::spawn(self.0.clone(), Opening::First(prompt.into()))
    }

    /// Gives the next task, and reads its answer as a `T`.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(&self, prompt: impl Into<Prompt>) -> Result<T> {
        self.send(prompt.into().answer_type::<T>()).await?.parse()
    }

    /// Goes on with the latest task after a stop, a failure or a crash. A finished one gives its outcome again.
    pub fn resume(&self) -> Task {
        Task::spawn(self.0.clone(), Opening::Resume)
    }

    /// Has the model summarise the conversation now, which frees the window. Its outcome is the last task's again.
    pub fn compact(&self) -> Task {
        self.compact_with("")
    }

    /// As [`compact`](Self::compact), with the user's words on what the summary must keep.
    pub fn compact_with(&self, wishes: &str) -> Task {
        Task::spawn(self.0.clone(), Opening::Compact(wishes.trim().to_owned()))
    }

    /// As [`Inbox::steer`], for a message with attachments or images. An attachment is given whole.
    pub fn interject(&self, prompt: Prompt) {
        let (text, images) = prompt.whole();
        self.inbox().steer_with(self.0.agent.config.gate.secrets.redact(text), images);
    }

    /// Stores the agent's [`settings`](crate::AgentBuilder::settings) with the run now, not at its next task.
    pub async fn save_settings(&self) -> Result<()> {
        opening::save_settings(&self.0).await
    }

    /// Answers a question that the run waits for, and goes on: `answer(Approval::Yes.to(call))`.
    ///
    /// The same answer a second time does nothing, and follows the task of the first. One to a question that no longer
    /// waits is [`Error::Stale`]. So is a yes that names no call, unless it can only be meant for the one that waits.
    pub fn answer(&self, answer: impl Into<Answer>) -> Task {
        let shown = self.state::<Shown>().0.lock().clone();
        Task::spawn(self.0.clone(), Opening::Answer(answer.into(), shown))
    }

    /// The questions that wait for an answer, the oldest first.
    pub async fn waiting(&self) -> Result<Vec<Pending>> {
        let waiting = Questions::of(&self.0.agent.journal.load(self.id()).await?).waiting();
        *self.state::<Shown>().0.lock() = waiting.first().map(|pending| pending.call.clone());
        Ok(waiting)
    }

    /// Follows the latest task from its start, whichever process drives it, and gives its outcome. If its process has
    /// died, takes it over. Otherwise, dropping or cancelling the [`Task`] only stops the following.
    pub fn join(&self) -> Task {
        Task::spawn(self.0.clone(), Opening::Join)
    }

    /// Stops the task that is under way, whichever process drives it. [`join`](Self::join) waits for its end.
    pub async fn cancel(&self) -> Result<()> {
        let journal = &self.0.agent.journal;
        let live = Live::of(journal, self.id());
        if live.cancel() {
            return Ok(());
        }
        live.settled().await;
        match journal.row(self.id()).await?.info.status {
            None => journal.post(self.id(), &Mail::Cancel).await,
            Some(_) => Ok(()),
        }
    }

    /// Leaves a message of the user's in the journal. The model gets it at its next step, in whichever process, or
    /// else with the next task.
    pub async fn steer(&self, text: impl Into<String>) -> Result<()> {
        match text.into() {
            text if text.trim().is_empty() => Err(Error::usage("the message is empty; say what the agent should know")),
            text => {
                self.0.agent.journal.post(self.id(), &Mail::Steer(self.0.agent.config.gate.secrets.redact(text))).await
            }
        }
    }

    /// All that has been said, with calls and results, as [`Prompt::after`] takes it. It is not meant for a customer.
    pub async fn messages(&self) -> Result<Vec<Message>> {
        Ok(Transcript::all_messages(&self.0.agent.journal.load(self.id()).await?))
    }
}
