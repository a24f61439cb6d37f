//! The changes of one family of runs, in a folder of their own: deleting the runs is removing that folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, params};

use super::version::{Nanos, Version};
use super::{Change, Fallible};
use crate::base::os;
use crate::base::storage::{lock_file, private_folder};
use crate::records::sqlite::open_for_writing;

const FILE: &str = "changes.db";
const WRITER: &str = "writer-";

/// A record is the work of one command, tool or rewind, and a call can have several. While it is open, `writer` names
/// a file that its process keeps locked, and `alive` says when that process was last seen. `after` is null until the
/// change is over.
const SET_UP: &str = "
    PRAGMA synchronous = OFF;
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 0;
    PRAGMA secure_delete = true;
    BEGIN;
    CREATE TABLE IF NOT EXISTS records (
        id     INTEGER PRIMARY KEY,
        call   TEXT NOT NULL,
        is_job INTEGER NOT NULL,
        writer TEXT,
        alive  INTEGER NOT NULL,
        scan   TEXT,
        private BLOB NOT NULL,
        gaps   TEXT NOT NULL DEFAULT ''
    );
    CREATE INDEX IF NOT EXISTS records_by_call ON records (call);
    CREATE TABLE IF NOT EXISTS changes (
        record     INTEGER NOT NULL,
        at         INTEGER NOT NULL,
        until      INTEGER NOT NULL,
        path       BLOB NOT NULL,
        before     BLOB NOT NULL,
        after      BLOB,
        is_certain INTEGER NOT NULL,
        PRIMARY KEY (record, at)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS chunks (hash BLOB PRIMARY KEY, data BLOB NOT NULL);
    COMMIT;
    PRAGMA synchronous = NORMAL;";

pub(super) struct Database {
    pub connection: Connection,
    pub folder: PathBuf,
    /// The name and the lock of a process that writes.
    writer: Option<(String, File)>,
}

/// One row of `records`.
#[derive(Debug, Clone, Default)]
pub(super) struct RecordRow {
    /// When it began.
    pub id: Nanos,
    pub call: String,
    pub is_job: bool,
    pub writer: Option<String>,
    pub alive: Nanos,
    /// The names of its scans, if its changes could not be watched.
    pub scan: Option<String>,
    /// The places whose files a rewind must not store either.
    pub private: Vec<PathBuf>,
    /// What it lacks, a line each.
    pub gaps: String,
}

impl Database {
    /// `None` if nothing has been recorded there.
    pub fn for_reading(folder: &Path) -> Fallible<Option<Self>> {
        folder.join(FILE).exists().then(|| Self::open(folder, false)).transpose()
    }

    pub fn for_writing(folder: &Path) -> Fallible<Self> {
        private_folder(folder)?;
        Self::open(folder, true)
    }

    fn open(folder: &Path, writes: bool) -> Fallible<Self> {
        exclusively(folder, || {
            // Made here, so that it is private from the start. Closing one that is in use would drop SQLite's locks.
            if !folder.join(FILE).exists() {
                lock_file(&folder.join(FILE))?;
            }
            let connection = open_for_writing(&folder.join(FILE))?;
            connection.busy_timeout(Duration::from_secs(30))?;
            connection.execute_batch(SET_UP)?;
            let mut writer = None;
            if writes {
                let name = format!("{WRITER}{:016x}", fastrand::u64(..));
                let lock = lock_file(&folder.join(&name))?;
                writer = Some(lock.lock().map(|()| (name, lock))?);
            }
            Ok(Self { connection, folder: folder.to_owned(), writer })
        })
    }

    pub fn is_alive(&self, writer: &str) -> bool {
        File::open(self.folder.join(writer))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Does `work` unless somebody else has this open for writing, and keeps others out meanwhile.
    pub fn if_alone(&self, work: impl FnOnce() -> Fallible<()>) -> Fallible<()> {
        exclusively(&self.folder, || {
            let names = fs::read_dir(&self.folder)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            let own = self.writer.as_ref().map(|(name, _)| name);
            let mut others = names.filter(|name| name.starts_with(WRITER) && Some(name) != own);
            if others.any(|other| self.is_alive(&other)) { Ok(()) } else { work() }
        })
    }

    /// Does `work` in one transaction. That survives the death of the process; with `sync`, that of the machine too.
    pub fn write<T>(&self, sync: bool, work: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
        let run = |statement| self.connection.prepare_cached(statement)?.execute([]);
        if sync {
            self.connection.pragma_update(None, "synchronous", "FULL")?;
        }
        let written = run("BEGIN IMMEDIATE")
            .map_err(Into::into)
            .and_then(|_| work())
            .and_then(|value| Ok(run("COMMIT").map(|_| value)?));
        if !self.connection.is_autocommit() {
            run("ROLLBACK")?;
        }
        if sync {
            self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        }
        written
    }

    /// Adds a record as open, unless it is there.
    pub fn open_record(&self, record: &RecordRow) -> Fallible<()> {
        let query =
            "INSERT OR IGNORE INTO records (id, call, is_job, writer, alive, private) VALUES (?1, ?, ?, ?, ?1, ?)";
        let writer = self.writer.as_ref().map(|(name, _)| name);
        let private =
            record.private.iter().map(|place| place.as_os_str().as_encoded_bytes()).collect::<Vec<_>>().join(&0);
        self.execute(query, params![record.id, record.call, record.is_job, writer, private])
    }

    pub fn mark_alive(&self, record: Nanos, now: Nanos) -> Fallible<()> {
        self.execute("UPDATE records SET alive = ? WHERE id = ?", [now, record])
    }

    pub fn add_gap(&self, record: Nanos, gap: &str) -> Fallible<()> {
        self.execute("UPDATE records SET gaps = gaps || ? || char(10) WHERE id = ?", params![gap, record])
    }

    pub fn close_record(&self, record: Nanos) -> Fallible<()> {
        self.execute("UPDATE records SET writer = NULL WHERE id = ?", [record])
    }

    pub fn records(&self, condition: &str, values: impl rusqlite::Params) -> Fallible<Vec<RecordRow>> {
        let query =
            format!("SELECT id, call, is_job, writer, alive, scan, private, gaps FROM records WHERE {condition}");
        let read = |row: &rusqlite::Row<'_>| {
            let (id, call, is_job, writer, alive, scan, private, gaps): (_, _, _, _, _, _, Vec<u8>, _) =
                row.try_into()?;
            let private = private
                .split(|byte| *byte == 0)
                .filter(|place| !place.is_empty())
                .map(|place| os::path_of(place).to_owned())
                .collect();
            Ok(RecordRow { id, call, is_job, writer, alive, scan, private, gaps })
        };
        Ok(self.connection.prepare_cached(&query)?.query_map(values, read)?.collect::<Result<_, _>>()?)
    }

    /// Adds a change, or replaces the one of that record and time.
    pub fn put(&self, record: Nanos, change: &Change) -> Fallible<()> {
        let Change { at, until, path, before, after, is_certain } = change;
        let (before, after) = (postcard::to_stdvec(before)?, after.as_ref().map(postcard::to_stdvec).transpose()?);
        let values = params![record, at, until, path.as_os_str().as_encoded_bytes(), before, after, is_certain];
        self.execute("INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    }

    pub fn forget(&self, record: Nanos, change: &Change) -> Fallible<()> {
        self.execute("DELETE FROM changes WHERE record = ? AND at = ?", [record, change.at])
    }

    pub fn changes(&self, condition: &str, values: impl rusqlite::Params) -> Fallible<Vec<Change>> {
        let query =
            format!("SELECT at, until, path, before, after, is_certain FROM changes WHERE {condition} ORDER BY at");
        let mut select = self.connection.prepare_cached(&query)?;
        let read = |row: &rusqlite::Row<'_>| -> Fallible<Change> {
            let version = |column| -> Fallible<Option<Version>> {
                Ok(row.get_ref(column)?.as_blob_or_null()?.map(postcard::from_bytes).transpose()?)
            };
            Ok(Change {
                at: row.get(0)?,
                until: row.get(1)?,
                path: os::path_of(row.get_ref(2)?.as_blob()?).to_owned(),
                before: version(3)?.unwrap_or(Version::Unknown),
                after: version(4)?,
                is_certain: row.get(5)?,
            })
        };
        select.query_and_then(values, read)?.collect()
    }

    pub fn execute(&self, query: &str, values: impl rusqlite::Params) -> Fallible<()> {
        Ok(self.connection.prepare_cached(query)?.execute(values).map(drop)?)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.writer.iter().for_each(|(name, _)| _ = fs::remove_file(self.folder.join(name)));
    }
}

fn exclusively<T>(folder: &Path, work: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
    let turn = os::open_to_lock(folder)?;
    turn.lock()?;
    let done = work();
    // Closing is not enough while a child that is being started shares the descriptor.
    let _ = turn.unlock();
    done
}
