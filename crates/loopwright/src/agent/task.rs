//! A task under way.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::opening::{self, Opening};
use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::run::invocation::RunSpec;
use crate::run::update::Update;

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

impl Task {
    pub(super) fn spawn(spec: RunSpec, opening: Opening) -> Self {
        let (sender, updates) = unbounded_channel();
        let (run, tree) = (spec.id.clone(), spec.lineage.as_ref().map(|lineage| &lineage.tree));
        let cancel = tree.map(|tree| tree.ending.child_token()).unwrap_or_default();
        let membership = tree.map(|tree| tree.members.token());
        let outcome =
            tokio::spawn(opening::invoke(spec, opening, sender, cancel.clone()).inspect(|_| drop(membership)));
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
