//! Keeping keys out of results, errors, the journal and child processes.

use std::path::Path;

use bstr::ByteSlice;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// What stands in place of a key.
pub const MARK: &str = "[redacted key]";

/// Local servers take placeholders such as `none` or `lm-studio`. Hiding those would garble ordinary text.
const SHORTEST_KEY: usize = 10;

/// The keys of an agent: those of its models and tools, and those that its program names.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// These keys, but for those of fewer than ten bytes.
    pub fn new(keys: impl IntoIterator<Item = String>) -> Self {
        let mut keys: Vec<String> = keys.into_iter().filter(|key| key.len() >= SHORTEST_KEY).collect();
        // Longest first, or a key that is part of another would leave the rest of that one showing.
        keys.sort_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
        keys.dedup();
        Self(keys)
    }

    /// The keys themselves.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(crate) fn and(&self, more: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(self.0.iter().cloned().chain(more.into_iter().map(Into::into)))
    }

    /// `text`, with [`MARK`] in place of each key.
    pub fn redact(&self, text: String) -> String {
        self.0.iter().fold(text, |text, key| if text.contains(key) { text.replace(key, MARK) } else { text })
    }

    /// Redacts every text within `value`.
    pub(crate) fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            _ => {}
        }
    }

    /// Redacts every text within `data`, whatever its fields.
    pub(crate) fn redact_data<T: Serialize + DeserializeOwned>(&self, data: T) -> T {
        let json = (!self.0.is_empty()).then(|| serde_json::to_value(&data).ok()).flatten();
        let redacted = json.and_then(|mut json| {
            self.redact_json(&mut json);
            T::deserialize(json).ok()
        });
        redacted.unwrap_or(data)
    }

    pub(crate) fn is_in(&self, content: &[u8]) -> bool {
        self.0.iter().any(|key| content.contains_str(key))
    }
}

/// Whether a variable or a header is named like a key, or holds a password.
pub(crate) fn looks_secret(name: &str, value: &str) -> bool {
    names_a_secret(name) || holds_a_password(value)
}

fn names_a_secret(variable: &str) -> bool {
    let words = [
        "KEY",
        "APIKEY",
        "TOKEN",
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "CREDENTIAL",
        "CREDENTIALS",
        "PAT",
        "PASS",
        "PASSPHRASE",
        "PGPASSWORD",
        "AUTH",
        "AUTHORIZATION",
        "AUTHTOKEN",
        "COOKIE",
        "HEADERS",
    ];
    variable.to_uppercase().split(['_', '-']).any(|word| words.contains(&word))
}

/// `.env` and files like it, but not the templates that are meant to be shared.
pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_template = [".example", ".sample", ".template", ".dist"].iter().any(|end| name.ends_with(end));
    (name == ".env" || name.starts_with(".env.")) && !is_template
}

/// As in `postgres://user:password@host`.
fn holds_a_password(value: &str) -> bool {
    value.split_whitespace().any(|word| url::Url::parse(word).is_ok_and(|url| url.password().is_some()))
}
