//! The part of a plan that is about folders.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::plan::Plan;
use super::version::{Nanos, Version, nanos};
use crate::base::os::{self, RealPath};
use crate::records::snapshot::is_expendable;

/// How far a file's times can be behind the clock.
const CLOCK_LAG: Nanos = 20_000_000;

impl Plan {
    /// A folder goes only if it will be empty, and a file comes only into a folder that will be there.
    pub(super) fn check_folders(&mut self, folders: &mut PlainFolders) {
        let paths: Vec<PathBuf> = self.steps.keys().cloned().collect();
        let mut filled = HashSet::new();
        self.caches.clear();
        for path in paths.iter().rev() {
            let Some(step) = self.steps.get(path) else { continue };
            let stays = |entry: &PathBuf| self.steps.get(entry).is_none_or(|step| step.wanted != Version::Absent);
            if step.now.is_folder() && !step.wanted.is_folder() {
                let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
                let (caches, left): (Vec<_>, _) =
                    entries.filter(stays).partition(|entry| self.is_new_cache(entry, step.since));
                if let Some(left) = left.into_iter().min().or(filled.get(path.as_path()).map(|_| PathBuf::new())) {
                    let name = left.file_name().map_or("files".into(), |name| name.to_string_lossy());
                    self.give_up(path, &format!("it still holds {name}"));
                    self.crowded.insert(path.clone());
                    continue;
                }
                self.caches.extend(caches);
            }
            filled.extend(path.parent().filter(|_| step.wanted != Version::Absent));
        }
        for path in &paths {
            let planned = path.parent().and_then(|folder| self.steps.get(folder));
            let has_folder = planned.map_or_else(|| folders.holds(path), |folder| folder.wanted.is_folder());
            if !has_folder && self.steps.get(path).is_some_and(|step| step.wanted != Version::Absent) {
                let is_link = path.parent().is_some_and(Path::exists);
                self.give_up(path, if is_link { "its folder is now a link or a file" } else { "its folder is gone" });
            }
        }
    }

    /// An older one was moved there with its folder, and is the user's.
    fn is_new_cache(&self, path: &Path, since: Nanos) -> bool {
        let created =
            path.symlink_metadata().ok().filter(|found| found.is_dir()).and_then(|found| os::created(path, &found));
        created.is_some_and(|created| nanos(created) + CLOCK_LAG >= since)
            && is_expendable(path)
            && !self.steps.keys().chain(self.conflicts.keys()).any(|recorded| recorded.starts_with(path))
    }
}

/// Which folders are there, with no link on the way to them.
#[derive(Default)]
pub(super) struct PlainFolders(HashMap<PathBuf, bool>);

impl PlainFolders {
    pub fn holds(&mut self, path: &Path) -> bool {
        let folder = path.parent().unwrap_or(path);
        let is_plain = || folder.real_path().is_ok_and(|real| real == folder) && folder.is_dir();
        self.0.get(folder).copied().unwrap_or_else(|| *self.0.entry(folder.to_owned()).or_insert(is_plain()))
    }
}
