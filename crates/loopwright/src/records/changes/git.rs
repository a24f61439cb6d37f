//! Git's own files. They are recorded like any others, but only make sense together, so they go back all or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::plan::Plan;
use super::version::{Nanos, Version, nanos};
use crate::base::os::{self, path_of};
use crate::records::snapshot::{Hash, hash};

/// What a scan saves of a git folder. Objects are left out, because a rewind never takes any away.
pub(super) const STATE: [&str; 10] = [
    "HEAD",
    "index",
    "packed-refs",
    "refs",
    "logs",
    "MERGE_HEAD",
    "MERGE_MSG",
    "rebase-merge",
    "rebase-apply",
    "worktrees",
];
/// Leaving one of these as it is does not make the others wrong.
const INDEPENDENT: [&str; 8] =
    ["COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "config", "gc.log", "hooks", "info"];

/// The git folder that `path` is or lies in.
pub(super) fn folder_of(path: &Path) -> Option<&Path> {
    let is_bare = |folder: &Path| {
        let is_inside = |part: &&str| path.starts_with(folder.join(part));
        folder.extension().is_some_and(|end| end == "git")
            && STATE.iter().chain(&["objects"]).any(is_inside)
            && folder.join("HEAD").exists()
    };
    path.ancestors().find(|folder| folder.ends_with(".git") || is_bare(folder))
}

/// The git folder, made before `moment`, that would be left with no history if `path` went. Git never removes these.
pub(super) fn history_lost_with(path: &Path, moment: Nanos) -> Option<&Path> {
    let is_vital = ["HEAD", "objects", "refs"].iter().any(|part| path.ends_with(part));
    let folder = if is_vital { path.parent()? } else { path };
    let metadata = folder.ends_with(".git").then(|| folder.symlink_metadata().ok())??;
    (metadata.is_dir() && os::created(folder, &metadata).is_none_or(|created| nanos(created) <= moment))
        .then_some(folder)
}

pub(super) fn settings_locked_by(lock: &Path) -> Option<PathBuf> {
    (lock.ends_with("config.lock") && folder_of(lock).is_some()).then(|| lock.with_extension(""))
}

pub(super) fn is_index(path: &Path) -> bool {
    path.ends_with("index") && folder_of(path).is_some()
}

/// A hash of what an index has staged. `git status` rewrites the rest, which is no change that matters.
/// `None` if it is not in a form of gitformat-index(5) with SHA-1.
pub(super) fn staged_in(index: &[u8]) -> Option<Hash> {
    let (header, mut rest) = index.strip_prefix(b"DIRC")?.split_first_chunk::<8>()?;
    let (version, count) = (header[3], u32::from_be_bytes(*header.last_chunk()?));
    let mut staged = Vec::new();
    for _ in 0..count {
        let is_extended = rest.get(60)? & 0x40 != 0;
        let start = 62 + 2 * usize::from(is_extended);
        // From version 4 on, a number says how much of the name before is left out.
        let number = if version >= 4 { rest.get(start..)?.iter().position(|byte| byte & 0x80 == 0)? + 1 } else { 0 };
        let end = start + number + rest.get(start + number..)?.iter().position(|byte| *byte == 0)?;
        let length = usize::from(u16::from_be_bytes([rest[60], rest[61]]) & 0xfff);
        (version >= 4 || length == (end - start).min(0xfff)).then_some(())?;
        staged.extend([&rest[24..28], &rest[40..=end]].concat());
        rest = rest.get(if version >= 4 { end + 1 } else { (end + 8) & !7 }..)?;
    }
    Some(hash(&staged))
}

impl Plan {
    /// Leaves out the steps in git folders that must not be taken, and says what stays.
    pub(super) fn keep_git_whole(&mut self) {
        let mut folders: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
        for path in self.steps.keys().chain(self.conflicts.keys()) {
            folder_of(path)
                .into_iter()
                .for_each(|folder| _ = folders.entry(folder.to_owned()).or_default().insert(path.clone()));
        }
        for (folder, paths) in folders {
            // A file named `.git` only points to the real folder.
            if !folder.is_file() {
                self.keep_whole(&folder, paths);
            }
        }
    }

    fn keep_whole(&mut self, folder: &Path, mut paths: BTreeSet<PathBuf>) {
        let within = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
        let is_removed =
            |plan: &Self, path: &Path| plan.steps.get(path).is_some_and(|step| step.wanted == Version::Absent);
        let is_new = is_removed(self, folder) || self.crowded.contains(folder);
        let is_there = folder.join("HEAD").exists();
        let mut has_talked_to_a_remote = false;
        paths.retain(|path| {
            let (name, is_missing) =
                (within(path), self.steps.get(path).is_some_and(|step| step.now == Version::Absent));
            let is_remote = name.starts_with("refs/remotes") || name.starts_with("logs/refs/remotes");
            // Later commits, the user's too, can use any object, and one too many does no harm.
            let is_object = name.iter().take_while(|part| *part != "refs").any(|part| part == "objects");
            let is_minor = self.crowded.contains(path)
                || (self.conflicts.contains_key(path) && INDEPENDENT.iter().any(|part| name.starts_with(part)));
            let stays = !is_new && (is_minor || (is_object && !is_missing) || (is_remote && is_there));
            if stays {
                has_talked_to_a_remote |= is_remote;
                self.leave(path);
            }
            !stays
        });

        let shown = folder.display();
        if has_talked_to_a_remote {
            self.gaps.push(format!("what the run pushed stays pushed, and {shown} keeps what it knows of its remotes"));
        }
        let head = std::fs::read(folder.join("HEAD")).unwrap_or_default();
        let branch = head.strip_prefix(b"ref: ").map(|name| folder.join(path_of(name.trim_ascii())));
        let loses_its_branch = branch.is_some_and(|branch| is_removed(self, &branch))
            && !["HEAD", "logs/HEAD", "packed-refs"].iter().any(|name| paths.contains(&folder.join(name)));
        let conflict = paths
            .iter()
            .rev()
            .find_map(|path| Some(format!("{}: {}", within(path).display(), self.conflicts.get(path)?)));
        let Some(why) = conflict.or(loses_its_branch.then(|| "a branch that it made is checked out".to_owned())) else {
            return;
        };

        let changed = paths.iter().filter_map(|path| match within(path).to_str()? {
            "HEAD" => Some("the choice of branch".to_owned()),
            "index" => Some("what is staged".to_owned()),
            "refs/stash" => Some("the stash".to_owned()),
            name => Some(name.strip_prefix("refs/")?.replacen("heads/", "branch ", 1).replacen("tags/", "tag ", 1))
                .filter(|name| name.contains(' ')),
        });
        let changed: Vec<String> = changed.collect();
        let changed = if changed.is_empty() { "its files".to_owned() } else { changed.join(", ") };
        self.gaps.push(format!(
            "git stays as it is in {shown} ({why}), with the run's commits and its changes to {changed}"
        ));
        paths.iter().for_each(|path| self.leave(path));
    }
}
