//! Where text that is too big for the conversation is kept for the model to read.

use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::storage::{store_error, write_private};
use crate::base::text::fingerprint;

/// A run's folder of big texts. It has none when the model has no tool to read them with.
#[derive(Debug, Clone)]
pub struct SpillStore(pub(crate) Option<PathBuf>);

impl SpillStore {
    /// The folder, if there is one.
    pub fn folder(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    /// The end of a sentence that tells the model where `text` is, once it has been stored.
    pub fn directions(&self, text: &str) -> String {
        let directions = |path: PathBuf| format!("; read_file can page through the whole text at {}", path.display());
        self.path_of(text).map(directions).unwrap_or_default()
    }

    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.0.as_ref().is_some_and(|folder| path.starts_with(folder))
    }

    /// Stores `text`, which must have been redacted.
    pub(crate) fn put(&self, text: &str) -> Result<()> {
        let Some(path) = self.path_of(text) else { return Ok(()) };
        write_private(&path, text.as_bytes()).map_err(|error| store_error(&path, &error))
    }

    /// Named by content, so that equal results stay equal and a run that repeats itself can be noticed.
    fn path_of(&self, text: &str) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(fingerprint(text.as_bytes())).with_extension("txt"))
    }
}
