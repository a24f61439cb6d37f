//! Files and folders that only their owner can read.

use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

use crate::base::error::Error;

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
    std::fs::File::options().append(true).create(true).mode(0o600).open(path)
}

pub(crate) fn private_folder(folder: &Path) -> std::io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Its path has no link in it.
pub(crate) fn private_temporary_folder() -> std::io::Result<TempDir> {
    let owner_only = std::fs::Permissions::from_mode(0o700);
    tempfile::Builder::new()
        .prefix("loopwright-")
        .permissions(owner_only)
        .tempdir_in(std::env::temp_dir().canonicalize()?)
}

pub(crate) fn store_error(path: &Path, error: &std::io::Error) -> Error {
    Error::Store { path: path.to_owned(), problem: format!("{error}; check the free space and permissions there") }
}
