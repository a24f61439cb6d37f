//! Lets one process at a time do a slow piece of work.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::error::{Result, proceed};
use crate::options::OnProgress;
use crate::{Error, Progress};

/// Holds a lock until the file is dropped. The system frees it if we are killed, so none goes stale.
pub(crate) fn lock(path: &Path, on_progress: &mut OnProgress) -> Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
    }
    let file = File::create(path).map_err(Error::io(path))?;
    loop {
        // Polling, because a blocking lock could not be cancelled.
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => proceed(on_progress(Progress::Waiting))?,
            Err(TryLockError::Error(error)) => return Err(Error::io(path)(error)),
        }
        thread::sleep(Duration::from_millis(100));
    }
}
