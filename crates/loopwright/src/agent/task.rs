//! A task under way.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use loopwright_core::Record;
use serde::Serialize;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Conversation;
use super::sitting::{self, Opening};
use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::model::Delta;

/// A task that is running on the Tokio runtime.
///
/// It is a [`Stream`] of [`Update`]s, and awaiting it gives the [`Outcome`]. Dropping it cancels the
/// task, which is then recorded as interrupted and can be resumed.
#[must_use = "dropping a task cancels it"]
pub struct Task {
    run: String,
    updates: UnboundedReceiver<Update>,
    outcome: JoinHandle<Result<Outcome>>,
    cancel: CancellationToken,
    cancel_on_drop: DropGuard,
}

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

impl Task {
    pub(crate) fn spawn(conversation: Conversation, opening: Opening) -> Self {
        let (sender, updates) = unbounded_channel();
        let run = conversation.id.clone();
        let cancel = conversation.kin.as_ref().map(|kin| kin.tree.ending.child_token()).unwrap_or_default();
        let presence = conversation.kin.as_ref().map(|kin| kin.tree.members.token());
        let outcome =
            tokio::spawn(sitting::sit(conversation, opening, sender, cancel.clone()).inspect(|_| drop(presence)));
        Self { run, updates, outcome, cancel_on_drop: cancel.clone().drop_guard(), cancel }
    }

    /// The run's id.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// The next update, or `None` once the task is over.
    pub async fn update(&mut self) -> Option<Update> {
        self.updates.recv().await
    }

    /// Stops the task. Running tools are ended, and every open call gets a result.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Has the task cancelled when `token` is.
    pub fn stopped_by(self, token: CancellationToken) -> Self {
        let cancel = self.cancel.clone();
        tokio::spawn(async move { cancel.run_until_cancelled(token.cancelled()).await.map(|()| cancel.cancel()) });
        self
    }

    /// A token that cancels the task from anywhere.
    pub fn canceller(&self) -> CancellationToken {
        self.cancel.clone()
    }
}

impl Stream for Task {
    type Item = Update;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Update>> {
        self.updates.poll_recv(context)
    }
}

impl IntoFuture for Task {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Result<Outcome>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { outcome, cancel_on_drop, .. } = self;
        async move {
            let _guard = cancel_on_drop;
            // Tools' panics are caught, so this one is from the caller's own model, rule or check.
            outcome.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
        }
        .boxed()
    }
}
