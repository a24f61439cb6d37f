//! What a run and its sub-agents did to the files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use loopwright_core::{Event, Record, Snapshot};

use super::store::EventId;
use super::{Chain, Journal};
use crate::base::blocking::wait;
use crate::base::error::{Error, Result};
use crate::records::calls::{CallRecord, Calls};
use crate::records::changes::{self, Fallible, FileChange, History, Nanos};

/// How long a command ran by default in the first format, which does not say when a crash came.
const OLD_TIME_LIMIT: Nanos = 120_000_000_000;

/// The end of its millisecond.
pub(super) fn nanos_of(record: &Record) -> Nanos {
    record.at.cast_signed().saturating_add(1).saturating_mul(1_000_000)
}

impl Journal {
    /// What one call changed, given the snapshots of its start and its result.
    pub fn file_changes(&self, before: &Snapshot, after: &Snapshot) -> Result<Vec<FileChange>> {
        let family = if let Snapshot::Recorded(name) = before { changes::family_in(name) } else { None };
        let mut history = self.in_changes(History::open(&self.folder()?, family.unwrap_or_default()))?;
        self.in_changes(match (before, after) {
            (Snapshot::Recorded(name), _) => history.add_call(name).map(drop),
            (Snapshot::Taken(before), Snapshot::Taken(after)) => history.add_scans(before, after, 0, false),
            _ => Ok(()),
        })?;
        Ok(history.file_changes())
    }

    /// The files that the latest task of a run has changed, its sub-agents included.
    pub fn changed_files(&self, run: &str) -> Result<Vec<PathBuf>> {
        self.changed_files_among(run, &self.numbered(run)?)
    }

    /// The same, from the run's events as [`numbered`](Self::numbered) has given them.
    pub fn changed_files_among(&self, run: &str, chain: &Chain) -> Result<Vec<PathBuf>> {
        let task = chain.iter().rposition(|(_, record)| matches!(record.event, Event::TaskStarted { .. }));
        Ok(self.history(run, chain, task.unwrap_or(chain.len()))?.files())
    }

    /// All that a run and its sub-agents changed, as a patch for `git apply`, and a line on each thing that it lacks.
    pub fn patch(&self, run: &str) -> Result<(Vec<u8>, Vec<String>)> {
        let history = self.history(run, &self.numbered(run)?, 0)?;
        Ok((history.patch(&self.run(run)?.workspace), history.doubts()))
    }

    /// Copies every content that is kept of the files that a run, its forks or its rewinds changed, to
    /// `folder/NUMBER/PATH`. A file's oldest has the lowest number. Gives the copies.
    pub fn export_files(&self, run: &str, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut history = self.history(run, &self.numbered(run)?, 0)?;
        self.in_changes(history.add_all())?;
        let exported = history.export(&self.run(run)?.workspace, folder);
        exported.map_err(|error| Error::Store {
            path: folder.to_owned(),
            problem: format!("{error}; choose another folder"),
        })
    }

    /// What the calls after the first `kept` events did to the files.
    pub(super) fn history(&self, run: &str, chain: &Chain, kept: usize) -> Result<History> {
        let mut history = self.in_changes(History::open(&self.folder()?, &wait(self.row(run))?.family))?;
        self.add_changes(&mut history, chain, kept).map(|()| history)
    }

    pub(super) fn add_changes(&self, history: &mut History, chain: &Chain, kept: usize) -> Result<()> {
        let first = chain.get(kept).map_or(EventId::MAX, |(id, _)| *id);
        let others = wait(self.descendants(chain.iter().map(|(_, record)| record).collect()))?;
        // A teammate's own worktree is not the run's workspace.
        let workspace = |run: &Chain| match run.first() {
            Some((_, Record { event: Event::RunStarted { workspace, .. }, .. })) => Some(workspace.clone()),
            _ => None,
        };
        let (mut earlier_calls, mut recorded) = (HashSet::new(), HashSet::new());
        for run in [chain].into_iter().chain(others.iter().filter(|other| workspace(other) == workspace(chain))) {
            let mut calls = Calls::default();
            for (id, record) in run {
                let call = calls.apply(record);
                match (&record.event, call) {
                    (Event::CallStarted { snapshot: Some(Snapshot::Recorded(name)), .. }, _) if *id < first => {
                        earlier_calls.insert(name.as_str());
                    }
                    (Event::CallStarted { snapshot: Some(Snapshot::Recorded(name)), .. }, _) => {
                        recorded.extend(self.in_changes(history.add_call(name))?.then_some(name));
                    }
                    (Event::CallFinished { snapshot: Some(Snapshot::Recorded(name)), .. }, _) if *id >= first => {
                        let is_missing = !recorded.contains(name) && !earlier_calls.contains(name.as_str());
                        history.gaps.extend(is_missing.then(|| gap("their record is not in this store")));
                    }
                    (Event::CallFinished { .. }, Some(call)) if *id >= first => {
                        self.in_changes(add_other(history, call, Some(record)))?
                    }
                    _ => {}
                }
            }
            let has_started =
                |(id, record): &(EventId, Record)| *id >= first && matches!(record.event, Event::CallStarted { .. });
            for call in calls.latest().iter().filter(|call| call.result.is_none() && run.iter().any(has_started)) {
                self.in_changes(add_other(history, call, None))?;
            }
        }
        let moment = kept.checked_sub(1).filter(|_| kept < chain.len()).map(|last| nanos_of(&chain[last].1));
        self.in_changes(moment.map_or(Ok(()), |moment| history.add_jobs(&earlier_calls, moment)))
    }

    pub(super) fn in_changes<T>(&self, result: Fallible<T>) -> Result<T> {
        result.map_err(|error| Error::Store {
            path: self.folder().unwrap_or_default().join(changes::FOLDER),
            problem: format!("cannot use the record of changes ({error}); check the free space and permissions there"),
        })
    }
}

fn gap(why: &str) -> String {
    format!("some changes to files were not recorded: {why}")
}

/// Adds a call that names no record: it has none, or is in the first format.
fn add_other(history: &mut History, call: &CallRecord, end: Option<&Record>) -> Fallible<()> {
    let Some(started) = call.started.map(|at| at.cast_signed().saturating_mul(1_000_000)) else { return Ok(()) };
    match (&call.before, &call.after) {
        (Some(Snapshot::Skipped(why)), _) | (_, Some(Snapshot::Skipped(why))) => _ = history.gaps.insert(gap(why)),
        (None, _) if call.access.changes_things() => _ = history.gaps.insert(gap("the agent took no snapshots")),
        (Some(Snapshot::Taken(before)), after) => {
            if call.access.runs.as_ref().is_some_and(|command| command.contains("git ")) {
                history.gaps.insert(
                    "the version that stored this run did not record git, so its commits and branches stay".to_owned(),
                );
            }
            let end = end.map_or(Nanos::MAX, nanos_of);
            match after {
                // A file tool's scans hold only the files that it names.
                Some(Snapshot::Taken(after)) => history.add_scans(before, after, end, !call.access.unlisted)?,
                _ => history.add_since_scan(before, end.min(started.saturating_add(OLD_TIME_LIMIT)))?,
            }
        }
        _ => {}
    }
    Ok(())
}
