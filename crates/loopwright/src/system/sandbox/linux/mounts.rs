//! A command's view of the files: everything read-only, then the layout on top. What Landlock closes needs no mount.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::MOUNT_ATTR_RDONLY;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, mount_remount, move_mount, open_tree};

use super::process::restrict_mounts;
use crate::system::sandbox::layout::{Kind, Layout, is_temporary};

pub(super) struct Mounts {
    mounts: Vec<Mount>,
    folder: CString,
}

struct Mount {
    path: CString,
    /// What is put there, with its flags; `None` for an empty folder.
    source: Option<(CString, u64)>,
    /// Within an empty folder, the way to the mount point must be made first, and then that.
    way: Vec<CString>,
    is_file: bool,
    /// Taken while all is still in view and writable.
    copy: Option<OwnedFd>,
}

/// What a command sees in a folder that has been mounted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum View {
    ReadOnly,
    Writable,
    Empty,
    OwnTemporary,
}

impl Mounts {
    /// `blank` is the file that stands in for a private one.
    pub fn new(layout: &Layout, folder: &Path, blank: &Path) -> io::Result<Self> {
        let (mut mounts, mut views) = (Vec::new(), Vec::<(&Path, View)>::new());
        for (path, kind) in layout.iter() {
            views.retain(|(folder, _)| path.starts_with(folder));
            // What lies beside a workspace in the machine's /tmp must not seem absent, nor seem to be written.
            if let Some(&(temporary, View::OwnTemporary)) = views.last()
                && let Some(entry) = path.ancestors().find(|folder| folder.parent() == Some(temporary))
                && (!layout.names(entry) || layout.at(entry).is_hidden())
                && layout.within(entry).any(|(_, kind)| !kind.is_hidden())
            {
                let real = (!layout.names(entry)).then_some((entry, MOUNT_ATTR_RDONLY));
                mounts.push(Mount::new(entry, real, Some(temporary))?);
                views.push((entry, if real.is_some() { View::ReadOnly } else { View::Empty }));
            }
            let around = views.last().map_or(View::ReadOnly, |(_, view)| *view);
            let is_in_sight = matches!(around, View::ReadOnly | View::Writable);
            let (source, view) = match kind {
                Kind::Closed | Kind::Private if !is_in_sight => continue,
                Kind::Closed | Kind::Private if !path.is_dir() => (Some(blank), View::ReadOnly),
                // Landlock cannot close a part of a folder that it opens, as it does each one that is mounted.
                Kind::Closed | Kind::Private if !views.is_empty() => (None, View::Empty),
                Kind::Closed | Kind::Private | Kind::Temporary => continue,
                Kind::Readable if around == View::ReadOnly => continue,
                Kind::Readable | Kind::Guarded => (Some(path), View::ReadOnly),
                Kind::Masked(other) => (Some(other.as_path()), View::ReadOnly),
                Kind::Redirected(other) if is_temporary(path, kind) => (Some(other.as_path()), View::OwnTemporary),
                Kind::Redirected(other) => (Some(other.as_path()), View::Writable),
                Kind::Writable | Kind::Pinned | Kind::ForGit => (Some(path), View::Writable),
            };
            let emptied = views.last().filter(|_| !is_in_sight).map(|(folder, _)| *folder);
            let flags = if view == View::ReadOnly { MOUNT_ATTR_RDONLY } else { 0 };
            mounts.push(Mount::new(path, source.map(|source| (source, flags)), emptied)?);
            views.push((path, view));
        }
        Ok(Self { mounts, folder: text(folder)? })
    }

    /// Runs between fork and exec.
    pub fn apply(&mut self) -> io::Result<()> {
        for mount in &mut self.mounts {
            mount.copy = mount.source.as_ref().map(|(source, flags)| copy(source, *flags)).transpose()?;
        }
        restrict_mounts(CWD, c"/", MOUNT_ATTR_RDONLY)?;
        self.mounts.iter().try_for_each(Mount::put_in_place)?;
        for empty in self.mounts.iter().filter(|mount| mount.source.is_none()) {
            mount_remount(&empty.path, MountFlags::BIND | MountFlags::RDONLY, c"")?;
        }
        Ok(rustix::process::chdir(&self.folder)?)
    }
}

impl Mount {
    fn new(path: &Path, source: Option<(&Path, u64)>, emptied: Option<&Path>) -> io::Result<Self> {
        let way = path.ancestors().take_while(|step| emptied.is_some_and(|emptied| *step != emptied));
        let mut way = way.map(text).collect::<io::Result<Vec<_>>>()?;
        way.reverse();
        let source = source.map(|(source, flags)| text(source).map(|source| (source, flags))).transpose()?;
        Ok(Self { path: text(path)?, source, is_file: !way.is_empty() && !path.is_dir(), way, copy: None })
    }

    fn put_in_place(&self) -> io::Result<()> {
        // Each may have been made for an earlier mount. If it cannot be made, the mount fails.
        for step in &self.way {
            if self.is_file && *step == self.path {
                let _ = rustix::fs::open(step, OFlags::CREATE | OFlags::EXCL, Mode::from_raw_mode(0o600));
            } else {
                let _ = rustix::fs::mkdir(step, Mode::from_raw_mode(0o700));
            }
        }
        match &self.copy {
            Some(copy) => attach(copy, &self.path),
            None => Ok(mount(c"tmpfs", &self.path, c"tmpfs", MountFlags::empty(), c"mode=0700")?),
        }
    }
}

fn text(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// A mount of `path` that is attached nowhere yet. A link is taken as itself.
pub(super) fn copy(path: &CStr, flags: u64) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let copy = open_tree(CWD, path, how)?;
    if flags != 0 {
        restrict_mounts(copy.as_fd(), c"", flags)?;
    }
    Ok(copy)
}

pub(super) fn attach(copy: &OwnedFd, path: &CStr) -> io::Result<()> {
    Ok(move_mount(copy, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}
