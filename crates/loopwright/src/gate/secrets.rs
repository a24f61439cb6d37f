//! Keeping keys out of results, errors, the journal and child processes.

use std::path::Path;

use bstr::ByteSlice;

pub(super) const MARK: &str = "[redacted key]";

/// Local servers take placeholders such as `none` or `lm-studio`. Hiding those would garble ordinary text.
const SHORTEST_KEY: usize = 10;

#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(keys: impl IntoIterator<Item = String>) -> Self {
        let mut keys: Vec<String> = keys.into_iter().filter(|key| key.len() >= SHORTEST_KEY).collect();
        // Longest first, or a key that is part of another would leave the rest of that one showing.
        keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        Self(keys)
    }

    pub fn redact(&self, text: String) -> String {
        self.0.iter().fold(text, |text, key| if text.contains(key) { text.replace(key, MARK) } else { text })
    }

    pub fn is_in(&self, content: &[u8]) -> bool {
        self.0.iter().any(|key| content.contains_str(key))
    }
}

pub(super) fn names_a_secret(variable: &str) -> bool {
    let words = ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "CREDENTIALS", "PAT"];
    variable.to_uppercase().split('_').any(|word| words.contains(&word))
}

/// `.env` and its kin, but not the templates that are meant to be shared.
pub(crate) fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_template = [".example", ".sample", ".template", ".dist"].iter().any(|end| name.ends_with(end));
    (name == ".env" || name.starts_with(".env.")) && !is_template
}
