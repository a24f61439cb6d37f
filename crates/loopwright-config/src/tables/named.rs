//! A provider's table in the settings.

use std::collections::BTreeMap;

use loopwright::model::Provider;
use serde_json::{Map, Value};

use super::table::{Problem, Table};
use crate::options::without_the_conversation;

pub struct Named {
    /// The built-in provider whose format, quirks and catalogue it has.
    pub format: &'static Provider,
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub key_variable: Option<String>,
    pub key_command: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub extra_body: Map<String, Value>,
    /// A cloud's variables, such as `AWS_PROFILE`.
    pub env: BTreeMap<String, String>,
}

impl Named {
    pub fn read(title: &str, json: &str) -> Result<Self, Problem> {
        let (name, mut table) = (title.trim_start_matches("providers."), Table::of(title, json));
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_plain || ["", "local"].contains(&name) {
            return Err(format!("a provider cannot be named {name:?}; take another name, of letters, digits, - and _"));
        }
        let format = table.text("format")?.map(|format| format.to_lowercase());
        let texts = r#"a table of texts, such as { NAME = "value" }"#;
        let named = Self {
            format: Self::format(name, format.as_deref()).map_err(|form| table.wrong("format", &form))?,
            base_url: table.text("base_url")?,
            key: table.text("key")?,
            key_variable: table.text("key_variable")?,
            key_command: table.text("key_command")?,
            headers: table.take("headers", texts)?.unwrap_or_default(),
            extra_body: without_the_conversation(table.take("extra_body", "a table")?.unwrap_or_default())?,
            env: table.take("env", texts)?.unwrap_or_default(),
        };
        let is_a_name = |variable: &String| variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !named.key_variable.iter().all(is_a_name) {
            return Err(table.wrong("key_variable", "the name of a variable, such as WORK_API_KEY"));
        }
        table.finish()?;
        if [&named.key, &named.key_variable, &named.key_command].into_iter().flatten().count() > 1 {
            return Err(format!("[{}] has more than one of key, key_variable and key_command; keep one", title));
        }
        // Otherwise its key would go to OpenAI.
        if named.base_url.is_none() && format.is_none() && Provider::find(name).is_none() {
            return Err(format!("[{}] has no address; add base_url", title));
        }
        Ok(named)
    }

    fn format(name: &str, format: Option<&str>) -> Result<&'static Provider, String> {
        match (Provider::find(name), format) {
            (Some(built_in), format) if format.is_none_or(|format| format == name) => Ok(built_in),
            (Some(_), _) => Err(format!("no other value than {name:?}, since that provider is built in")),
            (None, format) => Provider::find(format.unwrap_or("openai-chat")).ok_or_else(|| {
                let names: Vec<&str> = Provider::all().iter().map(|provider| provider.name).collect();
                format!("the name of a built-in provider: {}", names.join(", "))
            }),
        }
    }
}
