//! A run in the hands of this process, and when its events are stored.

use std::sync::Arc;

use loopwright_core::{Event, Record, State};

use super::invocation::Invocation;
use super::update::Update;
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::records::journal::RunLog;
use crate::records::transcript::Transcript;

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
