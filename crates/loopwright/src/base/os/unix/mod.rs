//! Linux and macOS.

pub mod xattr;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{DiskSpace, FileFacts, OpenAs};

const IS_MACOS: bool = cfg!(target_os = "macos");

/// Whether the usual file system takes `A` and `a` for one name.
pub(crate) const IGNORES_CASE: bool = IS_MACOS;
/// The command that opens an address in the user's browser.
pub const BROWSER: &str = if IS_MACOS { "open" } else { "xdg-open" };
/// The files through which the user's terminal is read and written, whatever the standard streams are.
pub const TERMINAL: (&str, &str) = ("/dev/tty", "/dev/tty");

/// macOS shows all that users write a second time, under the volume that holds it.
pub(super) fn usual_form(real: PathBuf) -> PathBuf {
    let twin = IS_MACOS.then(|| real.strip_prefix("/System/Volumes/Data").ok()).flatten();
    let twin = twin.map(|rest| Path::new("/").join(rest));
    twin.filter(|twin| twin.parent().is_some() && twin.exists()).unwrap_or(real)
}

/// A path that was typed in the folder `_from`, as the system must be given it.
pub(crate) fn spelled_natively<'a>(path: &'a Path, _from: &Path) -> io::Result<Cow<'a, Path>> {
    Ok(path.into())
}

/// The path whose [`as_encoded_bytes`](OsStr::as_encoded_bytes) these are.
pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl OpenAs for OpenOptions {
    fn with_mode(&mut self, mode: u32) -> &mut Self {
        self.mode(mode)
    }

    fn without_waiting(&mut self) -> &mut Self {
        self.custom_flags(libc::O_NONBLOCK)
    }

    fn as_ordinary_file(&mut self) -> &mut Self {
        self.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
    }
}

impl FileFacts for Metadata {
    fn mode_bits(&self) -> u32 {
        self.mode() & 0o7777
    }

    fn inode(&self) -> u64 {
        self.ino()
    }

    fn modified_at(&self) -> i64 {
        self.mtime().wrapping_mul(1_000_000_000).wrapping_add(self.mtime_nsec())
    }

    fn changed_at(&self) -> i64 {
        self.ctime().wrapping_mul(1_000_000_000).wrapping_add(self.ctime_nsec())
    }

    fn owner(&self) -> (u32, u32) {
        (self.uid(), self.gid())
    }

    fn bytes_on_disk(&self) -> u64 {
        self.blocks() * 512
    }
}

/// How many hard links the file at `_path` has.
pub(crate) fn count_names(_path: &Path, metadata: &Metadata) -> u64 {
    metadata.nlink()
}

/// Whether `file` is still the one at `path`.
pub fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    let (open, named) = (file.metadata()?, path.metadata()?);
    Ok((open.dev(), open.ino()) == (named.dev(), named.ino()))
}

/// Whether a new file that has been [given its attributes](give_attributes) can take this one's place with nothing lost.
pub fn keeps_all_in_a_rename(original: &Metadata) -> bool {
    original.nlink() == 1
}

/// Gives the file `draft`, which is at `to`, the owner, mode and extended attributes of the `original` at `from`.
pub fn give_attributes((draft, to): (&File, &Path), (original, from): (&Metadata, &Path)) -> io::Result<()> {
    std::os::unix::fs::fchown(draft, Some(original.uid()), Some(original.gid()))?;
    xattr::replace_all(to, &xattr::all(from)?)?;
    draft.set_permissions(original.permissions())
}

pub(crate) fn is_readable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub(crate) fn set_owner(path: &Path, (user, group): (u32, u32)) -> io::Result<()> {
    std::os::unix::fs::lchown(path, Some(user), Some(group))
}

pub(crate) fn private_folder(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

pub(crate) fn make_private(folder: &mut tempfile::Builder<'_, '_>) {
    folder.permissions(Permissions::from_mode(0o700));
}

pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Puts a name at `pointer` in one step, unless something is there.
pub(crate) fn make_pointer(name: &OsStr, pointer: &Path) -> io::Result<()> {
    symlink(name.as_ref(), pointer)
}

pub(crate) fn read_pointer(pointer: &Path) -> Option<PathBuf> {
    pointer.read_link().ok()
}

/// Gives `draft` the place of `path` in one step. The old file may then be at `draft`.
pub(crate) fn rename_over(draft: &Path, path: &Path) -> io::Result<()> {
    // On ext4, renaming over a file starts writing it to disk, which takes longer than all the rest.
    renameat_with(CWD, draft, CWD, path, RenameFlags::EXCHANGE).or_else(|_| fs::rename(draft, path))
}

/// The file whose lock stands for all of `folder`.
pub(crate) fn open_to_lock(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Makes the names in `folder` survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

pub(crate) fn disk_space(folder: &Path) -> Option<DiskSpace> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    Some(DiskSpace { free: disk.f_bavail * disk.f_frsize, total: disk.f_blocks * disk.f_frsize })
}

/// The signal that killed a process, if one did.
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// The ways in which a user or the system asks this process to stop. While this lives, they do not end it.
pub struct StopSignals(Vec<Signal>);

impl StopSignals {
    /// Ctrl-C, a request to end and, if it `has_terminal`, the loss of that. It must be called in a runtime.
    pub fn listen(has_terminal: bool) -> io::Result<Self> {
        // Under `nohup` there is no terminal to lose, and HUP must stay ignored.
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()];
        kinds.into_iter().chain(has_terminal.then(SignalKind::hangup)).map(signal).collect::<Result<_, _>>().map(Self)
    }

    /// Waits for the next one.
    pub async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
