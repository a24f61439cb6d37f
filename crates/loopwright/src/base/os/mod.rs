//! Files, paths and signals, with one meaning on Linux, macOS and Windows.
//!
//! Modes are those of Unix. Windows keeps one bit of them, whether a file is read-only, and a new file there gets the
//! rights of its folder.

mod names;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::borrow::Cow;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(crate) use names::{caseless, is_within, program_name};
pub use system::{
    BROWSER, StopSignals, TERMINAL, give_attributes, is_same_file, keeps_all_in_a_rename, signal_of, sync_folder, xattr,
};
pub(crate) use system::{
    IGNORES_CASE, count_names, disk_space, is_readable, make_pointer, make_private, open_to_lock, path_of,
    private_folder, read_pointer, rename_over, set_mode, set_owner, spelled_natively, symlink,
};
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

/// The one name of a file.
pub trait RealPath {
    /// As [`Path::canonicalize`], in the form that a [`Workspace`](crate::Workspace) gives, so that the two can be
    /// compared. On Windows that is `C:\work`, and not `\\?\C:\work`.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        self.canonicalize().map(system::usual_form)
    }
}

/// More ways to open a file.
pub trait OpenAs {
    /// The mode that a new file gets, less the umask.
    fn with_mode(&mut self, mode: u32) -> &mut Self;
    /// Does not wait for a pipe's writer.
    fn without_waiting(&mut self) -> &mut Self;
    /// For a path that was just seen to be an ordinary file: a link or a pipe that was swapped in leads nowhere.
    fn as_ordinary_file(&mut self) -> &mut Self;
}

/// What a file's metadata tells on every system.
pub(crate) trait FileFacts {
    /// Without the kind of file.
    fn mode_bits(&self) -> u32;
    /// Stays through a rename, and mostly differs between two files.
    fn inode(&self) -> u64;
    /// In nanoseconds since 1970.
    fn modified_at(&self) -> i64;
    /// When its content or attributes last changed. Where the system tells, this cannot be set back.
    fn changed_at(&self) -> i64;
    /// The user and the group.
    fn owner(&self) -> (u32, u32);
    fn bytes_on_disk(&self) -> u64;
}

/// When the file at `_path`, which has this metadata, was made. Some file systems do not tell.
#[cfg(not(target_env = "musl"))]
pub(crate) fn created(_path: &Path, metadata: &Metadata) -> Option<SystemTime> {
    metadata.created().ok()
}

/// With musl, the standard library never asks Linux for this.
#[cfg(target_env = "musl")]
pub(crate) fn created(path: &Path, metadata: &Metadata) -> Option<SystemTime> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    let found = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME | StatxFlags::INO).ok()?;
    let is_known = found.stx_mask & StatxFlags::BTIME.bits() != 0 && found.stx_ino == metadata.inode();
    let since_1970 = std::time::Duration::new(found.stx_btime.tv_sec.try_into().ok()?, found.stx_btime.tv_nsec);
    SystemTime::UNIX_EPOCH.checked_add(since_1970).filter(|_| is_known)
}

/// In bytes.
pub(crate) struct DiskSpace {
    pub free: u64,
    pub total: u64,
}

/// A path with `/` between its names, as models, rules, git and Bash all write it.
pub fn slashed(path: &Path) -> Cow<'_, str> {
    let text = path.to_string_lossy();
    if std::path::MAIN_SEPARATOR == '/' { text } else { text.replace(std::path::MAIN_SEPARATOR, "/").into() }
}

/// An absolute path less its root, to be put under another folder. A drive becomes a folder named by its letter.
pub(crate) fn without_root(path: &Path) -> PathBuf {
    let names = path.components().filter_map(|part| match part {
        std::path::Component::RootDir => None,
        std::path::Component::Prefix(_) => {
            Some(part.as_os_str().to_string_lossy().trim_matches(['\\', ':']).to_owned().into())
        }
        _ => Some(part.as_os_str().to_owned()),
    });
    names.collect()
}
