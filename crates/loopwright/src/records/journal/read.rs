//! Reading runs. This works while another process drives them.

use std::ops::Range;

use loopwright_core::{Event, Record};

use super::store::{EventId, Filter, StoredEvent, StoredRun};
use super::{Chain, Journal, RunInfo, check_id};
use crate::base::blocking::wait;
use crate::base::error::{Error, Result};
use crate::records::questions::{Pending, Questions};

const EVENTS_AT_ONCE: usize = 512;

impl Journal {
    /// All runs but those of sub-agents, the latest first.
    pub fn runs(&self) -> Result<Vec<RunInfo>> {
        self.search("", 0..usize::MAX)
    }

    /// Some of the [`runs`](Self::runs) whose id, title, folder or status holds `words`.
    pub fn search(&self, words: &str, places: Range<usize>) -> Result<Vec<RunInfo>> {
        wait(self.list(Filter::Search(words.to_owned(), places)))
    }

    /// The runs that fit a filter.
    pub async fn list(&self, filter: Filter) -> Result<Vec<RunInfo>> {
        Ok(self.store().runs(filter).await?.into_iter().map(|run| run.info).collect())
    }

    /// The questions that wait for an answer, in all runs, the oldest first.
    pub async fn waiting(&self) -> Result<Vec<Pending>> {
        let mut waiting = Vec::new();
        for run in self.store().runs(Filter::Waiting).await? {
            waiting.extend(Questions::of(self.chain(run.head).await?.iter().map(|(_, record)| record)).waiting());
        }
        waiting.sort_by_key(|pending| pending.since);
        Ok(waiting)
    }

    /// The runs whose process died in the middle of a task. [`join`](crate::Conversation::join) takes one over.
    pub async fn abandoned(&self) -> Result<Vec<RunInfo>> {
        self.list(Filter::Abandoned).await
    }

    /// One run at a glance.
    pub fn run(&self, id: &str) -> Result<RunInfo> {
        Ok(wait(self.row(id))?.info)
    }

    /// The events of a run, from its start.
    pub async fn load(&self, run: &str) -> Result<Vec<Record>> {
        Ok(self.load_numbered(run).await?.into_iter().map(|(_, record)| record).collect())
    }

    /// As [`load`](Self::load), for code that is not async.
    pub fn records(&self, run: &str) -> Result<Vec<Record>> {
        wait(self.load(run))
    }

    /// The events of a run's last `steps` steps, and those that lead up to them. A long run takes no longer.
    pub fn tail(&self, run: &str, steps: u64) -> Result<Vec<Record>> {
        let (mut tail, mut replies) = (Vec::new(), 0);
        wait(self.walk(wait(self.row(run))?.head, |event| {
            let record = self.record_in(event)?;
            replies += u64::from(matches!(record.event, Event::ModelReplied { .. }));
            tail.extend((replies <= steps).then_some(record));
            Ok(replies <= steps)
        }))?;
        tail.reverse();
        Ok(tail)
    }

    /// The events of a run, each with its place among the events of all runs.
    pub fn numbered(&self, run: &str) -> Result<Vec<(i64, Record)>> {
        wait(self.load_numbered(run))
    }

    /// Whether some process is driving the run at this moment.
    pub fn is_live(&self, run: &str) -> Result<bool> {
        wait(self.store().is_leased(run))
    }

    /// Reads the whole database, and fails if any of it is damaged.
    pub fn check(&self) -> Result<()> {
        wait(self.store().check())
    }

    pub(crate) async fn load_numbered(&self, run: &str) -> Result<Chain> {
        self.chain(self.row(run).await?.head).await
    }

    pub(super) async fn find(&self, run: &str) -> Result<Option<StoredRun>> {
        if check_id(run).is_err() {
            return Ok(None);
        }
        Ok(self.store().runs(Filter::Id(run.to_owned())).await?.pop())
    }

    pub(crate) async fn row(&self, run: &str) -> Result<StoredRun> {
        self.find(run).await?.ok_or_else(|| Error::NoSuchRun(run.to_owned()))
    }

    /// The events that lead to `head`, oldest first.
    pub(super) async fn chain(&self, head: Option<EventId>) -> Result<Chain> {
        self.chain_after(Vec::new(), head).await
    }

    /// The same, where those that are among the `known` are not read again.
    pub(super) async fn chain_after(&self, mut known: Chain, head: Option<EventId>) -> Result<Chain> {
        let (mut new, mut kept) = (Vec::new(), 0);
        let visit = |event: &StoredEvent| {
            let record = self.record_in(event)?;
            // The number of a deleted event can be given out again.
            match known.binary_search_by_key(&event.id, |(id, _)| *id) {
                Ok(place) if known[place].1 == record => kept = place + 1,
                _ => new.push((event.id, record)),
            }
            Ok(kept == 0)
        };
        self.walk(head, visit).await?;
        new.reverse();
        if kept == 0 {
            return Ok(new);
        }
        known.truncate(kept);
        known.append(&mut new);
        Ok(known)
    }

    /// Goes back from `next` for as long as `visit` says so. A missing event is damage, never the start of the run.
    pub(super) async fn walk(
        &self,
        mut next: Option<EventId>,
        mut visit: impl FnMut(&StoredEvent) -> Result<bool>,
    ) -> Result<()> {
        while let Some(head) = next {
            for event in self.store().events(head, EVENTS_AT_ONCE).await? {
                if event.parent >= Some(event.id) {
                    return Err(self.damaged(format!("event {} comes before its parent", event.id)));
                }
                if !visit(&event)? {
                    return Ok(());
                }
                next = event.parent;
            }
            if next == Some(head) {
                return Err(self.damaged(format!("event {head} is missing")));
            }
        }
        Ok(())
    }

    fn record_in(&self, event: &StoredEvent) -> Result<Record> {
        serde_json::from_str(&event.body).map_err(|error| self.damaged(error))
    }

    pub(super) fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        self.problem(format!(
            "the journal is damaged ({cause}); restore it from a backup, or move it away to start a new one"
        ))
    }
}
