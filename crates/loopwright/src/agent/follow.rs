//! Following a task that another handle or process drives, or that has ended.

use std::sync::Arc;

use loopwright_core::{Event, Record};
use tokio::sync::mpsc::UnboundedSender;

use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::model::Delta;
use crate::run::invocation::RunSpec;
use crate::run::live::Subscription;
use crate::run::update::Update;

pub(super) struct Follower {
    /// The place of the task's first event.
    start: usize,
    /// The place of the first that has not been passed on.
    next: usize,
}

impl From<usize> for Follower {
    fn from(start: usize) -> Self {
        Self { start, next: start }
    }
}

impl Follower {
    /// Passes on the task's new events, and gives its outcome if it has ended.
    pub fn catch_up(&mut self, records: &[Record], updates: &UnboundedSender<Update>) -> Option<Outcome> {
        let end = self.end_in(records);
        let so_far = &records[..end.unwrap_or(records.len())];
        so_far.iter().skip(self.next).for_each(|record| drop(updates.send(Update::Event(Arc::new(record.clone())))));
        self.next = self.next.max(so_far.len());
        end.and_then(|_| Outcome::of_records(so_far))
    }

    /// Passes on what a task of this process announces, until that ends or pauses.
    pub async fn relay(&mut self, feed: Subscription, spec: &RunSpec, updates: &UnboundedSender<Update>) -> Result<()> {
        let (mut place, words, mut later) = feed;
        if place > self.next {
            let records = spec.agent.journal.load(&spec.id).await?;
            if self.catch_up(&records[..place.min(records.len())], updates).is_some() {
                return Ok(());
            }
        }
        let mut first = (!words.is_empty()).then_some(Update::Delta(Delta::Text { text: words }));
        while let Some(update) = if first.is_some() { first.take() } else { later.recv().await } {
            // The journal can be ahead of the feed.
            if place >= self.next {
                drop(updates.send(update.clone()));
            }
            place += usize::from(matches!(update, Update::Event(_)));
            self.next = self.next.max(place);
        }
        Ok(())
    }

    /// How many events lead up to the task's latest end. One that a crash cut short ends with the task after it.
    fn end_in(&self, records: &[Record]) -> Option<usize> {
        let mut end = None;
        for (place, record) in records.iter().enumerate().skip(self.start) {
            match record.event {
                Event::TaskEnded { .. } => end = Some(place + 1),
                Event::TaskStarted { .. } | Event::CallReopened { .. } if end.is_some() => break,
                Event::TaskResumed { .. } | Event::CallApproved { .. } | Event::CallDeclined { .. } => end = None,
                _ => {}
            }
        }
        end
    }
}
