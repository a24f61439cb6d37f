//! Opening the database, without ever writing to one that is damaged, foreign or newer.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

use crate::base::error::{Error, Result};
use crate::base::os::{self, OpenAs};
use crate::base::storage::{lock_file, store_error};
use crate::records::journal::FORMAT;
use crate::records::sqlite::{explain, open_for_writing};

pub(crate) const FILE: &str = "journal.db";

/// Deleting a run takes some room before it frees any. On a full disk, this file gives it up.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 384 << 10;

/// "LOOP", in the field that SQLite keeps for telling whose file it is.
const APPLICATION_ID: u32 = 0x4c4f_4f50;
const CACHED_PAGES: u32 = 32;

/// The columns of `runs` after `head` only sum up its events, so that a list need not read them all.
/// `branches` holds the heads that rewinds have left.
const TABLES: &str = "
    CREATE TABLE events (
        id     INTEGER PRIMARY KEY,
        parent INTEGER,
        body   TEXT NOT NULL
    );
    CREATE TABLE runs (
        id        TEXT PRIMARY KEY,
        family    TEXT NOT NULL,
        parent    TEXT,
        head      INTEGER NOT NULL,
        workspace TEXT NOT NULL,
        title     TEXT NOT NULL DEFAULT '',
        status    TEXT,
        steps     INTEGER NOT NULL DEFAULT 0,
        tokens    INTEGER NOT NULL DEFAULT 0,
        cost_usd  REAL DEFAULT 0,
        updated   INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX runs_by_family ON runs (family);
    CREATE INDEX runs_by_parent ON runs (parent, updated);
    CREATE TABLE branches (
        run      TEXT NOT NULL,
        head     INTEGER NOT NULL,
        left_for INTEGER
    );";

/// What format 3 adds. Formats 1 and 2 have the same tables.
const SINCE_FORMAT_3: &str = "
    ALTER TABLE runs ADD COLUMN waiting INTEGER NOT NULL DEFAULT 0;
    UPDATE runs SET waiting = 1 WHERE status = 'waiting';
    CREATE INDEX unsettled_runs ON runs (updated) WHERE waiting OR status IS NULL;
    CREATE TABLE mail (
        id   INTEGER PRIMARY KEY AUTOINCREMENT,
        run  TEXT NOT NULL,
        body TEXT NOT NULL
    );";

pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn open(folder: &Path) -> Result<Connection> {
    let has_room = || os::disk_space(folder).is_some_and(|disk| disk.free > 4 * RESERVE_BYTES as u64);
    // To share the database with other processes, SQLite needs a file that a full disk has no room for.
    let connection = connect(folder, "NORMAL")
        .or_else(|error| if has_room() { Err(error) } else { connect(folder, "EXCLUSIVE") })?;
    if !folder.join(RESERVE).exists() && has_room() {
        // Zeroes might take no room.
        let filler: Vec<u8> = (0..RESERVE_BYTES / 8).flat_map(|_| fastrand::u64(..).to_ne_bytes()).collect();
        let _ = lock_file(&folder.join(RESERVE)).and_then(|mut file| file.write_all(&filler));
    }
    Ok(connection)
}

pub(super) fn release_reserve(folder: &Path) {
    let _ = std::fs::remove_file(folder.join(RESERVE));
}

/// Gives back the room of deleted events, once there is much of it.
pub(super) fn shrink(connection: &Connection) -> rusqlite::Result<()> {
    let query = "SELECT freelist_count > 16 + page_count / 4 FROM pragma_freelist_count, pragma_page_count";
    if connection.query_row(query, [], |row| row.get(0))? {
        connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(())
}

fn connect(folder: &Path, locking: &str) -> Result<Connection> {
    let path = folder.join(FILE);
    // SQLite's own waiting does not cover two processes that both make the database.
    let turn = lock_file(&folder.join("locks/open")).and_then(|file| file.lock().map(|()| file));
    let _turn = turn.map_err(|error| store_error(folder, &error))?;
    match File::options().write(true).create_new(true).with_mode(0o600).open(&path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(store_error(&path, &error)),
        _ => {}
    }

    let failed = |error| explain(&path, &error);
    let connection = open_for_writing(&path).map_err(failed)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
    connection.pragma_update(None, "locking_mode", locking).map_err(failed)?;
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let found: (i64, i64, i64) = connection.query_row(query, [], |row| row.try_into()).map_err(failed)?;
    let refused = |problem: String| Err(Error::Store { path: path.clone(), problem });
    match found {
        (0, 0, 0) => create(&connection).map_err(failed)?,
        (_, format, _) if format > FORMAT.into() => {
            return refused(format!("it has format {format}, newer than this version's {FORMAT}; upgrade loopwright"));
        }
        (owner, format, _) if owner == i64::from(APPLICATION_ID) && format == i64::from(FORMAT) => {}
        (owner, 1 | 2, _) if owner == i64::from(APPLICATION_ID) => {
            let migration = format!("BEGIN IMMEDIATE; {SINCE_FORMAT_3} PRAGMA user_version = {FORMAT}; COMMIT;");
            connection.execute_batch(&migration).map_err(failed)?;
        }
        _ => return refused("it is not a loopwright journal; move it away, or use another folder".to_owned()),
    }
    connection.pragma_update(None, "synchronous", "NORMAL").map_err(failed)?;
    // Events are appended, or read once in order, so a bigger cache would only hold pages that nobody asks for again.
    connection.pragma_update(None, "cache_size", CACHED_PAGES).map_err(failed)?;
    // A page that is split would keep old copies of its rows, which a later `delete` does not reach.
    connection.pragma_update(None, "secure_delete", "FAST").map_err(failed)?;
    Ok(connection)
}

fn create(connection: &Connection) -> rusqlite::Result<()> {
    // With pages of the default size, a result of 2 KB would leave nearly half of each one empty.
    // The switch to WAL is itself a write. An empty file has nothing to roll back to, so it need not sync a rollback journal.
    connection.execute_batch(&format!(
        "PRAGMA page_size = 8192;
         PRAGMA journal_mode = MEMORY;
         PRAGMA journal_mode = WAL;
         PRAGMA synchronous = NORMAL;
         BEGIN;
         {TABLES}
         {SINCE_FORMAT_3}
         PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = {FORMAT};
         COMMIT;"
    ))
}
