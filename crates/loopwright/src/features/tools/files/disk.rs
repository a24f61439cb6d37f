//! Opens files without hanging, and changes them so that no crash or rival writer loses data.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use loopwright::os::{self, OpenAs};
use tempfile::NamedTempFile;

use super::{advice, buffers};
use crate::features::tools::blocking::check_stop;
use loopwright::{Scope, ToolError};

/// The largest file that is held in memory whole, as it must be to be changed.
pub(super) const MOST_BYTES: u64 = 32 << 20;
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(5);

/// A reader that fails once the task is stopped.
pub(super) struct Stoppable<'a>(pub File, pub &'a Scope);

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.stop().is_cancelled() { Err(io::Error::other("the task was stopped")) } else { self.0.read(buffer) }
    }
}

/// Opens an ordinary file for reading.
pub(super) fn open(path: &Path) -> io::Result<File> {
    open_with(path, OpenOptions::new().read(true))
}

fn open_with(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let kind = fs::metadata(path)?.file_type();
    if kind.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    if !kind.is_file() {
        return Err(io::Error::other("it is a pipe, socket or device; name an ordinary file"));
    }
    // The path is resolved and was just looked at, so a link or a pipe here has been swapped in since.
    options.as_ordinary_file().open(path)
}

/// Gives a file the content that `decide` makes from its present content, which is `None` if it does not exist.
///
/// No other call of this function, in any process, changes the file in between. Returns the new content.
pub(super) fn update(
    scope: &Scope,
    path: &Path,
    mut decide: impl FnMut(Option<&[u8]>) -> Result<Vec<u8>, ToolError>,
) -> Result<Vec<u8>, ToolError> {
    let explain = |error| advice::explain(scope, path, &error);
    let deadline = Instant::now() + LOCK_PATIENCE;
    while Instant::now() < deadline {
        check_stop(scope)?;
        match lock(path) {
            Ok(Some((file, old))) => {
                let unsaved = buffers::unsaved(scope, path, &old)?;
                let new = decide(Some(unsaved.as_ref().unwrap_or(&old)))?;
                if new != old || unsaved.is_some() {
                    buffers::replace(scope, path, &new, unsaved.is_some())?;
                }
                if new != old {
                    replace(path, &file, &old, &new).map_err(explain)?;
                }
                return Ok(new);
            }
            Ok(None) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let new = decide(None)?;
                if create(path, &new).map_err(explain)? {
                    return Ok(new);
                }
            }
            Err(error) => return Err(explain(error)),
        }
        std::thread::sleep(LOCK_POLL);
    }
    Err(explain(io::Error::other("another program keeps it locked; try again later")))
}

/// The locked file and its content, or `None` if someone else was first. The lock is on the file, not on a name.
fn lock(path: &Path) -> io::Result<Option<(File, Vec<u8>)>> {
    // Asked apart from opening, because root can open anything, and a rename needs no right to the file.
    if fs::metadata(path)?.permissions().readonly() {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
    }
    let mut file = open_with(path, OpenOptions::new().read(true).write(true))?;
    // Some network file systems have no locks, and must still be writable.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Ok(None);
    }
    // The last holder of the lock may have put a new file under this name.
    if !os::is_same_file(&file, path)? {
        return Ok(None);
    }
    if file.metadata()?.len() > MOST_BYTES {
        return Err(io::Error::other(format!("it is over {} MB; change it with bash", MOST_BYTES >> 20)));
    }
    let mut content = Vec::new();
    file.read_to_end(&mut content)?;
    Ok(Some((file, content)))
}

/// Makes the file and its folders. Returns `false` if someone else made it first.
fn create(path: &Path, content: &[u8]) -> io::Result<bool> {
    let new_folders = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(folder_of(path))?;
    let draft = draft_beside(path, content, 0o666)?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        outcome => outcome?,
    };
    path.ancestors().take(new_folders + 1).for_each(sync_name);
    Ok(true)
}

fn replace(path: &Path, file: &File, old: &[u8], new: &[u8]) -> io::Result<()> {
    let metadata = file.metadata()?;
    // A rename is atomic, but it would part the file from its other names, or from attributes that we cannot give.
    if os::keeps_all_in_a_rename(&metadata) {
        let draft = draft_beside(path, new, 0o600)?;
        if os::give_attributes((draft.as_file(), draft.path()), (&metadata, path)).is_ok() {
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            sync_name(path);
            return Ok(());
        }
    }
    overwrite(path, file, old, new)
}

/// Writes in place, while a copy of the old content lies beside the file in case of a crash.
fn overwrite(path: &Path, mut file: &File, old: &[u8], new: &[u8]) -> io::Result<()> {
    let copy = draft_beside(path, old, 0o600)?;
    copy.as_file().sync_all()?;
    sync_name(copy.path());
    let mut put = |content: &[u8]| {
        file.rewind()?;
        file.write_all(content)?;
        file.set_len(content.len() as u64)?;
        file.sync_all()
    };
    let Err(error) = put(new) else { return Ok(()) };
    if put(old).is_ok() {
        return Err(error);
    }
    let (_, kept) = copy.keep()?;
    Err(io::Error::other(format!("{error}; it is damaged, and its old content is in {}", kept.display())))
}

/// A temporary file, which removes itself unless it is renamed. The umask applies to `mode`.
fn draft_beside(path: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let create = |draft: &Path| File::options().write(true).create_new(true).with_mode(mode).open(draft);
    let made = tempfile::Builder::new().prefix(".loopwright-").make_in(folder_of(path), create);
    // tempfile's own errors hold the random name, which would make equal failures look different.
    let mut draft = made.map_err(|error| error.kind())?;
    draft.as_file_mut().write_all(content)?;
    Ok(draft)
}

/// Makes a new name survive a power cut. The change has been made, so a folder that cannot be synced is no failure.
fn sync_name(path: &Path) {
    let _ = os::sync_folder(folder_of(path));
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
