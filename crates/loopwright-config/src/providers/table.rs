//! `[providers.NAME]` and `[models."PROVIDER:NAME"]`. Each is one setting, whose value is the table as JSON.

use loopwright::model::Connection;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::entry;
use super::named::Named;
use crate::setting::{Setting, Source};

pub(super) type Problem = String;

/// The fields of a table that have not been taken yet.
pub(super) struct Table<'a> {
    name: &'a str,
    fields: Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub fn of(setting: &'a Setting) -> Self {
        Self {
            name: &setting.name,
            fields: serde_json::from_str(setting.value()).unwrap_or_default(),
            known: Vec::new(),
        }
    }

    /// `form` says what the field takes. The error never quotes the value, which may be a key.
    pub fn take<T: DeserializeOwned>(&mut self, field: &'static str, form: &str) -> Result<Option<T>, Problem> {
        self.known.push(field);
        let value = self.fields.shift_remove(field).map(serde_json::from_value).transpose();
        value.map_err(|_| self.wrong(field, form))
    }

    pub fn text(&mut self, field: &'static str) -> Result<Option<String>, Problem> {
        match self.take::<String>(field, "text in quotes")? {
            Some(text) if text.trim().is_empty() => {
                Err(format!("{field} in [{}] is empty; fill it in, or remove it", self.name))
            }
            text => Ok(text.map(|text| text.trim().to_owned())),
        }
    }

    pub fn wrong(&self, field: &str, form: &str) -> Problem {
        format!("{field} in [{}] takes {form}", self.name)
    }

    /// Fails if a field is left.
    pub fn finish(self) -> Result<(), Problem> {
        let unknown = |field| format!("[{}] has no field named {field:?}; use {}", self.name, self.known.join(", "));
        self.fields.keys().next().map(unknown).map_or(Ok(()), Err)
    }
}

/// Whether a setting of this name is such a table.
pub(crate) fn is_table(name: &str) -> bool {
    name.starts_with("providers.") || name.starts_with("models.")
}

/// The checked settings in the table `kind`, which is `providers` or `models`.
pub(crate) fn settings_in(kind: &str, tables: Value, source: &Source) -> Result<Vec<Setting>, Problem> {
    let example = if kind == "models" { r#"[models."openai:gpt-4.1"]"# } else { "[providers.work]" };
    let form = || format!("write {kind} as tables, such as {example}");
    let Value::Object(tables) = tables else { return Err(form()) };
    let setting = |(name, table): (String, Value)| {
        let Value::Object(table) = table else { return Err(form()) };
        let mut fields = Map::new();
        for (field, value) in table {
            if fields.insert(field.trim().to_lowercase().replace('-', "_"), value).is_some() {
                return Err(format!("{field} is set twice in [{kind}.{name}]; remove one"));
            }
        }
        let name = format!("{kind}.{}", name.trim().to_lowercase());
        let setting = Setting::new(name, Value::Object(fields).to_string(), source.clone());
        let checked = if kind == "models" { entry::read(&setting).map(drop) } else { Named::read(&setting).map(drop) };
        checked.map(|()| setting)
    };
    tables.into_iter().map(setting).collect()
}

/// The keys that stand in a provider's table, or in the variable that it names.
pub(crate) fn secrets(setting: &Setting) -> Vec<String> {
    let Some(named) = setting.name.starts_with("providers.").then(|| Named::read(setting).ok()).flatten() else {
        return Vec::new();
    };
    let fields = named.headers.into_iter().chain(named.env).filter(|(name, _)| Connection::is_secret_header(name));
    let in_fields = fields.filter_map(|(_, value)| value.split_whitespace().last().map(str::to_owned));
    let in_variable = named.key_variable.and_then(|name| std::env::var(name).ok());
    named.key.into_iter().chain(in_variable).chain(in_fields.filter(|value| !value.contains("${"))).collect()
}

/// The table on one line, with no key, and no password or query in its address.
pub(crate) fn shown(setting: &Setting) -> String {
    let mut fields = Table::of(setting).fields;
    if let Some(Value::String(address)) = fields.get_mut("base_url") {
        *address = Setting::without_secrets(address).to_owned();
    }
    let hide = |line: String, secret: String| {
        line.replace(&Value::from(secret).to_string().trim_matches('"').to_owned(), "(hidden)")
    };
    secrets(setting).into_iter().filter(|secret| !secret.is_empty()).fold(Value::Object(fields).to_string(), hide)
}
