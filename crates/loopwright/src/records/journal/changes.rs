//! What a run and its sub-agents did to the files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use loopwright_core::{Event, Record, Snapshot};

use super::store::EventId;
use super::{Chain, Journal, RunTree};
use crate::base::blocking::wait;
use crate::base::error::{Error, Result};
use crate::records::calls::{CallRecord, Calls};
use crate::records::changes::{self, Changes, Fallible, FileChange, History, Nanos, Review, Touch};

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

    /// All that the runs of a tree changed, to [`review`](Self::review) by file and step.
    pub fn changes(&self, tree: &RunTree) -> Result<Changes> {
        let chains: Vec<&Chain> = tree.agents().iter().map(|agent| &agent.events).collect();
        let replies = chains.iter().take(1).copied().flatten();
        let replies = replies.filter(|(_, record)| matches!(record.event, Event::ModelReplied { .. }));
        let (replies, mut touches): (Vec<EventId>, _) = (replies.map(|(id, _)| *id).collect(), Vec::new());
        let note = |agent, event: EventId, call: &CallRecord, changes_so_far| {
            if changes_so_far > touches.len() {
                let main_step = replies.partition_point(|reply| *reply <= event) as u64;
                let touch = Touch { agent, step: call.step, main_step, call: call.call().clone() };
                touches.resize(changes_so_far, Arc::new(touch));
            }
        };
        let mut history = self.in_changes(History::open(&self.folder()?, tree.family()))?;
        self.in_changes(history.at_once(|history| add_calls(history, &chains, 0, note)).flatten())?;
        Ok(Changes::new(history, touches))
    }

    /// Lets `read` look at the files and texts of `changes`.
    pub fn review<T>(&self, changes: &Changes, read: impl FnOnce(&mut Review<'_>) -> T) -> Result<T> {
        self.in_changes(changes.review(read))
    }

    pub(super) fn add_changes(&self, history: &mut History, chain: &Chain, kept: usize) -> Result<()> {
        let first = chain.get(kept).map_or(EventId::MAX, |(id, _)| *id);
        let others = wait(self.descendants(chain.iter().map(|(_, record)| record).collect()))?;
        let chains: Vec<&Chain> = [chain].into_iter().chain(&others).collect();
        let earlier_calls = self.in_changes(add_calls(history, &chains, first, |_, _, _, _| {}))?;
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

/// Adds the changes of the calls from the event `first` on, and gives the names of the earlier ones' records. After each
/// call's, `note` gets the place of its run, its event, the call, and how many changes the history has by then.
fn add_calls<'a>(
    history: &mut History,
    runs: &[&'a Chain],
    first: EventId,
    mut note: impl FnMut(usize, EventId, &CallRecord, usize),
) -> Fallible<HashSet<&'a str>> {
    // A teammate's own worktree is not the run's workspace.
    let workspace = |run: &'a Chain| match run.first() {
        Some((_, Record { event: Event::RunStarted { workspace, .. }, .. })) => Some(workspace),
        _ => None,
    };
    let (mut earlier_calls, mut recorded) = (HashSet::new(), HashSet::new());
    for (place, run) in runs.iter().copied().enumerate().filter(|(_, run)| workspace(run) == workspace(runs[0])) {
        let mut calls = Calls::default();
        for (id, record) in run {
            let Some(call) = calls.apply(record) else { continue };
            match &record.event {
                Event::CallStarted { snapshot: Some(Snapshot::Recorded(name)), .. } if *id < first => {
                    earlier_calls.insert(name.as_str());
                }
                Event::CallStarted { snapshot: Some(Snapshot::Recorded(name)), .. } => {
                    recorded.extend(history.add_call(name)?.then_some(name));
                }
                Event::CallFinished { snapshot: Some(Snapshot::Recorded(name)), .. } if *id >= first => {
                    let is_missing = !recorded.contains(name) && !earlier_calls.contains(name.as_str());
                    history.gaps.extend(is_missing.then(|| gap("their record is not in this store")));
                }
                Event::CallFinished { .. } if *id >= first => add_other(history, call, Some(record))?,
                _ => {}
            }
            note(place, *id, call, history.len());
        }
        let is_a_start =
            |(id, record): &&(EventId, Record)| *id >= first && matches!(record.event, Event::CallStarted { .. });
        let Some((id, _)) = run.iter().rfind(is_a_start) else { continue };
        for call in calls.latest().iter().filter(|call| call.result.is_none()) {
            add_other(history, call, None)?;
            note(place, *id, call, history.len());
        }
    }
    Ok(earlier_calls)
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
