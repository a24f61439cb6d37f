//! The library's front door: an [`Agent`], its [`Conversation`]s, and the [`Task`]s that they run.

mod builder;
mod conversation;
mod outcome;
mod prompt;
mod sitting;
mod task;

use std::marker::PhantomData;
use std::sync::Arc;

use loopwright_core::{Limits, Record, ToolSpec};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use builder::AgentBuilder;
pub use conversation::Conversation;
pub use outcome::Outcome;
pub use prompt::Prompt;
pub use task::{Task, Update};

use crate::gate::Secrets;
use crate::hook::Hook;
use crate::model::{Effort, Model};
use crate::{Approver, Check, Journal, Policy, Replay, Result, Rule, Tool, Workspace};

/// A model, its tools and its rules. Clones are cheap, and one agent serves any number of conversations.
///
/// `C` is the type of the context that each conversation brings for its [`ContextTool`](crate::ContextTool)s.
pub struct Agent<C = ()> {
    setup: Arc<Setup>,
    context: PhantomData<fn(C)>,
}

type Describe = dyn Fn(&Workspace) -> String + Send + Sync;

/// What a builder has gathered, checked and fixed.
pub(crate) struct Setup {
    /// The model, then its fallbacks.
    pub models: Vec<Arc<dyn Model>>,
    pub tools: Vec<Tool>,
    pub rules: Vec<Arc<dyn Rule>>,
    pub hooks: Vec<Arc<dyn Hook>>,
    pub checks: Vec<Arc<dyn Check>>,
    pub approver: Option<Arc<dyn Approver>>,
    pub policy: Policy,
    pub secrets: Secrets,
    pub workspace: Workspace,
    pub effort: Option<Effort>,
    system: String,
    surroundings: Option<Arc<Describe>>,
    journal: Journal,
    takes_snapshots: bool,
    limits: Limits,
    context_window: Option<u64>,
    max_output_tokens: Option<u64>,
    settings: Option<Value>,
}

impl Setup {
    /// A tool that is denied whole would only cost tokens. The gate still knows it, to refuse it as denied.
    pub fn offered(&self) -> impl Iterator<Item = &ToolSpec> {
        let is_denied = |tool: &ToolSpec| self.policy.denied.iter().any(|rule| rule.covers_all_of(&tool.name));
        self.tools.iter().map(Tool::spec).filter(move |tool| !is_denied(tool))
    }
}

impl Agent {
    /// Starts on an agent that uses `model`.
    pub fn builder(model: impl Model) -> AgentBuilder {
        AgentBuilder::new(model)
    }

    /// Gives one task to a new conversation. Await it for its outcome, or read it as a stream first.
    pub fn run(&self, prompt: impl Into<Prompt>) -> Task {
        self.conversation(Journal::new_id()).send(prompt)
    }

    /// Gives one task to a new conversation, and reads the answer as a `T`.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(&self, prompt: impl Into<Prompt>) -> Result<T> {
        self.conversation(Journal::new_id()).ask(prompt).await
    }

    /// The conversation with this id. If the journal has none, its first message will make it.
    pub fn conversation(&self, id: impl Into<String>) -> Conversation {
        self.conversation_with(id, ())
    }
}

impl<C: Send + Sync + 'static> Agent<C> {
    /// As [`conversation`](Agent::conversation), with a context for the tools. The context is not stored.
    pub fn conversation_with(&self, id: impl Into<String>, context: C) -> Conversation {
        Conversation { setup: self.setup.clone(), id: id.into(), context: Arc::new(context) }
    }

    /// Replays a recorded run with this agent's system prompt and tools. No model is asked and no tool runs.
    pub fn replay(&self, records: &[Record]) -> Replay {
        Replay::with(records, |_, epoch| {
            epoch.system = self.setup.secrets.redact(self.setup.system.clone());
            epoch.tools = self.tools().cloned().collect();
        })
    }

    /// Where its runs are stored.
    pub fn journal(&self) -> &Journal {
        &self.setup.journal
    }

    /// The tools that the model is offered.
    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.setup.offered()
    }
}

impl<C> Clone for Agent<C> {
    fn clone(&self) -> Self {
        Self { setup: self.setup.clone(), context: PhantomData }
    }
}
