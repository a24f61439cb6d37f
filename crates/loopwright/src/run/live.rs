//! The tasks of one run that are under way in this process, so that any handle can follow or cancel them.

use std::sync::Arc;

use loopwright_core::Event;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::update::Update;
use crate::base::extensions::Extensions;
use crate::model::Delta;
use crate::records::journal::Journal;

#[derive(Default)]
struct Shared {
    /// How many tasks have been given and are not in the journal yet.
    opening: watch::Sender<usize>,
    /// Every task's token is a child of this one, which a cancel replaces.
    cancel: Mutex<CancellationToken>,
    feed: Mutex<Option<Feed>>,
}

/// What the task that holds the run has announced.
#[derive(Default)]
struct Feed {
    events: usize,
    /// The words of the reply under way.
    words: String,
    followers: Vec<UnboundedSender<Update>>,
}

#[derive(Clone)]
pub(crate) struct Live {
    shared: Arc<Shared>,
    _known: Arc<Extensions>,
}

/// A task that has been given and is not in the journal yet.
pub(crate) struct Unrecorded(Live);

/// The right to write the feed, which ends with it.
pub(crate) struct Broadcast(Live);

/// A follower's start: how many of the run's events are past, the words since, and all that comes later.
pub(crate) type Subscription = (usize, String, UnboundedReceiver<Update>);

impl Live {
    pub fn of(journal: &Journal, run: &str) -> Self {
        let known = journal.shared_by_handles(run);
        Self { shared: known.get(), _known: known }
    }

    pub fn token(&self) -> CancellationToken {
        self.shared.cancel.lock().child_token()
    }

    /// Also says whether a task of this process holds the run.
    pub fn cancel(&self) -> bool {
        std::mem::take(&mut *self.shared.cancel.lock()).cancel();
        self.shared.feed.lock().is_some()
    }

    pub fn unrecorded(&self) -> Unrecorded {
        self.shared.opening.send_modify(|count| *count += 1);
        Unrecorded(self.clone())
    }

    /// Waits until each task that was given here is in the journal, has failed, or waits for its turn.
    pub async fn settled(&self) {
        let _ = self.shared.opening.subscribe().wait_for(|count| *count == 0).await;
    }

    /// The run has so many `events` now.
    pub fn broadcast(&self, events: usize) -> Broadcast {
        *self.shared.feed.lock() = Some(Feed { events, ..Feed::default() });
        Broadcast(self.clone())
    }

    pub fn subscribe(&self) -> Option<Subscription> {
        let (mut feed, (sender, updates)) = (self.shared.feed.lock(), unbounded_channel());
        let feed = feed.as_mut()?;
        feed.followers.push(sender);
        Some((feed.events, feed.words.clone(), updates))
    }

    pub fn announce(&self, update: &Update) {
        let mut feed = self.shared.feed.lock();
        let Some(feed) = feed.as_mut().filter(|_| update.is_streamed()) else { return };
        match update {
            Update::Event(record) => {
                feed.events += 1;
                if matches!(record.event, Event::ModelReplied { .. } | Event::ModelFailed { .. } | Event::Halted { .. })
                {
                    feed.words = String::new();
                }
            }
            Update::Delta(Delta::Text { text }) => feed.words += text,
            _ => {}
        }
        feed.followers.retain(|follower| follower.send(update.clone()).is_ok());
    }
}

impl Drop for Unrecorded {
    fn drop(&mut self) {
        self.0.shared.opening.send_modify(|count| *count -= 1);
    }
}

impl Drop for Broadcast {
    fn drop(&mut self) {
        *self.0.shared.feed.lock() = None;
    }
}
