//! What one command may do with each path. All that is not named can be read and not written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use loopwright_core::Access;

use crate::system::bounds::Bounds;

/// Where two meet at one path, the later one here wins.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Neither read nor written.
    Closed,
    Readable,
    /// The machine's own folder of temporary files, in which a run has only what it makes.
    Temporary,
    /// Writes go to this other folder, and the real one stays as it is.
    Redirected(PathBuf),
    /// The rest of the workspace's repository, which only git may change.
    ForGit,
    Writable,
    /// Writable, but it cannot be swapped for another folder.
    Pinned,
    /// Read-only, within what is writable.
    Guarded,
    /// Commands read this other file in its place.
    Masked(PathBuf),
    /// As `Closed`, and no grant of the folder around it opens it.
    Private,
}

impl Kind {
    pub fn is_writable(&self) -> bool {
        matches!(self, Self::Temporary | Self::Redirected(_) | Self::ForGit | Self::Writable | Self::Pinned)
    }

    pub fn is_hidden(&self) -> bool {
        matches!(self, Self::Closed | Self::Private)
    }
}

/// Where git may write in the workspace's repository, beside the open folders.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum GitWrites {
    Nowhere,
    InItsFolder,
    Everywhere,
}

#[derive(Debug, Default)]
pub(super) struct Layout(BTreeMap<PathBuf, Kind>);

impl Layout {
    /// The folders that the command works in. Its scratch folders, guards and masks are added later.
    pub fn new(bounds: &Bounds, access: &Access, git: GitWrites) -> Self {
        let mut layout = Self::default();
        let is_approved = |folder: &PathBuf| access.writes.iter().any(|approved| folder.starts_with(approved));
        layout.0.extend(
            bounds
                .closed_folders()
                .iter()
                .filter(|folder| !is_approved(folder))
                .map(|folder| (folder.clone(), Kind::Closed)),
        );
        bounds.readable_places().for_each(|place| layout.add(place, Kind::Readable));

        let open = if access.changes_things() { Kind::Writable } else { Kind::Readable };
        for folder in bounds.open_folders().chain(access.writes.iter().map(PathBuf::as_path)) {
            layout.add(folder, open.clone());
        }
        if let Some(repository) = &bounds.repository {
            let holds_home = bounds.home.as_ref().is_some_and(|home| home.path().starts_with(&repository.top));
            if git == GitWrites::Everywhere && !holds_home {
                layout.add(&repository.top, Kind::ForGit);
            }
            if git != GitWrites::Nowhere {
                layout.add(&repository.git_folder, Kind::Pinned);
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

    /// Tells whether the folder was closed. It is not where the user has granted it.
    pub fn replace_closed(&mut self, folder: &Path, kind: Kind) -> bool {
        self.0.get_mut(folder).filter(|present| **present == Kind::Closed).map(|present| *present = kind).is_some()
    }

    /// Makes a path read-only, if it is not so already.
    pub fn guard(&mut self, path: &Path) {
        if self.at(path).is_writable() {
            self.add(path, Kind::Guarded);
        }
    }

    /// Hides a path, if it is not hidden already.
    pub fn hide(&mut self, path: &Path) {
        if !self.at(path).is_hidden() && crate::base::os::is_readable(path) {
            self.add(path, Kind::Private);
        }
    }

    /// Drops what adds nothing to the folder around it. A readable place would even take the writing away.
    pub fn simplify(&mut self) {
        let is_needless =
            |(path, kind): &(&PathBuf, &Kind)| match (kind, path.parent().map(|parent| self.entry(parent))) {
                (Kind::Readable, Some((around, kind))) => !kind.is_hidden() && !is_temporary(around, kind),
                (Kind::Writable | Kind::ForGit, Some((_, around))) => matches!(around, Kind::Writable | Kind::Pinned),
                (Kind::Closed | Kind::Private, Some((_, around))) => around.is_hidden(),
                _ => false,
            };
        let needless: Vec<PathBuf> = self.0.iter().filter(is_needless).map(|(path, _)| path.clone()).collect();
        self.0.retain(|path, _| !needless.contains(path));
    }

    pub fn at(&self, path: &Path) -> &Kind {
        self.entry(path).1
    }

    /// The nearest named path at or above `path`.
    pub fn entry<'a>(&self, path: &'a Path) -> (&'a Path, &Kind) {
        let found = path.ancestors().find_map(|folder| Some((folder, self.0.get(folder)?)));
        found.unwrap_or((Path::new("/"), &Kind::Readable))
    }

    pub fn names(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// What is named within `folder`.
    pub fn within<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Kind)> {
        let later = self.0.range::<Path, _>((std::ops::Bound::Excluded(folder), std::ops::Bound::Unbounded));
        later.take_while(move |(path, _)| path.starts_with(folder)).map(|(path, kind)| (path.as_path(), kind))
    }

    /// Each folder before what is in it.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Kind)> {
        self.0.iter().map(|(path, kind)| (path.as_path(), kind))
    }
}

/// Whether this is a `/tmp` of which the command has only its own files.
pub(super) fn is_temporary(path: &Path, kind: &Kind) -> bool {
    match kind {
        Kind::Redirected(_) => crate::system::bounds::TEMPORARY.map(Path::new).contains(&path),
        kind => *kind == Kind::Temporary,
    }
}

/// Landlock cannot close a part of what it opens, so a folder that holds the home or the store stays closed.
pub(super) fn can_share(temporary: &Path, bounds: &Bounds) -> bool {
    !bounds.data.starts_with(temporary) && bounds.home.as_ref().is_none_or(|home| !home.path().starts_with(temporary))
}
