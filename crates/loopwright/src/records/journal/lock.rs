//! One driver for a run at a time. The operating system frees the lock when its holder dies.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::error::{Error, Result};
use crate::base::storage::{is_at, lock_file, store_error};
use crate::base::text::fingerprint;

/// A process that only looks at a lock holds it for an instant, and must not turn a driver away.
const TRIES: u32 = 5;

type Names = Arc<Mutex<HashSet<String>>>;

pub(super) enum Locks {
    Files(PathBuf),
    Memory(Names),
}

pub(super) enum Lock {
    File(File, PathBuf),
    Memory(Names, String),
}

impl Locks {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self::Files(folder)
    }

    pub fn in_memory() -> Self {
        Self::Memory(Names::default())
    }

    pub fn take(&self, run: &str) -> Result<Lock> {
        match self {
            Self::Files(folder) => {
                let path = folder.join(fingerprint(run.as_bytes()));
                for _ in 0..TRIES {
                    let file = lock_file(&path).map_err(|error| store_error(&path, &error))?;
                    match file.try_lock() {
                        Ok(()) if is_at(&file, &path) => return Ok(Lock::File(file, path)),
                        Ok(()) => {}
                        Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                        Err(TryLockError::Error(error)) => return Err(store_error(&path, &error)),
                    }
                }
            }
            Self::Memory(held) => {
                if held.lock().insert(run.to_owned()) {
                    return Ok(Lock::Memory(held.clone(), run.to_owned()));
                }
            }
        }
        Err(Error::Busy(run.to_owned()))
    }

    /// Removes the files of the locks that a crash has left.
    pub fn remove_unheld(&self) {
        let Self::Files(folder) = self else { return };
        for path in folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| !path.ends_with("open"))
        {
            let taken = File::open(&path).ok().filter(|file| file.try_lock().is_ok() && is_at(file, &path));
            drop(taken.map(|file| Lock::File(file, path)));
        }
    }

    pub fn is_held(&self, run: &str) -> bool {
        match self {
            Self::Files(folder) => File::open(folder.join(fingerprint(run.as_bytes())))
                .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))),
            Self::Memory(held) => held.lock().contains(run),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        match self {
            // Closing is not enough while a child that is being started still shares the descriptor.
            Self::File(file, path) => drop((std::fs::remove_file(path), file.unlock())),
            Self::Memory(held, run) => drop(held.lock().remove(run)),
        }
    }
}
