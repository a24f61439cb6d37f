//! Keeping keys out of results, errors, the journal and child processes.

use std::path::Path;

use bstr::ByteSlice;
use serde_json::Value;

pub(crate) const MARK: &str = "[redacted key]";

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

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn and(&self, others: &Self) -> Self {
        Self::new(self.0.iter().chain(&others.0).cloned())
    }

    pub fn redact(&self, text: String) -> String {
        self.0.iter().fold(text, |text, key| if text.contains(key) { text.replace(key, MARK) } else { text })
    }

    /// Redacts every text within `value`.
    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            _ => {}
        }
    }

    pub fn is_in(&self, content: &[u8]) -> bool {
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
pub(crate) fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_template = [".example", ".sample", ".template", ".dist"].iter().any(|end| name.ends_with(end));
    (name == ".env" || name.starts_with(".env.")) && !is_template
}

/// As in `postgres://user:password@host`.
fn holds_a_password(value: &str) -> bool {
    value.split_whitespace().any(|word| url::Url::parse(word).is_ok_and(|url| url.password().is_some()))
}
