//! Where recording starts: one [`Recorder`] for a family of runs, and from it one [`CallRecorder`] for each call.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use loopwright_core::{Access, Millis, Snapshot};
use parking_lot::Mutex;

use super::coverage::Coverage;
use super::database::{Database, RecordRow};
use super::history::recover;
use super::ledger::Ledger;
use super::record::Record;
use super::recording::Recording;
use super::{Fallible, Nanos, folder_of};
use crate::records::snapshot::Scanner;

/// Less than this is not worth the search for it.
const MUCH_GARBAGE: u64 = 1 << 20;

pub(crate) struct Recorder {
    folder: PathBuf,
    family: String,
    pub(super) scanner: Scanner,
    pub(super) state: Mutex<State>,
    /// What a job loses is told with the next call's result.
    pub(super) jobs: Mutex<Vec<Arc<Record>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub ledger: Ledger,
    /// Made at the first change, so a run that changes nothing stores nothing.
    pub database: Option<Database>,
}

/// What a call may do that a rewind cannot make good.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Consent {
    /// It may destroy content that cannot be kept.
    pub to_lose_content: bool,
    /// Without consent to it, a git folder that is older than this must not be deleted.
    pub guards_history_before: Option<Millis>,
}

/// What a command is to its call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Command,
    /// The program or the user chose it, not the model, so it is never stopped.
    Trusted,
}

impl Recorder {
    /// Sub-agents and jobs share it, because they can all touch one file. `data` is the journal's folder.
    pub fn of(data: &Path, family: &str) -> Arc<Self> {
        static IN_USE: Mutex<BTreeMap<PathBuf, Weak<Recorder>>> = Mutex::new(BTreeMap::new());
        let (folder, mut in_use) = (folder_of(data, family), IN_USE.lock());
        in_use.retain(|_, recorder| recorder.strong_count() > 0);
        in_use.get(&folder).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (family, scanner) = (family.to_owned(), Scanner::new(data, family));
            let recorder = Arc::new(Self {
                folder: folder.clone(),
                family,
                scanner,
                state: Mutex::default(),
                jobs: Mutex::default(),
            });
            in_use.insert(folder, Arc::downgrade(&recorder));
            recorder
        })
    }

    /// The name for a new call's changes.
    pub fn new_name(&self) -> String {
        format!("{}/{:016x}", self.family, fastrand::u64(..))
    }

    pub fn call(self: &Arc<Self>, name: String, coverage: Coverage, consent: Consent) -> CallRecorder {
        let ledger = &mut self.state.lock().ledger;
        ledger.call_began = ledger.now();
        let (coverage, recordings) = (Arc::new(coverage), Mutex::default());
        CallRecorder { recorder: self.clone(), name, coverage, consent, recordings }
    }

    pub(super) fn with<T>(&self, data: &Path, work: impl FnOnce(&mut Ledger, &Database) -> Fallible<T>) -> Fallible<T> {
        let State { ledger, database } = &mut *self.state.lock();
        let database = match database {
            Some(database) => database,
            None => {
                let opened = Database::for_writing(&self.folder)?;
                // What a crash left open must be settled before this run changes the same files again.
                recover(&opened, data, &self.scanner)?;
                database.insert(opened)
            }
        };
        work(ledger, database)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let State { ledger: Ledger { garbage: MUCH_GARBAGE.., .. }, database: Some(database) } = self.state.get_mut()
        {
            // What is left over goes with the run.
            let _ = database.collect_garbage();
        }
    }
}

/// Records what one call changes. Its methods block.
pub(crate) struct CallRecorder {
    recorder: Arc<Recorder>,
    name: String,
    coverage: Arc<Coverage>,
    consent: Consent,
    recordings: Mutex<Vec<Recording>>,
}

impl CallRecorder {
    /// Saves what the call says that it will change. The gate has asked about any file that cannot be kept.
    pub fn prepare(&self, access: &Access) -> Fallible<()> {
        let (folders, files): (Vec<PathBuf>, _) = access.writes.iter().cloned().partition(|path| path.is_dir());
        if access.unlisted {
            self.command(Role::Trusted).scan_workspace()?;
        } else if !folders.is_empty() {
            self.command(Role::Trusted).scan(folders)?;
        }
        if files.is_empty() { Ok(()) } else { self.command(Role::Trusted).expect(&files) }
    }

    /// For a command that is about to start.
    pub fn command(&self, role: Role) -> Recording {
        let (id, private) = (self.recorder.state.lock().ledger.now(), self.coverage.private_in_sight());
        let row = RecordRow { id, call: self.name.clone(), private, ..RecordRow::default() };
        let record =
            Arc::new(Record::new(row, self.coverage.clone(), role == Role::Trusted || self.consent.to_lose_content));
        let history = self.consent.guards_history_before.filter(|_| role != Role::Trusted);
        let recording =
            Recording::new(self.recorder.clone(), record, history.map(|moment| moment as Nanos * 1_000_000));
        self.recordings.lock().push(recording.clone());
        recording
    }

    /// Closes all but the jobs' recordings. Gives what the call's result is to name, and the warnings.
    pub fn finish(&self) -> (Option<Snapshot>, Vec<String>) {
        let recordings = std::mem::take(&mut *self.recordings.lock());
        // A scan began first, and leaves out what the others have seen.
        let own = recordings.iter().rev().filter(|recording| !recording.is_job());
        let mut warnings: Vec<String> = own.flat_map(Recording::close).collect();
        self.recorder.jobs.lock().retain(|job| {
            let is_open = job.is_open();
            warnings.extend(job.new_warnings().iter().map(|warning| format!("A background job: {warning}")));
            is_open
        });
        let snapshot = match recordings.iter().find_map(Recording::failure) {
            Some(problem) => Some(Snapshot::Skipped(problem)),
            None => recordings.iter().any(Recording::is_stored).then(|| Snapshot::Recorded(self.name.clone())),
        };
        (snapshot, warnings)
    }
}
