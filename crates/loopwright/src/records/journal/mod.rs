//! The journal: every event of every run, in SQLite.

mod branch;
mod changes;
mod children;
mod database;
mod delete;
mod lock;
mod log;
mod rewind;
mod rows;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, OnceLock};

use loopwright_core::{Event, Millis, Record, Status};
use parking_lot::Mutex;
use rusqlite::Connection;
use serde::Serialize;
use tempfile::TempDir;

pub(crate) use branch::BRANCH_BARRIER;
pub(crate) use children::child_id;
pub(crate) use log::RunLog;
pub use rewind::RewindPlan;
pub(crate) use rows::EventId;

use crate::base::error::{Error, Result};
use crate::base::storage::{private_folder, private_temporary_folder, store_error};
use crate::records::sqlite;

/// The version of the journal's tables and events.
pub const FORMAT: u32 = 2;

/// Stored runs. Clones share one connection, and any number of processes can share one folder.
#[derive(Clone)]
pub struct Journal(Arc<Store>);

struct Store {
    connection: Mutex<Connection>,
    place: Place,
    locks: lock::Locks,
    /// Appends left before one fails on purpose; negative for never. See [`crate::testing::crash_after`].
    fuse: AtomicI64,
}

enum Place {
    Folder(PathBuf),
    /// The folder holds big tool outputs, and is made only when a run may need it.
    Memory(OnceLock<TempDir>),
}

/// A stored run at a glance.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RunInfo {
    /// Its id.
    pub id: String,
    /// Where its tools work.
    pub workspace: PathBuf,
    /// The start of its first task.
    pub title: String,
    /// How its latest task ended; `None` while that goes on, or if its process died.
    pub status: Option<Status>,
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

impl Journal {
    /// The journal in `folder`. Both are made if need be, for their owner's eyes only.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let made = private_folder(&folder.join("locks")).and_then(|()| folder.canonicalize());
        let folder = made.map_err(|error| store_error(folder, &error))?;
        let connection = database::open(&folder)?;
        Ok(Self::over(connection, lock::Locks::in_folder(folder.join("locks")), Place::Folder(folder)))
    }

    /// A journal that ends with the program.
    pub fn in_memory() -> Result<Self> {
        Ok(Self::over(database::in_memory()?, lock::Locks::in_memory(), Place::Memory(OnceLock::new())))
    }

    fn over(connection: Connection, locks: lock::Locks, place: Place) -> Self {
        Self(Arc::new(Store { connection: Mutex::new(connection), place, locks, fuse: AtomicI64::new(-1) }))
    }

    /// All runs but those of sub-agents, the latest first.
    pub fn runs(&self) -> Result<Vec<RunInfo>> {
        self.search("", 0..usize::MAX)
    }

    /// Some of the [`runs`](Self::runs) whose id, title, folder or status holds `words`.
    pub fn search(&self, words: &str, places: Range<usize>) -> Result<Vec<RunInfo>> {
        let condition = "parent IS NULL AND instr(lower(concat_ws(' ', id, title, workspace, status)), lower(?))
                         ORDER BY updated DESC, head DESC LIMIT ? OFFSET ?";
        let [count, first] = [places.len(), places.start].map(|number| i64::try_from(number).unwrap_or(i64::MAX));
        self.with(|connection| rows::runs_where(connection, condition, (words, count, first)))
    }

    /// One run at a glance.
    pub fn run(&self, id: &str) -> Result<RunInfo> {
        let found = self.with(|connection| rows::runs_where(connection, "id = ?", [id]))?;
        found.into_iter().next().ok_or_else(|| Error::NoSuchRun(id.to_owned()))
    }

    /// The events of a run, from its start. This works while another process drives the run.
    pub fn records(&self, run: &str) -> Result<Vec<Record>> {
        Ok(self.numbered(run)?.into_iter().map(|(_, record)| record).collect())
    }

    /// The events of a run's last `steps` steps, and those that lead up to them. A long run takes no longer.
    pub fn tail(&self, run: &str, mut steps: u64) -> Result<Vec<Record>> {
        let head = self.row(run)?.head;
        let is_wanted = |record: &Record| {
            let is_reply = u64::from(matches!(record.event, Event::ModelReplied { .. }));
            steps.checked_sub(is_reply).inspect(|left| steps = *left).is_some()
        };
        Ok(self
            .with(|connection| rows::chain_while(connection, head, is_wanted))?
            .into_iter()
            .map(|(_, record)| record)
            .collect())
    }

    /// The events of a run, each with its place among the events of all runs.
    pub fn numbered(&self, run: &str) -> Result<Vec<(i64, Record)>> {
        let head = self.row(run)?.head;
        self.with(|connection| rows::chain(connection, head))
    }

    /// Whether some process is driving the run at this moment.
    pub fn is_live(&self, run: &str) -> Result<bool> {
        Ok(self.0.locks.is_held(run))
    }

    /// Reads the whole database, and fails if any of it is damaged.
    pub fn check(&self) -> Result<()> {
        self.with(|connection| {
            match connection.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0))? {
                verdict if verdict == "ok" => Ok(()),
                problem => Err(rows::damaged(crate::base::text::one_line(&problem, 120))),
            }
        })
    }

    /// An id for a new run: short enough to type, and with no letters that look like digits.
    pub fn new_id() -> String {
        let letters = (0..8).filter_map(|_| fastrand::choice(b"23456789abcdefghjkmnpqrstuvwxyz"));
        letters.map(|byte| char::from(*byte)).collect()
    }

    fn row(&self, run: &str) -> Result<rows::RunRow> {
        self.with(|connection| rows::find_run(connection, run))?.ok_or_else(|| Error::NoSuchRun(run.to_owned()))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut connection = self.0.connection.lock();
        work(&mut connection).map_err(|error| sqlite::explain(&self.path(), &error))
    }

    fn path(&self) -> PathBuf {
        match &self.0.place {
            Place::Folder(folder) => folder.join(database::FILE),
            Place::Memory(_) => PathBuf::from("the journal in memory"),
        }
    }

    /// The folder for what is kept beside the database.
    pub fn folder(&self) -> Result<PathBuf> {
        Ok(match &self.0.place {
            Place::Folder(folder) => folder.clone(),
            Place::Memory(folder) => match folder.get() {
                Some(made) => made.path().to_owned(),
                None => {
                    let made =
                        private_temporary_folder().map_err(|error| store_error(&std::env::temp_dir(), &error))?;
                    folder.get_or_init(|| made).path().to_owned()
                }
            },
        })
    }

    /// The folder for the files of a run and its forks. It may not exist yet.
    fn files_of(&self, family: &str) -> Result<PathBuf> {
        Ok(self.folder()?.join("files").join(family))
    }

    pub(crate) fn fuse(&self) -> &AtomicI64 {
        &self.0.fuse
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Journal").field(&self.path()).finish()
    }
}

/// Fails unless `id` can name a run.
pub fn check_id(id: &str) -> Result<()> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.:@".contains(letter);
    if id.is_empty() || id.len() > 128 || id.starts_with('-') || !id.chars().all(is_plain) {
        let rule = "use up to 128 letters, digits and -_.:@, and do not start with a dash";
        return Err(Error::usage(format!("{:?} cannot be a run's id; {rule}", crate::base::text::one_line(id, 140))));
    }
    Ok(())
}
