//! The library's front door: an [`Agent`], its [`Conversation`]s, and the [`Task`]s that they run.

mod builder;
mod conversation;
mod direct;
mod prompt;
pub(crate) mod sitting;
mod task;

use std::marker::PhantomData;
use std::sync::Arc;

use loopwright_core::{Epoch, Limits, Record, ToolSpec};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use builder::AgentBuilder;
pub use conversation::Conversation;
pub use prompt::Prompt;
pub(crate) use sitting::{Kin, Opening, Seat};
pub use task::{ChildUpdate, Task, Update};

use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::base::workspace::Workspace;
use crate::features::checks::Check;
use crate::features::hook::Hook;
use crate::model::{Effort, Model};
use crate::outlets::replay::Replay;
use crate::records::journal::Journal;
use crate::seams::gate::{Approver, Rule};
use crate::seams::policy::Policy;
use crate::seams::tool::{Tool, Toolbox};

/// A model, its tools and its rules. Clones are cheap, and one agent serves any number of conversations.
///
/// `C` is the type of the context that each conversation brings for its [`ContextTool`](crate::ContextTool)s.
pub struct Agent<C = ()> {
    pub(crate) setup: Arc<Setup>,
    context: PhantomData<fn(C)>,
}

pub(crate) type Watch = dyn Fn(&str, &Update) + Send + Sync;
pub(crate) type Describe = dyn Fn(&Workspace) -> String + Send + Sync;

/// What a builder has gathered, checked and fixed.
#[derive(Clone)]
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
    pub toolboxes: Vec<Arc<dyn Toolbox>>,
    pub watchers: Vec<Arc<Watch>>,
    pub system: String,
    pub surroundings: Vec<Arc<Describe>>,
    pub journal: Journal,
    pub takes_snapshots: bool,
    pub is_plain: bool,
    pub limits: Limits,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub settings: Option<Value>,
    /// 0, or how many agents stand above this one.
    pub depth: usize,
}

impl Setup {
    /// A tool that is denied whole would only cost tokens. The gate still knows it, to refuse it as denied.
    pub fn denies(&self, tool: &Tool) -> bool {
        self.policy.denied.iter().any(|rule| rule.covers_all_of(tool.name()))
    }

    pub fn offered(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().filter(|tool| !self.denies(tool)).map(Tool::spec)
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
        Conversation::new(self.setup.clone(), id.into(), Arc::new(context))
    }

    /// Replays a recorded run with this agent's system prompt and tools. No model is asked and no tool runs.
    pub fn replay(&self, records: &[Record]) -> Replay {
        Replay::with(records, |_, epoch| {
            epoch.system = self.setup.secrets.redact(self.setup.system.clone());
            // What toolboxes held, or a tool loaded, is known only from the recording.
            let companions: Vec<&str> =
                self.setup.tools.iter().flat_map(|tool| &tool.companions).map(Tool::name).collect();
            let is_own = |name: &str| self.setup.tools.iter().any(|tool| tool.name() == name);
            let recorded = std::mem::take(&mut epoch.tools).into_iter().filter(|tool| {
                companions.contains(&tool.name.as_str()) || (!self.setup.toolboxes.is_empty() && !is_own(&tool.name))
            });
            epoch.tools = self.tools().cloned().chain(recorded).collect();
        })
    }

    /// Where its runs are stored.
    pub fn journal(&self) -> &Journal {
        &self.setup.journal
    }

    /// What stands at the head of a new run's first request.
    pub async fn epoch(&self) -> Epoch {
        sitting::first_epoch(&self.setup).await
    }

    /// The tools that the model is offered, but for those of toolboxes.
    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.setup.offered()
    }
}

impl<C> Clone for Agent<C> {
    fn clone(&self) -> Self {
        Self { setup: self.setup.clone(), context: PhantomData }
    }
}
