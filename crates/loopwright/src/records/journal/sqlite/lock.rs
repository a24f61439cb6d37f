//! One driver for a run at a time. The operating system frees the lock when its holder dies.
//!
//! A process locks one file, however many runs it holds. A run's lock points to that file.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::base::error::{Error, Result};
use crate::base::os;
use crate::base::storage::{lock_file, store_error, wait_for_lock};
use crate::base::text::fingerprint;
use crate::records::journal::Journal;

/// Whoever removes a dead process's files locks this one, or it could remove what has just taken their place.
const TURN: &str = "open";

pub(super) struct Locks {
    folder: PathBuf,
    holder: Mutex<Weak<Holder>>,
}

struct Holder(File, PathBuf);

pub(super) struct Lock {
    link: PathBuf,
    _holder: Arc<Holder>,
}

impl Locks {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder, holder: Mutex::default() }
    }

    pub fn take(&self, run: &str) -> Result<Lock> {
        let link = self.folder.join(fingerprint(run.as_bytes()));
        self.link(&link).map_err(|error| store_error(&link, &error))?.ok_or_else(|| Error::Busy(run.to_owned()))
    }

    fn link(&self, link: &Path) -> io::Result<Option<Lock>> {
        let holder = self.holder()?;
        loop {
            match os::make_pointer(holder.1.file_name().unwrap_or_default(), link) {
                Ok(()) => return Ok(Some(Lock { link: link.to_owned(), _holder: holder })),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                Err(_) if !self.remove_if_unheld(link)? => return Ok(None),
                Err(_) => {}
            }
        }
    }

    fn holder(&self) -> io::Result<Arc<Holder>> {
        let mut known = self.holder.lock();
        if let Some(holder) = known.upgrade() {
            return Ok(holder);
        }
        let (_turn, path) = (self.turn()?, self.folder.join(format!("holder-{}", Journal::new_id())));
        let holder = Arc::new(Holder(wait_for_lock(&path)?, path));
        *known = Arc::downgrade(&holder);
        Ok(holder)
    }

    fn turn(&self) -> io::Result<Turn> {
        lock_file(&self.folder.join(TURN)).and_then(|file| file.lock().map(|()| Turn(file)))
    }

    /// Whether the name is worth another try.
    fn remove_if_unheld(&self, path: &Path) -> io::Result<bool> {
        let _turn = self.turn()?;
        let target = || os::read_pointer(path);
        let before = target();
        if path.symlink_metadata().is_err() {
            return Ok(true);
        }
        if is_locked(&before.as_ref().map_or(path.to_owned(), |holder| self.folder.join(holder)))? {
            return Ok(false);
        }
        // Its holder may have let go meanwhile, and another have taken the name.
        match (target() == before).then(|| std::fs::remove_file(path)) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(true),
        }
    }

    /// Removes the files of the locks that a crash has left.
    pub fn remove_unheld(&self) {
        let paths = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| !path.ends_with(TURN)).for_each(|path| drop(self.remove_if_unheld(&path)));
    }

    pub fn is_held(&self, run: &str) -> Result<bool> {
        let link = self.folder.join(fingerprint(run.as_bytes()));
        is_locked(&os::read_pointer(&link).map_or(link.clone(), |holder| self.folder.join(holder)))
            .map_err(|error| store_error(&link, &error))
    }
}

fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Ok(Ok(())) => Ok(false),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
    }
}

struct Turn(File);

// Closing a file is not enough while a child that is being started still shares the descriptor.
impl Drop for Turn {
    fn drop(&mut self) {
        drop(self.0.unlock());
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        drop((std::fs::remove_file(&self.1), self.0.unlock()));
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.link));
    }
}
