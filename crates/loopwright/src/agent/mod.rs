//! Floor 5, the front door: an [`Agent`], its [`Conversation`]s, and the [`Task`]s that they run.

pub(crate) mod answering;
mod aside;
mod builder;
mod conversation;
mod direct;
mod follow;
mod history;
mod invoke;
pub(crate) mod opening;
mod prompt;
pub(crate) mod spawner;
mod task;
mod wire;
mod with_context;

use std::marker::PhantomData;
use std::sync::Arc;

use loopwright_core::{Epoch, Memo, ToolSpec};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use builder::AgentBuilder;
pub use conversation::Conversation;
pub use prompt::Prompt;
pub use task::Task;

use crate::base::context::AnyContext;
use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::records::journal::Journal;
use crate::run::invocation::{Deployment, RunSpec};
use crate::seams::inbox::Inbox;
use crate::seams::scope::Session;
use crate::seams::tool::Tool;

/// A model, its tools and its rules. Clones are cheap, and one agent serves any number of conversations.
///
/// `C` is the type of the context that each conversation brings for its [`ContextTool`](crate::ContextTool)s.
pub struct Agent<C = ()>(pub(crate) Deployment, PhantomData<fn(C)>);

impl Agent {
    /// Gives one task to a new conversation. Await it for its outcome, or read it as a stream first.
    pub fn run(&self, prompt: impl Into<Prompt>) -> Task {
        self.conversation(Journal::new_id()).start(prompt)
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
    /// As [`conversation`](Agent::conversation), with its context. That is not stored.
    pub fn conversation_with(&self, id: impl Into<String>, context: C) -> Conversation {
        let (id, agent) = (id.into(), self.0.clone());
        let session = Session::new(AnyContext::new(context), Inbox::of(&agent.journal, &id, self.secrets()));
        Conversation(RunSpec { id, agent, session, options: Arc::default(), family: None, lineage: None })
    }

    /// The name that it was given, if any.
    pub fn name(&self) -> &str {
        &self.0.config.name
    }

    /// Where its runs are stored.
    pub fn journal(&self) -> &Journal {
        &self.0.journal
    }

    /// The keys that it keeps out of results and the journal.
    pub fn secrets(&self) -> &Secrets {
        &self.0.config.gate.secrets
    }

    /// What stands at the head of a new run's first request.
    pub async fn epoch(&self) -> Epoch {
        let config = &self.0.config;
        let models: Vec<_> = config.wrapped_models().await.iter().map(|model| config.model_info(model)).collect();
        let catalogue = config.gate.catalogue(&Memo::new(), models[0].window, &AnyContext::new(())).await;
        config.epoch(models, &catalogue.listed, &self.0.workspace, &Epoch::default(), || None)
    }

    /// The tools that the model is offered, but for those of toolboxes.
    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.0.config.gate.offered().map(Tool::spec)
    }
}

impl<C> Clone for Agent<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}
