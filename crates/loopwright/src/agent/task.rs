//! A task under way.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use loopwright_core::Ending;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::invoke::{Caller, invoke};
use super::opening::Opening;
use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::run::invocation::RunSpec;
use crate::run::live::Live;
use crate::run::update::Update;
use crate::seams::mode_switch::ModeSwitch;

/// A task that is running on the Tokio runtime.
///
/// It is a [`Stream`] of [`Update`]s, and awaiting it gives the [`Outcome`]. Unless it is
/// [`detached`](Self::detached), dropping it cancels the task, which is then recorded as interrupted and can be resumed.
#[must_use = "dropping a task cancels it"]
pub struct Task {
    run: String,
    /// An update that was taken to see that the task has started.
    first: Option<Update>,
    updates: UnboundedReceiver<Update>,
    outcome: JoinHandle<Result<Outcome>>,
    cancel: CancellationToken,
    cancel_on_drop: Option<DropGuard>,
    mode_switch: ModeSwitch,
}

/// The question that a handle has last shown to its program.
#[derive(Default)]
pub(super) struct Shown(pub Mutex<Option<String>>);

impl Task {
    pub(super) fn spawn(mut spec: RunSpec, opening: Opening) -> Self {
        if let Opening::First(prompt) | Opening::Next(prompt) = &opening
            && let Some(schema) = &prompt.answer_schema
        {
            Arc::make_mut(&mut spec.agent.config).answer_parser = schema.parser();
        }
        let ((sender, updates), run) = (unbounded_channel(), spec.id.clone());
        let (live, tree) = (Live::of(&spec.agent.journal, &run), spec.lineage.as_ref().map(|lineage| &lineage.tree));
        let cancel = tree.map_or_else(|| live.token(), |tree| tree.ending.child_token());
        // With its end goes whatever waits to cancel it.
        let held = (tree.map(|tree| tree.members.token()), spec.session.inbox.reader(), cancel.clone().drop_guard());
        let (shown, unrecorded) =
            (spec.session.state.get::<Shown>(), (!matches!(opening, Opening::Join)).then(|| live.unrecorded()));

        let span = tracing::info_span!("invoke_agent", run, agent = spec.agent.config.name);
        let mode_switch = ModeSwitch::default();
        let caller =
            Caller { updates: sender, cancel: cancel.clone(), mode_switch: mode_switch.clone(), live, unrecorded };
        let conclude = move |ended: &Result<Outcome>| {
            drop(held);
            match ended {
                Ok(Outcome { ending: Ending::Waiting { call, .. }, .. }) => *shown.0.lock() = Some(call.clone()),
                Ok(outcome) => tracing::info!(status = ?outcome.status(), steps = outcome.steps, "the task ended"),
                Err(error) => tracing::warn!(%error, "the task could not go on"),
            }
        };
        let outcome = tokio::spawn(invoke(spec, opening, caller).inspect(conclude).instrument(span));
        Self {
            run,
            first: None,
            updates,
            outcome,
            cancel_on_drop: Some(cancel.clone().drop_guard()),
            cancel,
            mode_switch,
        }
    }

    /// The run's id.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// The next update, or `None` once the task is over.
    pub async fn update(&mut self) -> Option<Update> {
        self.next().await
    }

    /// Waits until the message or the answer is in the journal, or fails with the reason why it is not. A server can
    /// choose its status code by that, before it streams.
    pub async fn started(mut self) -> Result<Self> {
        self.first = self.update().await;
        if self.first.is_none() {
            let outcome = joined((&mut self.outcome).await)?;
            self.outcome = tokio::spawn(async { Ok(outcome) });
        }
        Ok(self)
    }

    /// Lets the task go on when this is dropped. [`Conversation::join`](crate::Conversation::join) finds it again.
    pub fn detached(mut self) -> Self {
        self.cancel_on_drop.take().map(DropGuard::disarm);
        self
    }

    /// Lets the task go on with nobody following it.
    pub fn detach(self) {
        drop(self.detached());
    }

    /// Stops the task. Running tools are ended, but for irreversible ones, and every open call gets a result.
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

    /// What changes the task's mode while it runs, if this started it. The next task has its agent's mode again.
    pub fn mode_switch(&self) -> ModeSwitch {
        self.mode_switch.clone()
    }
}

/// Tools' panics are caught, so one that comes here is from the caller's own model, rule or check.
fn joined(ended: Result<Result<Outcome>, tokio::task::JoinError>) -> Result<Outcome> {
    ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

impl Stream for Task {
    type Item = Update;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Update>> {
        self.first.take().map_or_else(|| self.updates.poll_recv(context), |first| Poll::Ready(Some(first)))
    }
}

impl IntoFuture for Task {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Result<Outcome>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { outcome, cancel_on_drop, .. } = self;
        async move {
            let _guard = cancel_on_drop;
            joined(outcome.await)
        }
        .boxed()
    }
}
