//! The system calls that can change a file, and what their arguments mean.
//!
//! Calls on a descriptor that is open for writing are not among them: its `open` was seen.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use libc::c_long;

use super::filter::{ARCH, X32};
use super::thread::Thread;
use crate::system::watch::Action;

/// The flags with which `open` can change something.
pub(super) const WRITING: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// Each with the place of its flags, which the filter looks at so that reading costs nothing.
pub(super) const OPENS: &[(c_long, usize)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// These have the same numbers on every machine, and are not in `libc` for all.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;

type Meaning = fn(&Arguments) -> io::Result<Action>;

pub(super) const WATCHED: &[(c_long, Meaning)] = &[
    (libc::SYS_openat, |call| call.open(Some(0), 1, call.values[2] as i32)),
    (libc::SYS_openat2, |call| call.open(Some(0), 1, call.thread.number_at(call.values[2])? as i32)),
    (libc::SYS_truncate, |call| call.open(None, 0, libc::O_TRUNC)),
    (libc::SYS_unlinkat, |call| call.entry(Some(0), 1).map(Action::Remove)),
    (libc::SYS_mkdirat, |call| call.entry(Some(0), 1).map(Action::Create)),
    (libc::SYS_mknodat, |call| call.entry(Some(0), 1).map(Action::Create)),
    (libc::SYS_symlinkat, |call| call.entry(Some(1), 2).map(Action::Create)),
    (libc::SYS_linkat, |call| {
        let from = call.path(Some(0), 1, call.has(4, libc::AT_SYMLINK_FOLLOW))?;
        Ok(Action::Link { from, to: call.entry(Some(2), 3)? })
    }),
    #[cfg(not(target_arch = "riscv64"))]
    (libc::SYS_renameat, |call| call.rename_at(false)),
    (libc::SYS_renameat2, |call| call.rename_at(call.has(4, libc::RENAME_EXCHANGE as i32))),
    (libc::SYS_fchmodat, |call| call.path(Some(0), 1, true).map(Action::SetAttributes)),
    (FCHMODAT2, |call| call.attributes_at(3)),
    (libc::SYS_fchownat, |call| call.attributes_at(4)),
    (SETXATTRAT, |call| call.attributes_at(2)),
    (REMOVEXATTRAT, |call| call.attributes_at(2)),
    (libc::SYS_fchmod, Arguments::attributes_of_descriptor),
    (libc::SYS_fchown, Arguments::attributes_of_descriptor),
    (libc::SYS_fsetxattr, Arguments::attributes_of_descriptor),
    (libc::SYS_fremovexattr, Arguments::attributes_of_descriptor),
    (libc::SYS_setxattr, Arguments::attributes),
    (libc::SYS_removexattr, Arguments::attributes),
    (libc::SYS_lsetxattr, Arguments::attributes_of_link),
    (libc::SYS_lremovexattr, Arguments::attributes_of_link),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, |call| call.open(None, 0, call.values[1] as i32)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, |call| call.open(None, 0, libc::O_TRUNC)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, |call| call.entry(None, 0).map(Action::Remove)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, |call| call.entry(None, 0).map(Action::Remove)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, |call| call.entry(None, 0).map(Action::Create)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, |call| call.entry(None, 0).map(Action::Create)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, |call| call.entry(None, 1).map(Action::Create)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, |call| Ok(Action::Link { from: call.entry(None, 0)?, to: call.entry(None, 1)? })),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, |call| {
        Ok(Action::Rename { from: call.entry(None, 0)?, to: call.entry(None, 1)?, swaps: false })
    }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Arguments::attributes),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Arguments::attributes),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Arguments::attributes_of_link),
];

/// `None` for a call that will change nothing.
pub(super) fn action_of(thread: Thread, call: &libc::seccomp_data) -> Option<Action> {
    if call.arch != ARCH || call.nr as u32 >= X32 {
        return Some(Action::Unseen("a 32-bit program ran"));
    }
    let (_, meaning) = WATCHED.iter().find(|(number, _)| *number == c_long::from(call.nr))?;
    match meaning(&Arguments { thread, values: call.args }) {
        Ok(action) => Some(action),
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => {
            Some(Action::Unseen("a program that cannot be inspected ran"))
        }
        Err(error) if error.kind() == ErrorKind::InvalidFilename => Some(Action::Unseen("a path was too long")),
        // The kernel will not find the path either.
        Err(_) => None,
    }
}

/// Methods take the places of arguments: `folder` is that of the descriptor from which the name at `name` starts.
pub(super) struct Arguments {
    thread: Thread,
    values: [u64; 6],
}

impl Arguments {
    fn has(&self, flags: usize, flag: i32) -> bool {
        self.values[flags] as i32 & flag != 0
    }

    fn path(&self, folder: Option<usize>, name: usize, follows_link: bool) -> io::Result<PathBuf> {
        let folder = folder.map_or(libc::AT_FDCWD, |folder| self.values[folder] as i32);
        self.thread.resolve(folder, self.thread.path_at(self.values[name])?, follows_link)
    }

    /// The name in its folder, even if it is a link.
    fn entry(&self, folder: Option<usize>, name: usize) -> io::Result<PathBuf> {
        self.path(folder, name, false)
    }

    fn open(&self, folder: Option<usize>, name: usize, flags: i32) -> io::Result<Action> {
        let has = |wanted: i32| flags & wanted == wanted;
        // A file with no name is seen when it is linked.
        if flags & WRITING == 0 || has(libc::O_TMPFILE) || has(libc::O_PATH) {
            return Err(ErrorKind::InvalidInput.into());
        }
        if has(libc::O_CREAT | libc::O_EXCL) {
            return self.entry(folder, name).map(Action::Create);
        }
        let path = self.path(folder, name, !has(libc::O_NOFOLLOW))?;
        Ok(Action::Write { path, only_appends: has(libc::O_APPEND) && !has(libc::O_TRUNC) })
    }

    fn rename_at(&self, swaps: bool) -> io::Result<Action> {
        Ok(Action::Rename { from: self.entry(Some(0), 1)?, to: self.entry(Some(2), 3)?, swaps })
    }

    fn attributes(&self) -> io::Result<Action> {
        self.path(None, 0, true).map(Action::SetAttributes)
    }

    fn attributes_of_link(&self) -> io::Result<Action> {
        self.entry(None, 0).map(Action::SetAttributes)
    }

    fn attributes_at(&self, flags: usize) -> io::Result<Action> {
        self.path(Some(0), 1, !self.has(flags, libc::AT_SYMLINK_NOFOLLOW)).map(Action::SetAttributes)
    }

    fn attributes_of_descriptor(&self) -> io::Result<Action> {
        self.thread.resolve(self.values[0] as i32, PathBuf::new(), false).map(Action::SetAttributes)
    }
}
