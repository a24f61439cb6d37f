//! The keys that `login` has stored: one file for each, named for its variable, which only the owner can read.

use std::path::PathBuf;

use loopwright::model::Provider;

use crate::error::{Error, Result};
use crate::files;
use crate::home::Home;
use crate::setting::{Setting, Source};

/// The user's stored keys.
pub struct StoredKeys(pub(crate) PathBuf);

impl StoredKeys {
    /// Those in `home`.
    pub fn of(home: &Home) -> Self {
        Self(home.data.join("keys"))
    }

    /// Stores `key`, and gives the path of its file.
    pub fn store(&self, provider: &Provider, key: &str) -> Result<PathBuf> {
        let path = self.0.join(provider.key_variables[0]);
        files::write_private(&path, key).map(|()| path)
    }

    /// Whether there was a key to forget.
    pub fn forget(&self, provider: &Provider) -> Result<bool> {
        let path = self.0.join(provider.key_variables[0]);
        let fail = |error| Error::failed(format!("{error}; check the permissions there")).at(path.display());
        Ok(path.exists() && std::fs::remove_file(&path).map(|()| true).map_err(fail)?)
    }

    pub(crate) fn settings(&self) -> Result<Vec<Setting>> {
        let mut settings = Vec::new();
        for file in std::fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if crate::variables::is_key(&name) {
                let key = files::read_if_exists(&file.path())?.filter(|key| !key.trim().is_empty());
                settings.extend(key.map(|key| Setting::new(name, key.trim(), Source::File(file.path(), 1))));
            }
        }
        Ok(settings)
    }
}
