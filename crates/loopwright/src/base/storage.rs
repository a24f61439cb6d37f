//! Files and folders that only their owner can read.

use std::io::Write;
use std::path::Path;

use tempfile::TempDir;

use crate::base::error::Error;
use crate::base::os::{self, OpenAs, RealPath};

/// Replaces a file in one step, and syncs it. Only its owner can read it, or the folders that are made for it.
pub fn write_private(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    private_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_data()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// Opens a lock's file, for its owner only.
pub(crate) fn lock_file(path: &Path) -> std::io::Result<std::fs::File> {
    // Windows does not lock a file that is open only for appending.
    std::fs::File::options().read(true).append(true).create(true).with_mode(0o600).open(path)
}

pub(crate) fn wait_for_lock(path: &Path) -> std::io::Result<std::fs::File> {
    loop {
        let file = lock_file(path)?;
        file.lock()?;
        // A lock's holder may remove its file, and then that locks nothing.
        if os::is_same_file(&file, path).unwrap_or(false) {
            return Ok(file);
        }
    }
}

/// Removes a file, or a folder with all in it, read-only folders too. One that is not there is no error.
pub(crate) fn remove_all(path: &Path) -> std::io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    if !metadata.is_dir() {
        return std::fs::remove_file(path);
    }
    std::fs::remove_dir_all(path).or_else(|_| {
        os::set_mode(path, 0o700)?;
        path.read_dir()?.try_for_each(|entry| remove_all(&entry?.path()))?;
        std::fs::remove_dir(path)
    })
}

/// Makes a folder and those above it, for their owner only.
pub fn private_folder(folder: &Path) -> std::io::Result<()> {
    os::private_folder(folder)
}

/// Its path has no link in it.
pub(crate) fn private_temporary_folder() -> std::io::Result<TempDir> {
    let mut folder = tempfile::Builder::new();
    os::make_private(folder.prefix("loopwright-"));
    folder.tempdir_in(std::env::temp_dir().real_path()?)
}

pub(crate) fn store_error(path: &Path, error: &std::io::Error) -> Error {
    Error::Store { path: path.to_owned(), problem: format!("{error}; check the free space and permissions there") }
}
