//! What one command may do with each path. All that is not named can be read and not written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use loopwright_core::Access;

use super::git;
use crate::system::bounds::{Bounds, PROJECT_SETTINGS};

/// Where two meet at one path, the later one here wins.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Writes go to the folder `upper`, and the real one stays as it is.
    Overlaid {
        upper: PathBuf,
        work: PathBuf,
    },
    /// It also cannot be renamed or removed.
    Writable,
    ReadOnly,
    Hidden,
}

#[derive(Debug, Default)]
pub(super) struct Layout(BTreeMap<PathBuf, Kind>);

impl Layout {
    /// `found` is what a survey found, and `outer_git` the git data of a repository that reaches past the workspace.
    pub fn new(bounds: &Bounds, access: &Access, found: &[PathBuf], outer_git: &[PathBuf]) -> Self {
        let (mut layout, root) = (Self::default(), bounds.workspace.root());
        let open = if access.changes_things() { Kind::Writable } else { Kind::ReadOnly };
        for folder in bounds.open_folders().chain(outer_git.iter().chain(&access.writes).map(PathBuf::as_path)) {
            layout.add(folder, open.clone());
        }

        if access.changes_things() {
            let git_entries = found.iter().filter(|path| path.ends_with(".git")).chain(outer_git);
            let mut guarded: Vec<PathBuf> = git_entries
                .flat_map(|entry| git::guarded_paths(entry))
                .filter(|path| path.symlink_metadata().is_ok())
                .collect();
            guarded.extend(bounds.guarded.iter().cloned().chain(PROJECT_SETTINGS.map(|name| root.join(name))));
            // The user has approved these very paths for this command.
            guarded.retain(|path| {
                !access.writes.iter().any(|approved| bounds.is_guarded(approved) && path.starts_with(approved))
            });
            guarded.extend(
                found
                    .iter()
                    .chain(bounds.unwritable.iter().map(|pattern| &pattern.start))
                    .filter(|path| bounds.rule_against(path, true).is_some())
                    .cloned(),
            );
            guarded.iter().for_each(|path| layout.guard(path));
        }

        let around: Vec<PathBuf> = root
            .ancestors()
            .skip(1)
            .map(Path::to_owned)
            .chain(std::env::home_dir())
            .map(|folder| folder.join(".env"))
            .collect();
        let named = bounds.unreadable.iter().map(|pattern| &pattern.start);
        for path in bounds
            .private
            .iter()
            .chain(found)
            .chain(&around)
            .chain(named)
            .filter(|path| path.symlink_metadata().is_ok())
        {
            if bounds.is_private(path) || bounds.rule_against(path, false).is_some() {
                layout.add(path, Kind::Hidden);
                path.canonicalize().into_iter().for_each(|target| layout.add(&target, Kind::Hidden));
            }
        }
        layout
    }

    /// Does nothing if the path does not exist.
    pub fn add(&mut self, path: &Path, kind: Kind) {
        if path.symlink_metadata().is_ok() {
            let present = self.0.entry(path.to_owned()).or_insert(kind.clone());
            *present = kind.max(present.clone());
        }
    }

    /// Makes a path read-only, and so that it cannot be swapped for another by renaming a `.git` above it.
    fn guard(&mut self, path: &Path) {
        for path in [Ok(path.to_owned()), path.canonicalize()].into_iter().flatten() {
            if self.around(&path) == Some(&Kind::Writable) {
                path.ancestors()
                    .skip(1)
                    .filter(|folder| folder.ends_with(".git"))
                    .for_each(|git| self.add(git, Kind::Writable));
                self.add(&path, Kind::ReadOnly);
            }
        }
    }

    /// The kind of the nearest named folder above `path`.
    fn around(&self, path: &Path) -> Option<&Kind> {
        path.ancestors().skip(1).find_map(|folder| self.0.get(folder))
    }

    pub fn hidden(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, kind)| **kind == Kind::Hidden).map(|(path, _)| path.as_path())
    }

    /// Each folder before what is in it, and without what would change nothing.
    pub fn sorted(&self) -> Vec<(&Path, &Kind)> {
        let matters = |(path, kind): &(&PathBuf, &Kind)| match kind {
            Kind::Hidden | Kind::ReadOnly => self.around(path) != Some(kind),
            _ => true,
        };
        self.0.iter().filter(matters).map(|(path, kind)| (path.as_path(), kind)).collect()
    }
}
