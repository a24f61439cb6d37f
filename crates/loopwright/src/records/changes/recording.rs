//! One record while it is being made.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::database::{Database, RecordRow};
use super::ledger::{Hand, Ledger};
use super::observer::CommandObserver;
use super::plan::Plan;
use super::reader::Reader;
use super::record::{Record, Risk};
use super::recorder::Recorder;
use super::restore::Restorer;
use super::version::{Nanos, Reason};
use super::{Fallible, git, scanned};
use crate::system::watch::Observer;

/// How often an open record says that its process is alive. After a crash, that tells its work from later work.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(250);

/// Why a command was stopped: it was about to do what needs the user's word.
#[derive(Debug, Clone)]
pub(crate) enum Objection {
    /// It would delete the history in this git folder.
    History(PathBuf),
    Loss(PathBuf, Reason),
    Store(String),
}

/// Clones are one recording. Its methods block.
#[derive(Clone)]
pub(crate) struct Recording(Arc<Shared>);

struct Shared {
    recorder: Arc<Recorder>,
    record: Arc<Record>,
    guards_history_before: Option<Nanos>,
    /// Set once the record is in the database.
    is_stored: OnceLock<()>,
    failure: OnceLock<String>,
    objection: OnceLock<Objection>,
    on_objection: OnceLock<CancellationToken>,
    /// The first scan, and the means to end its heartbeat.
    scan: Mutex<Option<(String, mpsc::Sender<()>)>>,
}

impl Recording {
    pub(super) fn new(recorder: Arc<Recorder>, record: Arc<Record>, guards_history_before: Option<Nanos>) -> Self {
        let (is_stored, failure, objection, on_objection, scan) = Default::default();
        Self(Arc::new(Shared {
            recorder,
            record,
            guards_history_before,
            is_stored,
            failure,
            objection,
            on_objection,
            scan,
        }))
    }

    /// What records a command that is watched.
    pub fn observer(&self) -> Box<dyn Observer> {
        Box::new(CommandObserver::new(self.clone(), self.0.record.clone(), self.0.guards_history_before))
    }

    /// Makes it a job's record, which stays open when its call ends.
    pub fn outlast_the_call(&self) {
        let Shared { recorder, record, .. } = &*self.0;
        record.become_a_job();
        recorder.jobs.lock().push(record.clone());
        // Its call may end before its first change, and must name it.
        let _ = self.write(false, |_, database| {
            database.execute("UPDATE records SET is_job = 1 WHERE id = ?", [record.row.id])
        });
    }

    /// Records by comparing the workspace now and at the end.
    pub fn scan_workspace(&self) -> Fallible<()> {
        let coverage = &self.0.record.coverage;
        let git = coverage.git_folders.iter().flat_map(|folder| git::STATE.map(|name| folder.join(name)));
        self.begin_scan(coverage.folders.iter().take(1).cloned().chain(git).collect(), true)
    }

    pub(super) fn scan(&self, folders: Vec<PathBuf>) -> Fallible<()> {
        self.begin_scan(folders, false)
    }

    fn begin_scan(&self, paths: Vec<PathBuf>, is_whole: bool) -> Fallible<()> {
        let Shared { recorder, record, .. } = &*self.0;
        let coverage = &record.coverage;
        let name = match recorder.scanner.take(paths, is_whole, &coverage.secrets, &|path| coverage.is_private(path))? {
            Ok(name) => name,
            Err(why) => {
                self.add_gap(why);
                return Ok(());
            }
        };
        self.write(true, |_, database| {
            database.execute("UPDATE records SET scan = ? WHERE id = ?", (&name, record.row.id))
        })?;
        let ((end, ended), recording) = (mpsc::channel(), Arc::downgrade(&self.0));
        std::thread::Builder::new().spawn(move || {
            while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                recording.upgrade().map(|shared| Self(shared).settle(true));
            }
        })?;
        *self.0.scan.lock() = Some((name, end));
        Ok(())
    }

    /// Opens changes at files that a tool will write, and at the folders that it will make for them.
    pub(super) fn expect(&self, files: &[PathBuf]) -> Fallible<()> {
        let with_new_folders = files
            .iter()
            .flat_map(|file| file.ancestors().take_while(move |path| path == file || path.symlink_metadata().is_err()));
        Ok(self.write(true, |ledger, database| {
            let hand = Hand { database, record: &self.0.record, syscall: None };
            with_new_folders.into_iter().try_for_each(|path| ledger.touch(hand, path, Risk::Overwritten).map(drop))
        })?)
    }

    pub(super) fn write<T>(
        &self,
        sync: bool,
        work: impl FnOnce(&mut Ledger, &Database) -> Fallible<T>,
    ) -> Result<T, String> {
        self.0.write(sync, work)
    }

    /// Settles the changes that are over. Tells whether others are left.
    pub(super) fn settle(&self, with_heartbeat: bool) -> bool {
        let record = &self.0.record;
        let (over, are_others_left) = self.0.recorder.state.lock().ledger.finished(record);
        if !over.is_empty() || (with_heartbeat && self.is_stored()) {
            let _ = self.write(false, |ledger, database| {
                database.mark_alive(record.row.id, ledger.now())?;
                over.iter().try_for_each(|path| ledger.finish(database, record, path))
            });
        }
        are_others_left
    }

    pub(super) fn before_writing(&self, path: &Path) {
        let state = &mut *self.0.recorder.state.lock();
        if let Some(Err(error)) = state.database.as_ref().map(|database| state.ledger.before_writing(database, path)) {
            self.0.record.add_gap(format!("the old content of {} could not be copied ({error})", path.display()));
        }
    }

    pub(super) fn has_made(&self, path: &Path) -> bool {
        self.0.recorder.state.lock().ledger.has_made(path)
    }

    pub(super) fn object(&self, objection: Objection) {
        let _ = self.0.objection.set(objection);
        self.0.on_objection.get().inspect(|stop| stop.cancel());
    }

    pub fn objection(&self) -> Option<&Objection> {
        self.0.objection.get()
    }

    /// Has `stop` fired at an objection. From then on the command can change nothing more.
    pub fn on_objection(&self, stop: CancellationToken) {
        let stop = self.0.on_objection.get_or_init(|| stop);
        self.objection().inspect(|_| stop.cancel());
    }

    /// Notes something that the record lacks.
    pub fn add_gap(&self, why: &str) {
        self.0.record.add_gap(why.to_owned());
    }

    pub(super) fn is_job(&self) -> bool {
        self.0.record.is_job()
    }

    pub(super) fn is_stored(&self) -> bool {
        self.0.is_stored.get().is_some()
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.0.failure.get().cloned()
    }

    /// Call it when nothing more can change. Gives the warnings.
    pub fn close(&self) -> Vec<String> {
        self.0.close();
        self.0.record.warnings()
    }

    /// Undoes the work of a command that was stopped, so that it can be run again from its start. Of a job, only a
    /// half-deleted git folder is put back. Gives a sentence on what could not be undone.
    pub fn take_back(&self) -> Option<String> {
        let Shared { recorder, record, .. } = &*self.0;
        self.close();
        self.is_stored().then_some(())?;
        let coverage = &record.coverage;
        let conflicts = recorder.with(&coverage.data, |ledger, database| {
            let mut changes = database.changes("record = ?", [record.row.id])?;
            let history = if let Some(Objection::History(folder)) = self.objection() { Some(folder) } else { None };
            changes.retain(|change| !self.is_job() || history.is_some_and(|folder| change.path.starts_with(folder)));
            let mut plan = Plan::new(&changes, &mut Reader::new(Some(database), &coverage.data), coverage);
            let own = Record::new(RecordRow { id: ledger.now(), ..record.row.clone() }, coverage.clone(), false);
            Restorer { database, record: &own, stop: &CancellationToken::new() }.apply(&mut plan)?;
            let summary = plan.summary();
            Ok(summary.conflicts.iter().map(|(path, _)| coverage.show(path)).chain(summary.gaps).collect::<Vec<_>>())
        });
        match conflicts {
            Ok(left) => {
                (!left.is_empty()).then(|| format!("all but this was undone: {}", left[..left.len().min(5)].join(", ")))
            }
            Err(error) => Some(format!("what it had done could not all be undone ({error}); rewind can finish that")),
        }
    }
}

impl Shared {
    fn write<T>(&self, sync: bool, work: impl FnOnce(&mut Ledger, &Database) -> Fallible<T>) -> Result<T, String> {
        let written = self.recorder.with(&self.record.coverage.data, |ledger, database| {
            let began = ledger.now();
            let written = database.write(sync, || {
                if self.is_stored.get().is_none() {
                    database.open_record(&self.record.row)?;
                }
                work(ledger, database)
            });
            written.inspect(|_| _ = self.is_stored.set(())).inspect_err(|_| ledger.forget(&self.record, began))
        });
        written
            .map_err(|error| self.failure.get_or_init(|| format!("the store could not be written ({error})")).clone())
    }

    fn close(&self) {
        let record = &self.record;
        if !record.close() {
            return;
        }
        let scanned = self
            .scan
            .lock()
            .take()
            .map(|(before, _)| scanned::since(&before, &self.recorder.scanner, &record.coverage));
        let scanned = scanned.transpose().unwrap_or_else(|error| {
            record.add_gap(format!("the second scan failed ({error})"));
            None
        });
        if self.is_stored.get().is_some() || !record.gaps().is_empty() {
            let _ = self.write(true, |ledger, database| {
                ledger.finish_all(database, record)?;
                if let Some((after, changes)) = scanned {
                    let stored = scanned::store(database, &record.row, &after, changes, ledger.now())?;
                    stored.iter().for_each(|change| record.note_change(change));
                }
                record
                    .gaps()
                    .iter()
                    .chain(self.failure.get())
                    .try_for_each(|gap| database.add_gap(record.row.id, gap))?;
                database.close_record(record.row.id)
            });
            self.recorder.state.lock().ledger.forget(record, 0);
        }
        self.failure.get().into_iter().for_each(|failure| record.add_gap(failure.clone()));
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
    }
}
