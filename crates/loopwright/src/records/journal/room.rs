//! The files beside the database: measuring them, and freeing their room.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use loopwright_core::Snapshot;

use super::rewind::prefix_of_rewinds;
use super::store::{Filter, StoredRun};
use super::{Journal, RunInfo, sqlite};
use crate::base::blocking::wait;
use crate::base::error::Result;
use crate::base::os::FileFacts;
use crate::base::storage::{remove_all, store_error};
use crate::records::changes::{self, History};
use crate::records::snapshot;

/// The folders of the journal's that hold one folder for each family of runs, and what is in them.
const FAMILY_FOLDERS: [(&str, &str); 3] =
    [(changes::FOLDER, "old contents"), ("files", "big results"), ("tmp", "temporary files and caches")];

const WORKTREES: &str = "worktrees";

impl Journal {
    /// Removes the worktrees of `children` and, if the family `is_gone`, all of its files.
    pub(super) fn remove_files(&self, family: &str, children: &[RunInfo], is_gone: bool) -> Result<()> {
        let data = self.folder()?;
        children.iter().for_each(|child| remove_worktree(&data, &child.workspace));
        if is_gone {
            remove_folders(&data, family)?;
            // A scan's database that other runs share needs room to shrink, so it is tried again later.
            let _ = snapshot::reclaim(&data, family, &[]);
        }
        Ok(())
    }

    pub(super) fn free_changes(
        &self,
        row: &StoredRun,
        staying: &[String],
        [dropped, shared]: [Vec<Snapshot>; 2],
    ) -> Result<()> {
        let (data, mut scans) = (self.folder()?, Vec::new());
        if !staying.is_empty() {
            let is_free = |snapshot: &&Snapshot| !shared.contains(snapshot);
            let calls = dropped.iter().filter(is_free).filter_map(|snapshot| match snapshot {
                Snapshot::Recorded(name) => Some(name.as_str()),
                _ => None,
            });
            let history = self.in_changes(History::open(&data, &row.family))?;
            scans = self.in_changes(history.forget(calls, &prefix_of_rewinds(row)))?;
        }
        scans.extend(
            shared
                .into_iter()
                .filter_map(|snapshot| if let Snapshot::Taken(name) = snapshot { Some(name) } else { None }),
        );
        // A fork that is running may have made a scan that nothing names yet.
        if staying.iter().any(|fork| self.is_live(fork).unwrap_or(true)) {
            Ok(())
        } else {
            snapshot::reclaim(&data, &row.family, &scans)
        }
    }

    /// Removes the files that no run holds, as a crash or an earlier version leaves them.
    pub fn remove_leftovers(&self) -> Result<()> {
        let data = self.folder()?;
        let mut names: HashSet<String> = snapshot::bytes_by_family(&data).into_keys().collect();
        let entries = FAMILY_FOLDERS.iter().flat_map(|(folder, _)| fs::read_dir(data.join(folder))).flatten().flatten();
        names.extend(entries.filter_map(|entry| entry.file_name().into_string().ok()));
        // Asked after the folders are listed, because a run is stored before it has any.
        let families: HashSet<String> = self.families()?.into_keys().collect();
        for family in names.difference(&families) {
            remove_folders(&data, family)?;
            snapshot::reclaim(&data, family, &[])?;
        }
        sqlite::remove_unheld_locks(&data);
        Ok(())
    }

    /// Each family's runs that are no sub-agents.
    fn families(&self) -> Result<HashMap<String, Vec<String>>> {
        let mut families = HashMap::<_, Vec<_>>::new();
        for run in wait(self.store().runs(Filter::Search(String::new(), 0..usize::MAX)))? {
            families.entry(run.family).or_default().push(run.info.id);
        }
        Ok(families)
    }

    /// The bytes that each of the [`runs`](Self::runs) takes with its sub-agents. Forks share theirs evenly.
    pub fn run_sizes(&self) -> Result<HashMap<String, u64>> {
        let (data, mut sizes) = (self.folder()?, HashMap::new());
        let scans = snapshot::bytes_by_family(&data);
        for (family, runs) in self.families()? {
            let all = Vec::from_iter(wait(self.list(Filter::Family(family.clone())))?.into_iter().map(|run| run.id));
            let events: usize = wait(self.events_of(&all))?.values().map(|event| event.bytes).sum();
            let files: u64 = FAMILY_FOLDERS.iter().map(|(folder, _)| bytes_in(&data.join(folder).join(&family))).sum();
            let share = (files + scans.get(&family).unwrap_or(&0) + events as u64) / runs.len() as u64;
            sizes.extend(runs.into_iter().map(|run| (run, share)));
        }
        Ok(sizes)
    }

    /// What is stored, and the bytes that each kind takes on the disk.
    pub fn sizes(&self) -> Result<Vec<(&'static str, u64)>> {
        let data = self.folder()?;
        let others = [(snapshot::FOLDER, "scans"), (WORKTREES, "teammates' worktrees")];
        let parts = [(sqlite::FILE, "events")].into_iter().chain(FAMILY_FOLDERS).chain(others);
        Ok(parts.map(|(name, kind)| (kind, bytes_in(&data.join(name)))).collect())
    }
}

fn remove_folders(data: &Path, family: &str) -> Result<()> {
    let folders = FAMILY_FOLDERS.map(|(folder, _)| data.join(folder).join(family));
    folders.iter().try_for_each(|folder| remove_all(folder).map_err(|error| store_error(folder, &error)))
}

/// Removes the worktree of ours that holds `workspace`, if any. Its branch stays in the user's repository. Git leaves
/// one with work that is not committed.
fn remove_worktree(data: &Path, workspace: &Path) {
    if let Some(folder) = workspace.ancestors().find(|folder| folder.parent() == Some(&data.join(WORKTREES))) {
        let _ = crate::system::git::command(folder).args(["worktree", "remove"]).arg(folder).output();
    }
}

fn bytes_in(path: &Path) -> u64 {
    walkdir::WalkDir::new(path).into_iter().filter_map(|entry| Some(entry.ok()?.metadata().ok()?.bytes_on_disk())).sum()
}
