//! The store in SQLite, for the processes of one machine.

mod database;
mod lock;
mod rows;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};

pub(super) use database::FILE;

use super::store::{Branch, EventId, Filter, Lease, Store, StoredEvent, StoredMail, StoredRun, Write};
use crate::base::blocking::may_block;
use crate::base::error::{Error, Result};
use crate::base::storage::{private_folder, store_error};
use crate::base::text::one_line;
use crate::records::sqlite::explain;
use lock::{Lock, Locks};

const LOCKS: &str = "locks";

#[derive(Clone)]
pub(super) struct Sqlite(Arc<Database>);

struct Database {
    folder: PathBuf,
    name: String,
    /// `None` from a [`Store::disconnect`] until the next use.
    connection: Mutex<Option<Connection>>,
    /// Tasks queue here, so that thousands of them take one thread and not hundreds.
    turn: tokio::sync::Mutex<()>,
    locks: Locks,
}

impl Sqlite {
    pub fn open(folder: &Path) -> Result<Self> {
        private_folder(&folder.join(LOCKS)).map_err(|error| store_error(folder, &error))?;
        Ok(Self(Arc::new(Database {
            folder: folder.to_owned(),
            name: folder.join(FILE).display().to_string(),
            connection: Mutex::new(Some(database::open(folder)?)),
            turn: Default::default(),
            locks: Locks::in_folder(folder.join(LOCKS)),
        })))
    }

    /// A disk or another process can keep a call waiting, and that must not hold up the async runtime.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = self.0.clone();
        let work = move || {
            let mut slot = database.connection.lock();
            let connection = slot.take().map_or_else(|| database::open(&database.folder), Ok)?;
            work(slot.insert(connection)).map_err(|error| explain(database.name.as_ref(), &error))
        };
        if may_block() {
            return work();
        }
        let _turn = self.0.turn.lock().await;
        let done = tokio::task::spawn_blocking(work).await;
        done.map_err(|error| store_error(self.0.name.as_ref(), &error.into()))?
    }

    /// A write that waits for nothing takes less time than the way to another thread. `None` if it would have to wait.
    fn write_at_once(&self, write: &Write) -> Option<Result<EventId>> {
        let slot = self.0.connection.try_lock().filter(|_| !write.sync)?;
        let connection = slot.as_ref()?;
        connection.busy_timeout(Duration::ZERO).ok()?;
        let written = transaction(connection, false, || rows::write(connection, write));
        let _ = connection.busy_timeout(database::BUSY_TIMEOUT);
        match written {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => None,
            written => Some(written.map_err(|error| explain(self.0.name.as_ref(), &error))),
        }
    }
}

/// Removes the files of the locks that a crash has left in a journal's folder.
pub(super) fn remove_unheld_locks(folder: &Path) {
    Locks::in_folder(folder.join(LOCKS)).remove_unheld();
}

fn transaction<T>(
    connection: &Connection,
    sync: bool,
    work: impl FnOnce() -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let run = |statement| connection.prepare_cached(statement)?.execute([]);
    if sync {
        connection.pragma_update(None, "synchronous", "FULL")?;
    }
    let done = run("BEGIN IMMEDIATE").and_then(|_| work()).and_then(|value| run("COMMIT").map(|_| value));
    if !connection.is_autocommit() {
        let _ = run("ROLLBACK");
    }
    if sync {
        connection.pragma_update(None, "synchronous", "NORMAL")?;
    }
    done
}

#[async_trait]
impl Store for Sqlite {
    fn name(&self) -> &str {
        &self.0.name
    }

    // In the child, SQLite would count on locks that only the parent holds.
    fn disconnect(&self) {
        self.0.connection.lock().take();
    }

    async fn lease(&self, run: &str) -> Result<Arc<dyn Lease>> {
        Ok(Arc::new(SqliteLease { store: self.clone(), _lock: self.0.locks.take(run)? }))
    }

    async fn is_leased(&self, run: &str) -> Result<bool> {
        self.0.locks.is_held(run)
    }

    async fn runs(&self, filter: Filter) -> Result<Vec<StoredRun>> {
        let must_be_unheld = matches!(filter, Filter::Abandoned);
        let mut runs = self.with(|connection| rows::runs(connection, filter)).await?;
        runs.retain(|run| !must_be_unheld || self.0.locks.is_held(&run.info.id).is_ok_and(|is_held| !is_held));
        Ok(runs)
    }

    async fn events(&self, head: EventId, most: usize) -> Result<Vec<StoredEvent>> {
        self.with(move |connection| rows::events(connection, head, most)).await
    }

    async fn branches(&self, run: &str) -> Result<Vec<Branch>> {
        let run = run.to_owned();
        self.with(move |connection| rows::branches(connection, &run)).await
    }

    async fn remove(&self, runs: &[String], events: &[EventId]) -> Result<()> {
        let (runs, events, folder) = (runs.to_vec(), events.to_vec(), self.0.folder.clone());
        self.with(move |connection| {
            let remove = |runs: &[String], events: &[EventId]| {
                transaction(connection, true, || rows::remove(connection, runs, events))?;
                connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")
            };
            remove(&runs, &events).or_else(|_| {
                // SQLite logs each page that it clears. On a full disk, only a few at a time fit.
                database::release_reserve(&folder);
                connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
                remove(&runs, &[]).and_then(|()| events.chunks(4).try_for_each(|some| remove(&[], some)))
            })?;
            // If that fails, new events still get the room.
            let _ = database::shrink(connection);
            Ok(())
        })
        .await
    }

    async fn post(&self, run: &str, body: &str) -> Result<()> {
        let values = [run.to_owned(), body.to_owned()];
        let insert = "INSERT INTO mail (run, body) VALUES (?, ?)";
        self.with(move |connection| transaction(connection, true, || connection.execute(insert, values).map(drop)))
            .await
    }

    async fn mail(&self, run: Option<&str>) -> Result<Vec<StoredMail>> {
        let run = run.map(str::to_owned);
        self.with(|connection| rows::mail(connection, run)).await
    }

    async fn check(&self) -> Result<()> {
        let ask = |connection: &mut Connection| connection.pragma_query_value(None, "quick_check", |row| row.get(0));
        let verdict: String = self.with(ask).await?;
        let advice = "restore it from a backup, or move it away to start a new one";
        let problem = format!("the journal is damaged ({}); {advice}", one_line(&verdict, 120));
        if verdict == "ok" { Ok(()) } else { Err(Error::Store { path: self.name().into(), problem }) }
    }
}

struct SqliteLease {
    store: Sqlite,
    _lock: Lock,
}

#[async_trait]
impl Lease for SqliteLease {
    async fn write(&self, write: Write) -> Result<EventId> {
        match self.store.write_at_once(&write) {
            Some(written) => written,
            None => self.store.with(move |it| transaction(it, write.sync, || rows::write(it, &write))).await,
        }
    }
}
