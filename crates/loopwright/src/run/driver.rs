//! The driver: it schedules the effects that the core names, and records what comes of them.

use std::future::{poll_fn, ready};
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use loopwright_core::{Effect, Ending, Event, Record, State, next};

use super::executor::Executor;
use super::invocation::Invocation;
use super::update::Update;
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::records::journal::RunLog;
use crate::records::transcript::Transcript;

/// Drives a run until its task is over or paused, or another agent takes it over.
pub(crate) async fn drive(run: &mut Run, executor: &Executor) -> Result<()> {
    let (mut under_way, invocation) = (UnderWay::default(), &*executor.invocation);
    loop {
        let effects = next(&run.state);
        if effects.is_empty() || !executor.is_in_charge(&run.transcript) {
            return run.commit(invocation).await;
        }
        if run.state.is_ending() {
            executor.stop_calls();
        }
        under_way
            .keep_to(effects, |effect| executor.perform(effect, run.state.clone(), run.transcript.clone()).boxed());

        let event = tokio::select! {
            biased;
            () = invocation.cancel.cancelled(), if !run.state.is_ending() => Some(Event::Halted { ending: Ending::Interrupted }),
            event = under_way.first_to_end() => Some(event?),
            () = ready(()), if !run.staged.is_empty() => None,
        };
        // Nothing is waited for, and nothing done to the world, before the events that lead to it are stored.
        if event.is_none_or(|event| run.stage(event) != Urgency::WithTheNext) {
            run.commit(invocation).await?;
        }
    }
}

/// A run that this process holds: its journal, and the two folds of it.
pub(crate) struct Run {
    pub log: RunLog,
    pub state: State,
    pub transcript: Arc<Transcript>,
    pub clock: Clock,
    /// Events that are applied and not stored yet. Nobody has been told of them.
    pub staged: Vec<Arc<Record>>,
    must_sync: bool,
}

/// How soon and how safely an event must be stored.
#[derive(PartialEq)]
pub(crate) enum Urgency {
    /// Only the gate or the checks follow it, so one write does for both.
    WithTheNext,
    Now,
    /// It must survive a power cut. That is slow, and anything else can simply be done again.
    Synced,
}

impl Run {
    pub fn new(log: RunLog, state: State, transcript: Arc<Transcript>) -> Self {
        Self { log, state, transcript, clock: Clock::start(), staged: Vec::new(), must_sync: false }
    }

    /// Applies an event, which the next commit stores.
    pub fn stage(&mut self, event: Event) -> Urgency {
        let urgency = self.urgency_of(&event);
        let record = Arc::new(Record { event, at: self.clock.now() });
        self.state.apply(&record);
        Arc::make_mut(&mut self.transcript).apply(&record, &self.state);
        self.staged.push(record);
        self.must_sync |= urgency == Urgency::Synced;
        urgency
    }

    /// Stores the staged events, all or none, and only then makes them known.
    pub async fn commit(&mut self, invocation: &Invocation) -> Result<()> {
        let (is_waiting, sync) = (self.transcript.questions().any_waits(), std::mem::take(&mut self.must_sync));
        self.log.append(&self.staged, is_waiting, sync).await?;
        self.staged.drain(..).for_each(|record| invocation.announce(Update::Event(record)));
        Ok(())
    }

    fn urgency_of(&self, event: &Event) -> Urgency {
        let changes_things = |call| self.state.access(call).is_some_and(|access| access.changes_things());
        match event {
            Event::CallStarted { call, .. } if changes_things(call) => Urgency::Synced,
            Event::CallFinished { result, .. } if changes_things(&result.call) => Urgency::Synced,
            Event::CallApproved { .. } | Event::CallDeclined { .. } | Event::TaskEnded { .. } => Urgency::Synced,
            Event::ModelReplied { parts, .. } if parts.iter().any(|part| part.as_call().is_some()) => {
                Urgency::WithTheNext
            }
            Event::CallFinished { memo, .. } if memo.is_empty() => Urgency::WithTheNext,
            Event::CallJudged { question: None, .. } => Urgency::WithTheNext,
            _ => Urgency::Now,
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
