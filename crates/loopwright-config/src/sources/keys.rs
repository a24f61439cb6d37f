//! The keys and the sign-in that `login` has stored: one file for each, which only the owner can read.

use std::path::PathBuf;

use loopwright::model::Provider;
use loopwright::model::sign_in::ChatGpt;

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

    /// Stores `key` for the provider of this name, and gives the path of its file.
    pub fn store(&self, provider: &str, key: &str) -> Result<PathBuf> {
        let path = self.path(provider);
        files::write_private(&path, key).map(|()| path)
    }

    /// Whether there was a key to forget.
    pub fn forget(&self, provider: &str) -> Result<bool> {
        let path = self.path(provider);
        let fail = |error| Error::failed(format!("{error}; check the permissions there")).at(path.display());
        Ok(path.exists() && std::fs::remove_file(&path).map(|()| true).map_err(fail)?)
    }

    /// The sign-in with ChatGPT, which may not have been made.
    pub fn chatgpt(&self) -> ChatGpt {
        ChatGpt::at(self.0.join("chatgpt.json"))
    }

    /// The key of a provider that the settings define.
    pub(crate) fn of_named(&self, provider: &str) -> Result<Option<String>> {
        let key = files::read_if_exists(&self.path(provider))?;
        Ok(key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()))
    }

    /// A built-in provider's key is named for its variable, which another provider may share.
    fn path(&self, provider: &str) -> PathBuf {
        match Provider::find(provider) {
            Some(provider) => self.0.join(provider.key_variables[0]),
            None => self.0.join(format!("provider.{}", provider.replace('/', "_"))),
        }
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
