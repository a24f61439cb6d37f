//! One driver for a run at a time. The operating system frees the lock when its holder dies.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::error::{Error, Result};
use crate::base::storage::{lock_file, store_error};
use crate::base::text::fingerprint;

/// A process that only looks at a lock holds it for an instant, and must not turn a driver away.
const TRIES: u32 = 5;

type Names = Arc<Mutex<HashSet<String>>>;

pub(super) enum Locks {
    Files(PathBuf),
    Memory(Names),
}

pub(super) enum Lock {
    File(File),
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
                let file = lock_file(&path).map_err(|error| store_error(&path, &error))?;
                for _ in 0..TRIES {
                    match file.try_lock() {
                        Ok(()) => return Ok(Lock::File(file)),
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
            Self::File(file) => drop(file.unlock()),
            Self::Memory(held, run) => drop(held.lock().remove(run)),
        }
    }
}
