//! `config.toml`: options at the top, variables under `[env]`, and a table for each provider or model of one's own.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Spanned, Value};

use crate::error::{Error, Result};
use crate::setting::{Setting, Source, checked};
use crate::{files, tables, variables};

/// A missing file has no settings. An unreadable one is an error, because it may hold a restriction.
pub fn read(path: &Path) -> Result<Vec<Setting>> {
    let text = files::read_if_exists(path)?.unwrap_or_default();
    let source_at = |offset: usize| {
        let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        Source::File(path.to_owned(), line)
    };
    // Only the message: the error's full form quotes the line, which may hold a key.
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
        let place = source_at(error.span().map_or(0, |span| span.start));
        Error::usage(format!("{}; fix this TOML", error.message().trim().replace('\n', ", "))).at(place)
    })?;

    let mut settings: Vec<Setting> = Vec::new();
    for (key, value) in table {
        let source = source_at(key.span().start);
        let name = key.get_ref().trim().to_lowercase().replace('-', "_");
        for setting in entry(name, value, &source).map_err(|problem| Error::usage(problem).at(&source))? {
            if settings.iter().any(|earlier| earlier.name == setting.name) {
                return Err(Error::usage(format!("{} is set twice; remove one", setting.name)).at(source));
            }
            settings.push(setting);
        }
    }
    checked(settings)
}

fn entry(name: String, value: Value, source: &Source) -> std::result::Result<Vec<Setting>, String> {
    let setting = |name: String, value: Value| {
        let values = match value {
            // With no value at all, the default list would be offered.
            Value::Array(items) if items.is_empty() && name == "tools" => Ok(vec!["none".to_owned()]),
            Value::Array(items) => items.into_iter().map(|item| scalar(&name, item)).collect(),
            value => scalar(&name, value).map(|value| vec![value]),
        };
        values.map(|values| Setting { name, values, source: source.clone() })
    };
    match value {
        Value::Table(table) if name == "env" => (table.into_iter())
            .map(|(name, value)| match name.to_uppercase() {
                name if variables::is_read(&name) => setting(name, value),
                _ => Err(format!(
                    "[env] holds {name}, which is no key or address that loopwright reads; options go above [env]"
                )),
            })
            .collect(),
        Value::Table(table) if name == "hooks" || name == "extra_body" => {
            Ok(vec![Setting::new(name, serde_json::json!(table).to_string(), source.clone())])
        }
        value if name == "providers" || name == "models" => {
            let tables = tables::read_all(&name, serde_json::json!(value))?;
            Ok(tables.into_iter().map(|(name, json)| Setting::new(name, json, source.clone())).collect())
        }
        // Another file could change with no change to this one, which is what trust covers.
        _ if name == "hooks" => Err("write hooks as tables, such as [[hooks.PreToolUse]]".to_owned()),
        _ if name == "mcp_config" => {
            Err("put servers in mcp.json beside this file, or in the project's .mcp.json".to_owned())
        }
        value if Setting::option_names().any(|option| option == name) => Ok(vec![setting(name, value)?]),
        _ if variables::is_read(&name.to_uppercase()) => Err(format!("put {} under [env]", name.to_uppercase())),
        _ => {
            let known: Vec<&str> = Setting::option_names().collect();
            Err(format!("there is no setting named {name:?}; use {}, [env], [providers] or [models]", known.join(", ")))
        }
    }
}

fn scalar(name: &str, value: Value) -> std::result::Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Boolean(is_on) if ["team", "plain", "other_agents"].contains(&name) => Ok(is_on.to_string()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        other => Err(format!("{name} takes text or a number, not a value of type {}", other.type_str())),
    }
}
