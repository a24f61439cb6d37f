//! Keeping keys out of results, errors, the journal and child processes.

mod credentials;
mod judge;
mod settings;

use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use credentials::without_credentials;
pub use judge::looks_secret;
pub(crate) use settings::{Secret, in_settings, in_variable, replaced};

/// What stands in place of a key.
pub const MARK: &str = "[redacted key]";

/// Local servers take placeholders such as `none` or `lm-studio`. Hiding those would garble ordinary text.
const SHORTEST_KEY: usize = 10;

/// The keys of an agent: those of its models and tools, and those that its program names. In a run, also the secrets
/// that its tools have come across.
#[derive(Clone, Default)]
pub struct Secrets {
    keys: Vec<String>,
    found: Found,
}

/// The secrets that a run has come across in files and variables. Each comes with the length of its start that is no
/// secret, as the name in `PIN=1234` is none.
#[derive(Clone, Default)]
pub(crate) struct Found(Arc<RwLock<Vec<(String, usize)>>>);

impl Secrets {
    /// These keys, but for those of fewer than ten bytes.
    pub fn new(keys: impl IntoIterator<Item = String>) -> Self {
        let mut keys: Vec<String> = keys.into_iter().filter(|key| key.len() >= SHORTEST_KEY).collect();
        // Longest first, or a key that is part of another would leave the rest of that one showing.
        keys.sort_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
        keys.dedup();
        Self { keys, found: Found::default() }
    }

    /// What is plainly a key in the environment, or in the text of a `.env`.
    pub fn in_environment_and(dotenv: &str) -> Self {
        let distinctive = |text: &str, found: Vec<Secret>| -> Vec<String> {
            found
                .into_iter()
                .filter(|secret| secret.is_distinctive(text))
                .map(|secret| text[secret.place].to_owned())
                .collect()
        };
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let in_environment = variables.flat_map(|(name, value)| distinctive(&value, in_variable(&name, &value)));
        Self::new(in_environment.chain(distinctive(dotenv, in_settings(dotenv))))
    }

    /// The keys themselves.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(String::as_str)
    }

    pub(crate) fn and(&self, more: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(self.keys.iter().cloned().chain(more.into_iter().map(Into::into))).with(self.found.clone())
    }

    pub(crate) fn with(self, found: Found) -> Self {
        Self { found, ..self }
    }

    /// `text`, with [`MARK`] in place of each key.
    pub fn redact(&self, text: String) -> String {
        let redact = |text, (secret, kept): &(String, usize)| marked(text, secret, *kept);
        self.found.0.read().iter().fold(self.redact_keys(text), redact)
    }

    fn redact_keys(&self, text: String) -> String {
        self.keys.iter().fold(text, |text, key| marked(text, key, 0))
    }

    /// Redacts the keys in every text within `value`.
    pub(crate) fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact_keys(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            _ => {}
        }
    }

    /// Redacts the keys in every text within `data`, whatever its fields.
    pub(crate) fn redact_data<T: Serialize + DeserializeOwned>(&self, data: T) -> T {
        let json = (!self.keys.is_empty()).then(|| serde_json::to_value(&data).ok()).flatten();
        let redacted = json.and_then(|mut json| {
            self.redact_json(&mut json);
            T::deserialize(json).ok()
        });
        redacted.unwrap_or(data)
    }

    pub(crate) fn is_in(&self, content: &[u8]) -> bool {
        self.keys.iter().any(|key| content.contains_str(key))
    }
}

impl Found {
    /// Adds the secrets of `text`. One that could be an ordinary word counts only after its name, and only with
    /// `short_ones`.
    pub fn add(&self, text: &str, secrets: &[Secret], short_ones: bool) {
        let mut all = self.0.write();
        for secret in secrets {
            let value = &text[secret.place.clone()];
            if secret.is_distinctive(text) {
                // A diff or a search shows the lines of a long key one by one.
                let lines = value.lines().filter(|line| line.len() >= SHORTEST_KEY && !line.starts_with("-----"));
                all.extend(lines.chain([value]).map(|line| (line.to_owned(), 0)));
            } else if short_ones && secret.with_name != secret.place {
                all.push((text[secret.with_name.clone()].to_owned(), secret.place.start - secret.with_name.start));
            }
        }
        all.sort_by(|one, other| (other.0.len(), other).cmp(&(one.0.len(), one)));
        all.dedup();
    }

    pub fn has(&self, value: &str) -> bool {
        self.0.read().iter().any(|(secret, kept)| secret[*kept..] == *value)
    }
}

fn marked(text: String, secret: &str, kept: usize) -> String {
    if text.contains(secret) { text.replace(secret, &format!("{}{MARK}", &secret[..kept])) } else { text }
}

/// `.env` and files like it, but not the templates that are meant to be shared.
pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes().to_ascii_lowercase();
    let has_part = |part: &&str| name.split_str(".").any(|word| word == part.as_bytes());
    (name.ends_with(b".env") || name.starts_with(b".env."))
        && !["example", "sample", "template", "dist"].iter().any(has_part)
}
