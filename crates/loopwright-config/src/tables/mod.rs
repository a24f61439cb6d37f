//! `[providers.NAME]` and `[models."PROVIDER:NAME"]`. Each is one setting, whose value is the table as JSON.

pub mod entry;
mod named;
mod table;

use loopwright::model::{Connection, Provider};
use serde_json::{Map, Value};

pub use named::Named;

use crate::variables;
use table::Problem;

/// Whether a setting of this name is such a table.
pub fn is_table(name: &str) -> bool {
    name.starts_with("providers.") || name.starts_with("models.")
}

/// The checked tables of a `kind`, which is `providers` or `models`, each as a setting's name and value.
pub fn read_all(kind: &str, tables: Value) -> Result<Vec<(String, String)>, Problem> {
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
        let json = Value::Object(fields).to_string();
        let checked =
            if kind == "models" { entry::read(&name, &json).map(drop) } else { Named::read(&name, &json).map(drop) };
        checked.map(|()| (name, json))
    };
    tables.into_iter().map(setting).collect()
}

/// The keys that stand in a provider's table, or in the variable that it names.
pub fn secrets(name: &str, json: &str) -> Vec<String> {
    let Some(named) = name.starts_with("providers.").then(|| Named::read(name, json).ok()).flatten() else {
        return Vec::new();
    };
    let fields = named.headers.into_iter().chain(named.env).filter(|(name, _)| Connection::is_secret_header(name));
    let in_fields = fields.filter_map(|(_, value)| value.split_whitespace().last().map(str::to_owned));
    let in_variable = named.key_variable.and_then(|name| std::env::var(name).ok());
    named.key.into_iter().chain(in_variable).chain(in_fields.filter(|value| !value.contains("${"))).collect()
}

/// The table on one line, with no key, and no password or query in its address.
pub fn shown(json: &str) -> String {
    let mut fields: Map<String, Value> = serde_json::from_str(json).unwrap_or_default();
    if let Some(Value::String(address)) = fields.get_mut("base_url") {
        *address = variables::without_secrets(address).to_owned();
    }
    let hide = |value: &mut Value| *value = "(hidden)".into();
    for (field, value) in &mut fields {
        match (field.as_str(), value) {
            ("key", key) => hide(key),
            ("headers" | "env", Value::Object(named)) => {
                let secret = named.iter_mut().filter(|(name, _)| Connection::is_secret_header(name));
                // Whoever is asked for trust must see which of their variables would be sent.
                secret.filter(|(_, value)| !value.to_string().contains("${")).for_each(|(_, value)| hide(value));
            }
            _ => {}
        }
    }
    Value::Object(fields).to_string()
}

/// The variable for the address that a table gives a built-in provider, with that address, if it holds no secret.
pub fn moved_address(name: &str, json: &str) -> Option<(String, Vec<String>)> {
    let provider = Provider::find(name.strip_prefix("providers.")?)?;
    let address = Named::read(name, json).ok()?.base_url.filter(|address| !address.contains(['@', '?', '$']))?;
    Some((provider.base_url_variable.to_owned(), vec![address]))
}
