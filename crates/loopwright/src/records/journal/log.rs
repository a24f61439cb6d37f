//! Writing to one run.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use loopwright_core::{Event, Record};
use rusqlite::{Connection, TransactionBehavior};

use super::lock::Lock;
use super::rows::{self, RunRow};
use super::{Journal, Place, check_id};
use crate::base::error::{Error, Result};
use crate::base::storage::store_error;
use crate::records::changes::Recorder;

/// The right to add events to one run.
pub(crate) struct RunLog {
    journal: Journal,
    row: RunRow,
    _lock: Option<Lock>,
}

impl RunLog {
    /// Takes hold of a run and reads its events. One that does not exist has none, and is made by its first.
    /// It then joins `family`, or founds one.
    pub async fn open(journal: &Journal, id: &str, family: Option<String>) -> Result<(Self, Vec<Record>)> {
        check_id(id)?;
        let id = id.to_owned();
        journal
            .off_thread(move |journal| {
                let lock = journal.0.locks.take(&id)?;
                let found = journal.with(|connection| rows::find_run(connection, &id))?;
                let row =
                    found.unwrap_or_else(|| RunRow { id, family: family.unwrap_or_else(Journal::new_id), head: None });
                let chain = journal.with(|connection| rows::chain(connection, row.head))?;
                let records = chain.into_iter().map(|(_, record)| record).collect();
                Ok((Self { journal: journal.clone(), row, _lock: Some(lock) }, records))
            })
            .await
    }

    /// For a run that is stored elsewhere, and only keeps files here.
    pub fn unheld(journal: &Journal, id: &str, family: &str) -> Self {
        Self {
            journal: journal.clone(),
            row: RunRow { id: id.to_owned(), family: family.to_owned(), head: None },
            _lock: None,
        }
    }

    /// Commits an event. That survives the death of the process; with `sync`, that of the machine too.
    pub async fn append(&mut self, record: Arc<Record>, sync: bool) -> Result<()> {
        if self.journal.fuse().fetch_sub(1, Ordering::Relaxed) == 0 {
            return Err(store_error(&self.journal.path(), &std::io::Error::other("a crash that a test asked for")));
        }
        let row = self.row.clone();
        let append = move |connection: &Connection| rows::append(connection, &row, &record);
        self.row.head = Some(self.journal.off_thread(move |journal| journal.write(sync, append)).await?);
        Ok(())
    }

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

impl Journal {
    /// Stores a run that was recorded elsewhere, whole or not at all.
    pub fn import(&self, records: &[Record]) -> Result<()> {
        let Some(Event::RunStarted { run, .. }) = records.first().map(|record| &record.event) else {
            return Err(Error::usage("these events are not those of a run, from its start"));
        };
        check_id(run)?;
        if self.row(run).is_ok() {
            return Err(Error::usage(format!("there is already a run named {run:?}; delete it first")));
        }
        let mut row = RunRow { id: run.clone(), family: Self::new_id(), head: None };
        self.write(true, |connection| {
            records
                .iter()
                .try_for_each(|record| rows::append(connection, &row, record).map(|head| row.head = Some(head)))
        })
    }

    /// Does `work` in one transaction.
    pub(super) fn write<T>(&self, sync: bool, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|connection| {
            if sync {
                connection.pragma_update(None, "synchronous", "FULL")?;
            }
            let written = connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|writing| {
                let value = work(&writing)?;
                writing.commit().map(|()| value)
            });
            if sync {
                connection.pragma_update(None, "synchronous", "NORMAL")?;
            }
            written
        })
    }

    /// A disk or another process can keep a call waiting, and that must not hold up the async runtime.
    async fn off_thread<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        if matches!(self.0.place, Place::Memory(_)) {
            return work(self);
        }
        let journal = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&journal)).await;
        done.map_err(|error| store_error(&self.path(), &error.into()))?
    }
}
