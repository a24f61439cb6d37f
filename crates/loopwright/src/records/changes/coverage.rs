//! Which changes are recorded, and which contents must stay out of the store.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::content;
use super::version::Reason;
use crate::base::secrets::Secrets;
use crate::records::snapshot::{self, is_expendable};
use crate::system::bounds::names_settings;
use crate::system::git::{self, Status};

#[derive(Clone, Default)]
pub(crate) struct Coverage {
    /// The workspace first, then the other folders that commands may write in.
    pub folders: Vec<PathBuf>,
    /// Those of the workspace's repository.
    pub git_folders: Vec<PathBuf>,
    /// The journal's folder.
    pub data: PathBuf,
    /// Where keys and passwords are kept.
    pub private: Vec<PathBuf>,
    pub secrets: Secrets,
}

impl Coverage {
    pub fn is_private(&self, path: &Path) -> bool {
        // A file that is committed is no secret of this machine's.
        self.private.iter().any(|place| path.starts_with(place))
            || (names_settings(path)
                && git::status(path) != Status::Tracked
                && !self.git_folders.iter().any(|folder| git::has_content_of(folder, path)))
    }

    /// The private places that a change can be in.
    pub(super) fn private_in_sight(&self) -> Vec<PathBuf> {
        let is_in_sight =
            |place: &&PathBuf| self.folders.iter().any(|folder| place.starts_with(folder) || folder.starts_with(place));
        self.private.iter().filter(is_in_sight).cloned().collect()
    }

    pub fn show(&self, path: &Path) -> String {
        let within = self.folders.first().and_then(|workspace| path.strip_prefix(workspace).ok());
        within.unwrap_or(path).display().to_string()
    }

    /// The first thing at or under `path` that a scan of the workspace would not save, and why.
    pub fn gap_in_scan(&self, path: &Path) -> Option<(PathBuf, &'static str)> {
        if let Some(git) = self.git_folders.iter().find(|git| git.starts_with(path) || path.starts_with(git)) {
            return Some((git.clone(), snapshot::GIT_DATA));
        }
        let root = self.folders.first()?;
        // The rest is the sandbox's to protect, or the user has granted it.
        let path = if root.starts_with(path) { root } else { Some(path).filter(|path| path.starts_with(root))? };
        snapshot::first_skipped(root, path, &self.data, &|path| self.is_private(path))
    }

    /// Why the content of the file at `path` could not be kept, if it were written to.
    pub fn obstacle_at(&self, path: &Path) -> Option<Reason> {
        let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        self.obstacle_to_reading(path, size).or((!content::has_room(&self.data, size)).then_some(Reason::NoRoom))
    }

    pub(super) fn obstacle_to_reading(&self, path: &Path, size: u64) -> Option<Reason> {
        if size > 0 && self.is_private(path) {
            return Some(Reason::Private);
        }
        content::holds_a_key(path, size, &self.secrets)
            .map_or(Some(Reason::Unreadable), |holds| holds.then_some(Reason::Private))
    }
}

/// What one command has found out about folders. A cache stays one while `rm -r` takes its tag away.
#[derive(Default)]
pub(super) struct KnownFolders {
    pub expendable: HashMap<PathBuf, bool>,
}

impl KnownFolders {
    /// Whether a change at `path` is recorded. With `may_be_folder`, the path itself could be an expendable one.
    pub fn covers(&mut self, coverage: &Coverage, path: &Path, may_be_folder: bool) -> bool {
        let around = coverage.folders.iter().chain(&coverage.git_folders).filter(|folder| path.starts_with(folder));
        let Some(top) = around.max_by_key(|folder| folder.as_os_str().len()) else { return false };
        // A teammate's worktree lies in the data folder.
        if path.starts_with(&coverage.data)
            && top.strip_prefix(&coverage.data).ok().is_none_or(|rest| rest == Path::new(""))
        {
            return false;
        }
        let folders = path
            .ancestors()
            .skip(usize::from(!may_be_folder))
            .take_while(|folder| folder.as_os_str().len() > top.as_os_str().len());
        let folders: Vec<&Path> = folders.collect();
        // Git can have a branch of any name.
        let mut outside_git =
            folders.into_iter().rev().take_while(|folder| !top.ends_with(".git") && !folder.ends_with(".git"));
        !outside_git.any(|folder| match self.expendable.get(folder) {
            Some(known) => *known,
            None if folder == path => is_expendable(folder),
            None => *self.expendable.entry(folder.to_owned()).or_insert(is_expendable(folder)),
        })
    }
}
