//! The driver: it schedules the effects that the core names, and records what comes of them.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use loopwright_core::{Effect, Ending, Event, Record, State, next};
use tokio_util::sync::CancellationToken;

use super::executor::Executor;
use super::invocation::Invocation;
use super::update::Update;
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::records::journal::RunLog;
use crate::records::transcript::Transcript;

/// Drives a run until its task is over or paused.
pub(crate) async fn drive(run: &mut Run, executor: &Executor, cancel: &CancellationToken) -> Result<()> {
    let mut under_way = UnderWay::default();
    loop {
        let effects = next(&run.state);
        if effects.is_empty() {
            return Ok(());
        }
        under_way
            .keep_to(effects, |effect| executor.perform(effect, run.state.clone(), run.transcript.clone()).boxed());

        let event = tokio::select! {
            biased;
            () = cancel.cancelled(), if !run.state.is_ending() => Event::Halted { ending: Ending::Interrupted },
            event = under_way.first_to_end() => event?,
        };
        run.commit(event).await?;

        if run.state.is_ending() {
            executor.stop_calls();
        }
    }
}

/// A run that this process holds: its journal, and the two folds of it.
pub(crate) struct Run {
    pub log: RunLog,
    pub state: State,
    pub transcript: Arc<Transcript>,
    pub clock: Clock,
    pub invocation: Arc<Invocation>,
}

impl Run {
    /// Records an event, and only then applies it: what the loop has acted on survives a crash.
    pub async fn commit(&mut self, event: Event) -> Result<()> {
        let sync = self.must_survive_a_power_cut(&event);
        let record = Arc::new(Record { event, at: self.clock.now() });
        self.log.append(record.clone(), sync).await?;
        self.state.apply(&record);
        Arc::make_mut(&mut self.transcript).apply(&record, &self.state);
        self.invocation.announce(Update::Event(record));
        Ok(())
    }

    /// Syncing is slow, and anything else can simply be done again.
    fn must_survive_a_power_cut(&self, event: &Event) -> bool {
        let changes_things = |call| self.state.access(call).is_some_and(|access| access.changes_things());
        match event {
            Event::CallStarted { call, .. } => changes_things(call),
            Event::CallFinished { result, .. } => changes_things(&result.call),
            Event::TaskEnded { .. } => true,
            _ => false,
        }
    }
}

#[derive(Default)]
struct UnderWay<'a>(Vec<(Effect, BoxFuture<'a, Result<Event>>)>);

impl<'a> UnderWay<'a> {
    /// Starts the effects that are new, and cancels those that are no longer wanted by dropping them.
    fn keep_to(&mut self, wanted: Vec<Effect>, start: impl Fn(Effect) -> BoxFuture<'a, Result<Event>>) {
        self.0.retain(|(effect, _)| wanted.contains(effect));
        for effect in wanted {
            if self.0.iter().all(|(started, _)| *started != effect) {
                self.0.push((effect.clone(), start(effect)));
            }
        }
    }

    async fn first_to_end(&mut self) -> Result<Event> {
        poll_fn(|context| {
            for position in 0..self.0.len() {
                if let Poll::Ready(event) = self.0[position].1.poll_unpin(context) {
                    drop(self.0.remove(position));
                    return Poll::Ready(event);
                }
            }
            Poll::Pending
        })
        .await
    }
}
