//! Mail for a run from whoever does not hold it: a message, an answer or a cancel. It waits in the store until it is read.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::store::Lease;
use super::{Inner, Journal, RunLog, check_id};
use crate::base::error::{Error, Result};

/// The key of the note that says which mail an event delivers. The two are then stored in one write.
pub(crate) const MAIL: &str = "mail number";

const POLL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mail {
    Steer(String),
    Cancel,
    /// For a question that is open at the holder's approver.
    Answer {
        question: String,
        answer: serde_json::Value,
    },
}

/// The runs that this process holds, and the one task that asks the store for the mail of them all.
#[derive(Default)]
pub(super) struct Listeners {
    runs: Mutex<HashMap<String, Arc<Notify>>>,
    poller: Mutex<Option<JoinHandle<()>>>,
}

/// The mail of a run that this process holds.
pub(crate) struct Mailbox {
    journal: Journal,
    run: String,
    lease: Option<Weak<dyn Lease>>,
    news: Arc<Notify>,
    seen: Mutex<HashSet<i64>>,
    read: Arc<Mutex<Vec<i64>>>,
}

impl Journal {
    pub(crate) async fn post(&self, run: &str, mail: &Mail) -> Result<()> {
        check_id(run)?;
        self.store().post(run, &serde_json::json!(mail).to_string()).await?;
        self.0.listeners.wake(run);
        Ok(())
    }
}

impl Listeners {
    fn wake(&self, run: &str) {
        self.runs.lock().get(run).inspect(|news| news.notify_one());
    }
}

async fn poll(journal: Weak<Inner>) {
    loop {
        tokio::time::sleep(POLL).await;
        let Some(journal) = journal.upgrade() else { return };
        if !journal.listeners.runs.lock().is_empty() {
            // A store that is down fails the runs' own writes.
            journal.store.mail(None).await.iter().flatten().for_each(|mail| journal.listeners.wake(&mail.run));
        }
    }
}

impl RunLog {
    pub fn mailbox(&self) -> Mailbox {
        let (journal, run, news) = (self.journal.clone(), self.row.info.id.clone(), Arc::new(Notify::new()));
        journal.0.listeners.runs.lock().insert(run.clone(), news.clone());
        let mut poller = journal.0.listeners.poller.lock();
        if journal.store().is_shared() && poller.as_ref().is_none_or(JoinHandle::is_finished) {
            *poller = Some(tokio::spawn(poll(Arc::downgrade(&journal.0))));
        }
        drop(poller);
        let lease = self.lease.as_ref().map(Arc::downgrade);
        Mailbox { journal, run, lease, news, seen: Mutex::default(), read: self.read_mail.clone() }
    }
}

impl Mailbox {
    /// Waits until there may be mail.
    pub async fn news(&self) {
        self.news.notified().await;
    }

    /// The mail that this has not given yet, with its numbers. All but a message counts as read at once.
    pub async fn collect(&self) -> Result<Vec<(i64, Mail)>> {
        let mut new = Vec::new();
        for stored in self.journal.store().mail(Some(&self.run)).await? {
            if self.seen.lock().insert(stored.id) {
                let mail = serde_json::from_str(&stored.body).map_err(|error| self.journal.damaged(error))?;
                self.read.lock().extend((!matches!(mail, Mail::Steer(_))).then_some(stored.id));
                new.push((stored.id, mail));
            }
        }
        Ok(new)
    }

    /// Fails unless this process still holds the run.
    pub async fn ensure_held(&self) -> Result<()> {
        match self.lease.as_ref().and_then(Weak::upgrade) {
            Some(lease) if lease.is_held().await => Ok(()),
            _ => Err(Error::Lost(self.run.clone())),
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        let mut runs = self.journal.0.listeners.runs.lock();
        // The run's next task may have begun already.
        if runs.get(&self.run).is_some_and(|news| Arc::ptr_eq(news, &self.news)) {
            runs.remove(&self.run);
        }
    }
}
