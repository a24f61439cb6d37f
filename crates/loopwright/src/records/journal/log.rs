//! Writing to one run.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use loopwright_core::{Event, Record};

use super::store::{EventId, Lease, StoredRun, Write};
use super::{Journal, MAIL, RunInfo, check_id};
use crate::base::blocking::wait;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::records::changes::Recorder;
use crate::records::questions::Questions;

/// The right to add events to one run.
pub(crate) struct RunLog {
    pub(super) journal: Journal,
    pub(super) row: StoredRun,
    pub(super) lease: Option<Arc<dyn Lease>>,
    /// Mail that needs no event, to be deleted with the next ones.
    pub(super) read_mail: Arc<parking_lot::Mutex<Vec<i64>>>,
}

impl RunLog {
    /// Takes hold of a run and reads its events. One that does not exist has none, and is made by its first.
    /// It then joins `family`, or founds one.
    pub async fn open(journal: &Journal, id: &str, family: Option<String>) -> Result<(Self, Vec<Record>)> {
        let log = Self::take(journal, id, family).await?;
        let chain = journal.chain(log.row.head).await?;
        Ok((log, chain.into_iter().map(|(_, record)| record).collect()))
    }

    pub(super) async fn take(journal: &Journal, id: &str, family: Option<String>) -> Result<Self> {
        check_id(id)?;
        let lease = Some(journal.store().lease(id).await?);
        let new = Self::unheld(journal, id, &family.unwrap_or_else(Journal::new_id));
        Ok(Self { row: journal.find(id).await?.unwrap_or(new.row), lease, ..new })
    }

    /// For a run that is stored elsewhere, and only keeps files here.
    pub fn unheld(journal: &Journal, id: &str, family: &str) -> Self {
        let info = RunInfo { id: id.to_owned(), cost_usd: Some(0.0), ..RunInfo::default() };
        let row = StoredRun { info, family: family.to_owned(), head: None };
        Self { journal: journal.clone(), row, lease: None, read_mail: Arc::default() }
    }

    /// Commits events, all or none. That survives the death of the process; with `sync`, that of the machine too.
    pub async fn append(&mut self, records: &[Arc<Record>], is_waiting: bool, sync: bool) -> Result<()> {
        let fuse = self.journal.fuse().fetch_sub(records.len() as i64, Ordering::Relaxed);
        let written = &records[..usize::try_from(fuse).unwrap_or(usize::MAX).min(records.len())];
        if !written.is_empty() {
            self.row.info.is_waiting = is_waiting;
            self.write(self.row.head, written.iter().map(Arc::as_ref), sync, false).await?;
        }
        if written.len() < records.len() {
            return Err(self.journal.problem("a crash that a test asked for".to_owned()));
        }
        Ok(())
    }

    pub(super) async fn write<'a>(
        &mut self,
        after: Option<EventId>,
        records: impl IntoIterator<Item = &'a Record>,
        sync: bool,
        leaves_a_branch: bool,
    ) -> Result<()> {
        let (mut events, mut read_mail) = (Vec::new(), std::mem::take(&mut *self.read_mail.lock()));
        for record in records {
            events.push(serde_json::to_string(record).map_err(|error| self.journal.problem(error.to_string()))?);
            read_mail.extend(record.event.memo().and_then(|memo| memo.get(MAIL)?.as_i64()));
            self.note(record);
        }
        let lease = self.lease.as_ref().ok_or_else(|| Error::Lost(self.row.info.id.clone()))?;
        let write = Write { run: self.row.clone(), after, events, leaves_a_branch, read_mail, sync };
        self.row.head = Some(lease.write(write).await?);
        Ok(())
    }

    /// Keeps the run's row in line with a new event.
    fn note(&mut self, Record { event, at }: &Record) {
        let info = &mut self.row.info;
        event.charges().iter().for_each(|charge| info.add(charge));
        match event {
            Event::RunStarted { workspace, parent, .. } => {
                (info.workspace, info.updated) = (workspace.clone(), *at);
                info.parent = parent.as_ref().map(|parent| parent.run.clone());
            }
            // Not at every event, because this column has an index.
            Event::TaskStarted { .. } | Event::TaskResumed { .. } | Event::TaskEnded { .. } | Event::Rewound { .. } => {
                info.updated = *at;
            }
            _ => {}
        }
        note_progress(info, event);
    }

    /// Sums the run up afresh, for a branch that has these events.
    pub(super) fn start_from<'a>(&mut self, records: impl IntoIterator<Item = &'a Record> + Clone) {
        let info = &mut self.row.info;
        (info.steps, info.status) = (0, None);
        info.is_waiting = Questions::of(records.clone()).any_waits();
        records.into_iter().for_each(|record| note_progress(info, &record.event));
    }

    /// Lets go of the run, so that another can take it at once.
    pub async fn release(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
    }

    #[cfg(feature = "files")]
    pub fn recorder(&self) -> Result<Arc<Recorder>> {
        Ok(Recorder::of(&self.journal.folder()?, &self.row.family))
    }

    pub fn family(&self) -> &str {
        &self.row.family
    }

    /// The folder for this run's files.
    pub fn files(&self) -> Result<PathBuf> {
        self.journal.files_of(&self.row.family)
    }
}

/// Keeps the run's title, status and count of steps in line with an event on its branch.
fn note_progress(info: &mut RunInfo, event: &Event) {
    match event {
        Event::TaskStarted { text, .. } if info.title.is_empty() => {
            (info.title, info.status) = (one_line(text, 200).replace('\0', ""), None);
        }
        Event::TaskStarted { .. } | Event::TaskResumed { .. } => info.status = None,
        Event::TaskEnded { ending, .. } => info.status = Some(ending.status()),
        Event::ModelReplied { .. } => (info.steps, info.status) = (info.steps + 1, None),
        _ => {}
    }
}

impl Journal {
    /// Stores a run that was recorded elsewhere, whole or not at all.
    pub fn import(&self, records: &[Record]) -> Result<()> {
        let Some(Event::RunStarted { run, parent, .. }) = records.first().map(|record| &record.event) else {
            return Err(Error::usage("these events are not those of a run, from its start"));
        };
        let parent = parent.as_ref().map(|parent| wait(self.find(&parent.run))).transpose()?.flatten();
        let mut log = wait(RunLog::take(self, run, parent.map(|parent| parent.family)))?;
        if log.row.head.is_some() {
            return Err(Error::usage(format!("there is already a run named {run:?}; delete it first")));
        }
        log.row.info.is_waiting = Questions::of(records).any_waits();
        wait(log.write(None, records, true, false))?;
        wait(log.release());
        Ok(())
    }
}
