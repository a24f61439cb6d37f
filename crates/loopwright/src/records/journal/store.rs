//! What a [`Journal`](super::Journal) asks of the database under it.
//!
//! A store keeps rows and leases, and never looks into an event. Forks, rewinds and totals are worked out above it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Charge, Millis, Status};
use serde::Serialize;

use crate::base::error::Result;

/// An event's place among the events of all runs. It is greater than that of any event that was written before.
pub type EventId = i64;

/// A database for runs. Give one of your own to [`Journal::new`](super::Journal::new).
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// What errors call it. It holds no password.
    fn name(&self) -> &str;

    /// Takes the right to write to a run, which need not exist yet. Fails with [`Busy`](crate::Error::Busy) while
    /// another has it. A lease ends when it is dropped, and soon after its process dies.
    async fn lease(&self, run: &str) -> Result<Arc<dyn Lease>>;

    /// Whether anyone has a lease on the run.
    async fn is_leased(&self, run: &str) -> Result<bool>;

    /// The runs that fit, in the order that the filter names.
    async fn runs(&self, filter: Filter) -> Result<Vec<StoredRun>>;

    /// The event `head`, then its parent, and so on: up to `most` of them, and as far as they exist.
    async fn events(&self, head: EventId, most: usize) -> Result<Vec<StoredEvent>>;

    /// The branches that a run has left, the oldest first.
    async fn branches(&self, run: &str) -> Result<Vec<Branch>>;

    /// Deletes these runs with their branches and mail, and these events. The caller has the runs' leases.
    async fn remove(&self, runs: &[String], events: &[EventId]) -> Result<()>;

    /// Leaves mail for a run. It takes no lease.
    async fn post(&self, run: &str, body: &str) -> Result<()>;

    /// The unread mail of one run or of all, the oldest first.
    async fn mail(&self, run: Option<&str>) -> Result<Vec<StoredMail>>;

    /// Whether other processes can reach it, so that it must be asked for mail now and then.
    fn is_shared(&self) -> bool {
        true
    }

    /// Closes what the child of a fork must not inherit. The next use opens it again.
    fn disconnect(&self) {}

    /// Fails if it is damaged.
    async fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// The right to write to one run.
#[async_trait]
pub trait Lease: Send + Sync + 'static {
    /// Does all of `write` or none of it, and gives the run's new head. Once another has taken the run, it fails with
    /// [`Lost`](crate::Error::Lost).
    async fn write(&self, write: Write) -> Result<EventId>;

    /// Whether it is certain that nobody else has taken the run. This is asked just before a call starts.
    async fn is_held(&self) -> bool {
        true
    }

    /// Ends it, so that the run can be taken at once. A lease that ends at once when it is dropped need do nothing.
    async fn release(&self) {}
}

/// One change to a run.
#[derive(Debug, Clone)]
pub struct Write {
    /// The run's row from now on, but with the head that it has so far.
    pub run: StoredRun,
    /// The parent of the first new event. With no events, this is the new head.
    pub after: Option<EventId>,
    /// The new events. Each is the parent of the next, and the last is the new head.
    pub events: Vec<String>,
    /// The head so far is kept as a [`Branch`].
    pub leaves_a_branch: bool,
    /// The mail to delete.
    pub read_mail: Vec<i64>,
    /// It must survive a power cut, and not only the death of the process.
    pub sync: bool,
}

/// Which runs are wanted.
#[derive(Debug, Clone)]
pub enum Filter {
    /// The one with this id.
    Id(String),
    /// The sub-agents of this run, by id.
    Parent(String),
    /// All of this family, by id.
    Family(String),
    /// Some of the runs with no parent whose id, title, folder or status holds these words, whatever their case. The
    /// latest come first.
    Search(String, Range<usize>),
    /// Those with no parent that wait for an answer, the oldest first.
    Waiting,
    /// Those with a title, and with no parent, status or lease, the oldest first.
    Abandoned,
}

/// A run's row.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StoredRun {
    /// What lists show of it.
    pub info: RunInfo,
    /// Shared by a run, its forks and its sub-agents, which also share their files.
    pub family: String,
    /// Its latest event. A run that has none is not stored yet.
    pub head: Option<EventId>,
}

/// A stored run at a glance.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct RunInfo {
    /// Its id.
    pub id: String,
    /// Where its tools work.
    pub workspace: PathBuf,
    /// The start of its first task.
    pub title: String,
    /// How its latest task ended; `None` while that goes on, or if its process died.
    pub status: Option<Status>,
    /// A question waits for its answer. It can be that of an earlier task.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_waiting: bool,
    /// Its steps, with those that a fork inherited.
    pub steps: u64,
    /// The tokens that it and its sub-agents spent. An inherited step is billed to the run that took it.
    pub tokens: u64,
    /// What those cost, if every price is known.
    pub cost_usd: Option<f64>,
    /// When its latest task started, went on or ended.
    pub updated: Millis,
    /// The run that started it, if it is a sub-agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

impl RunInfo {
    pub(super) fn add(&mut self, charge: &Charge) {
        // A total must stay within what every database can hold, whatever a server reports.
        self.tokens = self.tokens.saturating_add(charge.tokens.total()).min(1 << 62);
        self.cost_usd = self.cost_usd.zip(charge.cost_usd).map(|(sum, cost)| sum + cost);
    }

    /// Its status as one word, as in JSON.
    pub fn status_word(&self) -> Option<String> {
        serde_json::to_value(self.status).ok()?.as_str().map(str::to_owned)
    }

    /// The status that such a word stands for.
    pub fn status_from(word: Option<String>) -> Option<Status> {
        serde_json::from_value(word?.into()).ok()
    }
}

/// An event's row.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredEvent {
    /// Its id.
    pub id: EventId,
    /// The event before it.
    pub parent: Option<EventId>,
    /// Its JSON.
    pub body: String,
}

/// A head that a rewind has left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Branch {
    /// That head.
    pub head: EventId,
    /// The new head, if the write that left it had events.
    pub left_for: Option<EventId>,
}

/// Mail for whoever drives a run.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredMail {
    /// No other mail has had this number.
    pub id: i64,
    /// The run.
    pub run: String,
    /// Its JSON.
    pub body: String,
}
