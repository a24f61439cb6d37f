//! The journal: every event of every run, in a [`Store`].

mod answers;
mod branch;
#[cfg(feature = "files")]
mod changes;
mod children;
mod delete;
mod handles;
mod log;
mod mail;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod read;
#[cfg(feature = "files")]
mod rewind;
#[cfg(feature = "files")]
mod room;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod store;
mod tree;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, OnceLock};

use tempfile::TempDir;

pub(crate) use branch::BRANCH_BARRIER;
pub(crate) use children::child_id;
pub(crate) use log::RunLog;
pub(crate) use mail::{MAIL, Mail, Mailbox};
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
#[cfg(feature = "files")]
pub use rewind::RewindPlan;
pub use store::RunInfo;
pub use tree::{AgentRun, Origin, RunTree};

use crate::base::error::{Error, Result};
use crate::base::os::RealPath;
use crate::base::storage::{private_folder, private_temporary_folder, store_error};
use handles::Handles;
use store::{EventId, Store};

/// The version of the journal's tables and events.
pub const FORMAT: u32 = 3;

const BYTES_IN_MEMORY: usize = 16 << 20;
/// With 31 letters, that is 99 bits.
const LETTERS_IN_AN_ID: usize = 20;

type Chain = Vec<(EventId, loopwright_core::Record)>;

/// Stored runs. Clones share one connection to the store.
///
/// The methods that are not `async` wait for the store. In a request's handler, prefer those that are.
#[derive(Clone)]
pub struct Journal(Arc<Inner>);

struct Inner {
    store: Arc<dyn Store>,
    /// Without one, a temporary folder is made when a run may need it.
    folder: Option<PathBuf>,
    temporary: OnceLock<TempDir>,
    handles: Arc<Handles>,
    listeners: mail::Listeners,
    /// Appends left before one fails on purpose; negative for never. See [`crate::testing::crash_after`].
    fuse: AtomicI64,
}

impl Journal {
    /// The journal in `folder`, in SQLite. Both are made if need be, for their owner's eyes only. Any number of
    /// processes on one machine can share it.
    #[cfg(feature = "sqlite")]
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = own_folder(folder.as_ref())?;
        Ok(Self::over(Arc::new(sqlite::Sqlite::open(&folder)?), Some(folder), Arc::default()))
    }

    /// A journal that ends with the program, and keeps 16 MB of finished runs.
    pub fn in_memory() -> Result<Self> {
        Ok(Self::in_memory_up_to(BYTES_IN_MEMORY))
    }

    /// A journal that ends with the program. Past `bytes`, it forgets the runs that were used longest ago, but none
    /// that works, waits or has a handle. To go on with a forgotten run is an error.
    pub fn in_memory_up_to(bytes: usize) -> Self {
        let handles = Arc::<Handles>::default();
        Self::over(Arc::new(memory::Memory::new(bytes, handles.clone())), None, handles)
    }

    /// The journal in a Postgres database, which any number of machines can share. See [`Postgres`].
    #[cfg(feature = "postgres")]
    pub async fn postgres(url: &str) -> Result<Self> {
        Ok(Self::new(Postgres::new(url).connect().await?))
    }

    /// The journal in any store. Big results and old contents of files are kept in a temporary folder.
    pub fn new(store: impl Store) -> Self {
        Self::over(Arc::new(store), None, Arc::default())
    }

    /// As [`new`](Self::new), with a folder for those files that outlasts the program.
    pub fn with_files_in(store: impl Store, folder: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::over(Arc::new(store), Some(own_folder(folder.as_ref())?), Arc::default()))
    }

    fn over(store: Arc<dyn Store>, folder: Option<PathBuf>, handles: Arc<Handles>) -> Self {
        let (temporary, listeners) = Default::default();
        Self(Arc::new(Inner { store, folder, temporary, handles, listeners, fuse: AtomicI64::new(-1) }))
    }

    /// The database under it.
    pub fn store(&self) -> &dyn Store {
        &*self.0.store
    }

    /// An id for a new run, which will not come again and cannot be guessed. None of its letters looks like a digit.
    pub fn new_id() -> String {
        const LETTERS: &[u8; 31] = b"23456789abcdefghjkmnpqrstuvwxyz";
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
        let digits = std::iter::successors(Some(u128::from_le_bytes(bytes)), |rest| Some(rest / 31));
        digits.take(LETTERS_IN_AN_ID).map(|rest| char::from(LETTERS[(rest % 31) as usize])).collect()
    }

    /// The folder for what is kept beside the database.
    pub fn folder(&self) -> Result<PathBuf> {
        if let Some(folder) = self.0.folder.as_deref().or(self.0.temporary.get().map(TempDir::path)) {
            return Ok(folder.to_owned());
        }
        let made = private_temporary_folder().map_err(|error| store_error(&std::env::temp_dir(), &error))?;
        Ok(self.0.temporary.get_or_init(|| made).path().to_owned())
    }

    /// The folder for the files of a run and its forks. It may not exist yet.
    fn files_of(&self, family: &str) -> Result<PathBuf> {
        Ok(self.folder()?.join("files").join(family))
    }

    fn problem(&self, problem: String) -> Error {
        Error::Store { path: self.store().name().into(), problem }
    }

    pub(crate) fn fuse(&self) -> &AtomicI64 {
        &self.0.fuse
    }
}

fn own_folder(folder: &Path) -> Result<PathBuf> {
    private_folder(folder).and_then(|()| folder.real_path()).map_err(|error| store_error(folder, &error))
}

impl fmt::Debug for Journal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Journal").field(&self.store().name()).finish()
    }
}

/// Fails unless `id` can name a run.
pub fn check_id(id: &str) -> Result<()> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.:@".contains(letter);
    if id.is_empty() || id.len() > 128 || id.starts_with('-') || !id.chars().all(is_plain) {
        let rule = "use up to 128 letters, digits and -_.:@, and do not start with a dash";
        return Err(Error::usage(format!("{:?} cannot be a run's id; {rule}", crate::base::text::one_line(id, 140))));
    }
    Ok(())
}
