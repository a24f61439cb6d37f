//! Files and folders that only their owner can read.

use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

use crate::base::error::Error;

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
