//! Windows. Each function does what its twin for Unix says.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf, Prefix};
use std::process::ExitStatus;

use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};
use winapi_util::file::{Information, information};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, GetDiskFreeSpaceExW};

use super::{DiskSpace, FileFacts, OpenAs, names, slashed};

pub(crate) const IGNORES_CASE: bool = true;
/// The command that opens an address in the user's browser.
// `start` would have cmd read each `&` of the address.
pub const BROWSER: &str = "rundll32 url.dll,FileProtocolHandler";
/// The files through which the user's terminal is read and written, whatever the standard streams are.
pub const TERMINAL: (&str, &str) = ("CONIN$", "CONOUT$");

/// Windows counts tenths of microseconds from 1601.
const TICKS_UNTIL_1970: i64 = 116_444_736_000_000_000;

/// Also for a long path, or it would not start with that of its folder. The standard library puts `\\?\` back as needed.
pub(super) fn usual_form(real: PathBuf) -> PathBuf {
    real.to_str().map(|text| names::for_windows(text, String::new).into()).unwrap_or(real)
}

pub(crate) fn spelled_natively<'a>(path: &'a Path, from: &Path) -> io::Result<Cow<'a, Path>> {
    let refused = |why| Err(io::Error::new(ErrorKind::InvalidFilename, why));
    let Some(text) = path.to_str() else { return refused("it leads to a name that is not Unicode") };
    let path = PathBuf::from(names::for_windows(text, || std::env::temp_dir().to_string_lossy().into_owned()));
    let root = |path: &Path| path.ancestors().last().map(|root| names::caseless(slashed(root).trim_end_matches('/')));
    for part in path.components() {
        let flaw = match part {
            Component::Prefix(drive) if matches!(drive.kind(), Prefix::Disk(_)) => {
                (!path.has_root()).then_some("a drive's letter must be followed by :/")
            }
            // Even a look would send the user's login there, and `\\localhost\c$` is another name for all of C:.
            Component::Prefix(_) if root(&path) != root(from) => {
                Some("it is a device, or on a network share that the workspace is not on; copy it here")
            }
            Component::Normal(name) => names::flaw_on_windows(&name.to_string_lossy()),
            _ => None,
        };
        if let Some(flaw) = flaw {
            return refused(flaw);
        }
    }
    Ok(path.into())
}

/// Bytes that are not UTF-8 give a name that no file can have.
pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or("?"))
}

// A folder holds no pipes here. Not to follow a link would also mean not to fetch a file that OneDrive has moved away.
impl OpenAs for OpenOptions {
    fn with_mode(&mut self, _: u32) -> &mut Self {
        self
    }

    fn without_waiting(&mut self) -> &mut Self {
        self
    }

    fn as_ordinary_file(&mut self) -> &mut Self {
        self
    }
}

// A listing of a folder gives neither a file's id nor the time of its last change, and to open each file is slow.
impl FileFacts for Metadata {
    fn mode_bits(&self) -> u32 {
        match () {
            () if self.is_dir() => 0o755,
            () if self.permissions().readonly() => 0o444,
            () => 0o644,
        }
    }

    fn inode(&self) -> u64 {
        self.creation_time()
    }

    fn modified_at(&self) -> i64 {
        self.last_write_time().cast_signed().wrapping_sub(TICKS_UNTIL_1970).wrapping_mul(100)
    }

    fn changed_at(&self) -> i64 {
        self.modified_at()
    }

    fn owner(&self) -> (u32, u32) {
        (0, 0)
    }

    fn bytes_on_disk(&self) -> u64 {
        self.len()
    }
}

/// It asks for no rights, so another program's hold on the file is not in the way.
fn look_at(path: &Path) -> io::Result<Information> {
    information(File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?)
}

pub(crate) fn count_names(path: &Path, _: &Metadata) -> u64 {
    look_at(path).map_or(1, |file| file.number_of_links())
}

/// Whether `file` is still the one at `path`.
pub fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    let id = |file: Information| (file.volume_serial_number(), file.file_index());
    Ok(id(information(file)?) == id(look_at(path)?))
}

/// Whether a new file that has been [given its attributes](give_attributes) can take this one's place with nothing lost.
// It would lack the access list and the other streams, and the rename fails while an editor has the file open.
pub fn keeps_all_in_a_rename(_: &Metadata) -> bool {
    false
}

/// Gives the file `draft` the mode of the `original`.
pub fn give_attributes((draft, _): (&File, &Path), (original, _): (&Metadata, &Path)) -> io::Result<()> {
    draft.set_permissions(original.permissions())
}

pub(crate) fn is_readable(path: &Path) -> bool {
    path.exists()
}

/// On a folder, the read-only mark means something else.
pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let metadata = path.metadata()?;
    let mut permissions = metadata.permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    if metadata.is_dir() { Ok(()) } else { fs::set_permissions(path, permissions) }
}

pub(crate) fn set_owner(_: &Path, _: (u32, u32)) -> io::Result<()> {
    Ok(())
}

pub(crate) fn private_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}

pub(crate) fn make_private(_: &mut tempfile::Builder<'_, '_>) {}

pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    let target: PathBuf = target.components().collect();
    let made = match link.with_file_name(&target).is_dir() {
        true => std::os::windows::fs::symlink_dir(target, link),
        false => std::os::windows::fs::symlink_file(target, link),
    };
    const PRIVILEGE_NOT_HELD: i32 = 1314;
    made.map_err(|error| match error.raw_os_error() {
        Some(PRIVILEGE_NOT_HELD) => io::Error::new(ErrorKind::PermissionDenied, "to make a link needs Developer Mode"),
        _ => error,
    })
}

/// A small file, since most users may make no links. Its draft lies one folder up, where nobody takes it for a pointer.
pub(crate) fn make_pointer(name: &OsStr, pointer: &Path) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(pointer.ancestors().nth(2).unwrap_or(pointer))?;
    draft.write_all(name.as_encoded_bytes())?;
    Ok(draft.into_temp_path().persist_noclobber(pointer)?)
}

pub(crate) fn read_pointer(pointer: &Path) -> Option<PathBuf> {
    fs::read_to_string(pointer).ok().filter(|name| !name.is_empty()).map(PathBuf::from)
}

pub(crate) fn rename_over(draft: &Path, path: &Path) -> io::Result<()> {
    // A read-only file cannot be replaced.
    fs::rename(draft, path).or_else(|_| set_mode(path, 0o600).and_then(|()| fs::rename(draft, path)))
}

pub(crate) fn open_to_lock(folder: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(folder.join("turn"))
}

/// Makes the names in `folder` survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder)?.sync_all()
}

#[allow(unsafe_code)]
pub(crate) fn disk_space(folder: &Path) -> Option<DiskSpace> {
    // The path of a share must end in a backslash.
    let name: Vec<u16> = folder.join("").as_os_str().encode_wide().chain([0]).collect();
    let (mut free, mut total) = (0, 0);
    // SAFETY: the name ends in a zero, and the last pointer may be null.
    let is_known = unsafe { GetDiskFreeSpaceExW(name.as_ptr(), &raw mut free, &raw mut total, std::ptr::null_mut()) };
    (is_known != 0).then_some(DiskSpace { free, total })
}

/// The signal that killed a process, if one did.
pub fn signal_of(_: ExitStatus) -> Option<i32> {
    None
}

/// The ways in which a user or the system asks this process to stop. While this lives, they do not end it.
pub struct StopSignals(CtrlC, CtrlBreak, CtrlClose);

impl StopSignals {
    /// Ctrl-C, Ctrl-Break and the closing of the console. It must be called in a runtime.
    pub fn listen(_has_terminal: bool) -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?, ctrl_close()?))
    }

    /// Waits for the next one.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
            _ = self.2.recv() => {}
        }
    }
}

/// A file's extended attributes. On Windows, none are seen.
pub mod xattr {
    use std::collections::BTreeMap;
    use std::io;
    use std::path::Path;

    /// Values by name.
    pub type Xattrs = BTreeMap<Vec<u8>, Vec<u8>>;

    /// All that a file has.
    pub fn all(_: &Path) -> io::Result<Xattrs> {
        Ok(Xattrs::new())
    }

    /// Makes `wanted` all that a file has.
    pub fn replace_all(_: &Path, wanted: &Xattrs) -> io::Result<()> {
        if wanted.is_empty() { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
    }
}
