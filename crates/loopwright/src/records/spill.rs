//! Where text that is too big for the conversation is kept for the model to read.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::storage::{private_folder, store_error};
use crate::base::text::fingerprint;

/// A run's folder of big texts. It has none when the model has no tool to read them with.
#[derive(Debug, Clone)]
pub(crate) struct SpillStore(Option<PathBuf>);

impl SpillStore {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self(folder)
    }

    pub fn folder(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.0.as_ref().is_some_and(|folder| path.starts_with(folder))
    }

    /// Stores `text`, which must have been redacted.
    pub fn put(&self, text: &str) -> Result<()> {
        let Some(folder) = &self.0 else { return Ok(()) };
        let path = place(folder, text);
        let write = || {
            private_folder(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_data()?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        write().map_err(|error| store_error(&path, &error))
    }

    /// The end of a sentence that tells the model where `text` is.
    pub fn directions(&self, text: &str) -> String {
        let directions =
            |folder| format!("; read_file can page through the whole text at {}", place(folder, text).display());
        self.0.as_deref().map(directions).unwrap_or_default()
    }
}

/// Named by content, so that equal results stay equal and a run that repeats itself can be noticed.
fn place(folder: &Path, text: &str) -> PathBuf {
    folder.join(fingerprint(text.as_bytes())).with_extension("txt")
}
