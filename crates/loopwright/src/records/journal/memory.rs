//! The store in memory. It forgets the runs that were used longest ago, so that a program can run for ever.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::handles::Handles;
use super::store::{Branch, EventId, Filter, Lease, Store, StoredEvent, StoredMail, StoredRun, Write};
use crate::base::error::{Error, Result};

/// What an event takes beside its JSON.
const OVERHEAD: usize = 128;
/// So many of the latest forgotten runs, at least, are still known to have existed.
const REMEMBERED: usize = 100_000;
/// How many families that must stay are passed over for one write.
const MOST_SKIPPED: usize = 8;

pub(super) struct Memory(Arc<Mutex<Tables>>);

#[derive(Default)]
struct Tables {
    events: BTreeMap<EventId, (Option<EventId>, Box<str>)>,
    runs: HashMap<String, (StoredRun, Vec<Branch>)>,
    families: HashMap<String, Family>,
    /// The families, by when they were last used.
    by_use: BTreeMap<i64, String>,
    leased: HashSet<String>,
    mail: Vec<StoredMail>,
    /// Hashes of ids: the older ones, and the newer.
    forgotten: [HashSet<u64>; 2],
    /// Numbers events, mail and uses.
    counter: i64,
    bytes: usize,
    most_bytes: usize,
    handles: Arc<Handles>,
}

/// Runs that share events, and so are forgotten together.
#[derive(Default)]
struct Family {
    runs: Vec<String>,
    events: Vec<EventId>,
    used: i64,
}

impl Memory {
    pub fn new(most_bytes: usize, handles: Arc<Handles>) -> Self {
        Self(Arc::new(Mutex::new(Tables { most_bytes, handles, ..Tables::default() })))
    }
}

impl Tables {
    fn next_number(&mut self) -> i64 {
        self.counter += 1;
        self.counter
    }

    fn touch(&mut self, name: &str) -> &mut Family {
        let now = self.next_number();
        let family = self.families.entry(name.to_owned()).or_default();
        self.by_use.remove(&std::mem::replace(&mut family.used, now));
        self.by_use.insert(now, name.to_owned());
        family
    }

    fn remove(&mut self, runs: &[String], events: &[EventId]) {
        for event in events {
            self.bytes -= self.events.remove(event).map_or(0, |(_, body)| body.len() + OVERHEAD);
        }
        self.mail.retain(|mail| !runs.contains(&mail.run));
        for (row, _) in runs.iter().filter_map(|run| self.runs.remove(run)) {
            let Some(family) = self.families.get_mut(&row.family) else { continue };
            family.runs.retain(|run| *run != row.info.id);
            if family.runs.is_empty() {
                self.by_use.remove(&family.used);
                self.families.remove(&row.family);
            }
        }
    }

    fn make_room(&mut self) {
        let mut skipped = 0;
        while self.bytes > self.most_bytes && skipped < MOST_SKIPPED {
            let Some(name) = self.by_use.values().next().cloned() else { return };
            let Family { runs, events, .. } = &self.families[&name];
            let stays =
                |run: &String| self.leased.contains(run) || self.runs[run].0.info.is_waiting || self.handles.has(run);
            if runs.iter().any(stays) {
                self.touch(&name);
                skipped += 1;
                continue;
            }
            let (runs, events) = (runs.clone(), events.clone());
            self.remove(&runs, &events);
            if self.forgotten[1].len() >= REMEMBERED {
                self.forgotten[0] = std::mem::take(&mut self.forgotten[1]);
            }
            self.forgotten[1].extend(runs.iter().map(|run| self.runs.hasher().hash_one(run)));
        }
    }

    fn ensure_not_forgotten(&self, run: &String) -> Result<()> {
        let hash = self.runs.hasher().hash_one(run);
        if self.forgotten.iter().any(|some| some.contains(&hash)) {
            let advice = "to keep runs, use `Journal::open`, `Journal::postgres` or `Journal::in_memory_up_to`";
            return Err(Error::usage(format!("the journal in memory has forgotten run {run} to make room; {advice}")));
        }
        Ok(())
    }
}

#[async_trait]
impl Store for Memory {
    fn name(&self) -> &str {
        "the journal in memory"
    }

    async fn lease(&self, run: &str) -> Result<Arc<dyn Lease>> {
        if !self.0.lock().leased.insert(run.to_owned()) {
            return Err(Error::Busy(run.to_owned()));
        }
        Ok(Arc::new(MemoryLease(self.0.clone(), run.to_owned())))
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        Ok(self.0.lock().leased.contains(run))
    }

    async fn runs(&self, filter: Filter) -> Result<Vec<StoredRun>> {
        let tables = self.0.lock();
        let row = |run: &String| tables.runs.get(run).map(|(row, _)| row);
        let family = |name: &String| tables.families.get(name).into_iter().flat_map(|it| &it.runs).filter_map(row);
        let top = tables.runs.values().map(|(row, _)| row).filter(|row| row.info.parent.is_none());
        let mut found: Vec<&StoredRun> = match &filter {
            Filter::Id(id) => tables.ensure_not_forgotten(id).map(|()| row(id).into_iter().collect())?,
            Filter::Family(name) => family(name).collect(),
            Filter::Parent(parent) => {
                let relatives = row(parent).into_iter().flat_map(|parent| family(&parent.family));
                relatives.filter(|row| row.info.parent.as_ref() == Some(parent)).collect()
            }
            Filter::Search(words, _) => top.filter(|row| searched_text(row).contains(&words.to_lowercase())).collect(),
            Filter::Waiting => top.filter(|row| row.info.is_waiting).collect(),
            Filter::Abandoned => top
                .filter(|row| row.info.status.is_none() && !row.info.title.is_empty())
                .filter(|row| !tables.leased.contains(&row.info.id))
                .collect(),
        };
        found.sort_by_key(|row| (row.info.updated, row.head));
        match filter {
            Filter::Search(_, places) => {
                found = found.into_iter().rev().skip(places.start).take(places.len()).collect()
            }
            Filter::Family(_) | Filter::Parent(_) => found.sort_by_key(|row| &row.info.id),
            _ => {}
        }
        Ok(found.into_iter().cloned().collect())
    }

    async fn events(&self, head: EventId, most: usize) -> Result<Vec<StoredEvent>> {
        let tables = self.0.lock();
        let event = |id| {
            tables.events.get(&id).map(|(parent, body)| StoredEvent { id, parent: *parent, body: body.to_string() })
        };
        Ok(std::iter::successors(event(head), |later| event(later.parent?)).take(most).collect())
    }

    async fn branches(&self, run: &str) -> Result<Vec<Branch>> {
        Ok(self.0.lock().runs.get(run).map(|(_, branches)| branches.clone()).unwrap_or_default())
    }

    async fn remove(&self, runs: &[String], events: &[EventId]) -> Result<()> {
        self.0.lock().remove(runs, events);
        Ok(())
    }

    async fn post(&self, run: &str, body: &str) -> Result<()> {
        let mut tables = self.0.lock();
        let id = tables.next_number();
        tables.mail.push(StoredMail { id, run: run.to_owned(), body: body.to_owned() });
        Ok(())
    }

    async fn mail(&self, run: Option<&str>) -> Result<Vec<StoredMail>> {
        Ok(self.0.lock().mail.iter().filter(|mail| run.is_none_or(|run| mail.run == run)).cloned().collect())
    }

    fn is_shared(&self) -> bool {
        false
    }
}

fn searched_text(StoredRun { info, .. }: &StoredRun) -> String {
    let status = info.status_word().unwrap_or_default();
    format!("{} {} {} {status}", info.id, info.title, info.workspace.display()).to_lowercase()
}

struct MemoryLease(Arc<Mutex<Tables>>, String);

#[async_trait]
impl Lease for MemoryLease {
    async fn write(&self, Write { run, after, events, leaves_a_branch, read_mail, .. }: Write) -> Result<EventId> {
        let (mut tables, mut head, mut ids) = (self.0.lock(), after, Vec::new());
        for body in events {
            let id = tables.next_number();
            tables.bytes += body.len() + OVERHEAD;
            tables.events.insert(id, (head.replace(id), body.as_str().into()));
            ids.push(id);
        }
        let left = run.head.filter(|_| leaves_a_branch).map(|head| Branch { head, left_for: ids.last().copied() });
        let family = tables.touch(&run.family);
        family.events.extend(ids);
        family.runs.extend(run.head.is_none().then(|| self.1.clone()));
        let (row, branches) = tables.runs.entry(self.1.clone()).or_default();
        *row = StoredRun { head, ..run };
        branches.extend(left);
        tables.mail.retain(|mail| !read_mail.contains(&mail.id));
        tables.make_room();
        Ok(head.unwrap_or_default())
    }
}

impl Drop for MemoryLease {
    fn drop(&mut self) {
        self.0.lock().leased.remove(&self.1);
    }
}
