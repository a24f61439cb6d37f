//! Taking a table's fields one by one, with errors that name the field.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub type Problem = String;

/// The fields of a table that have not been taken yet.
pub(super) struct Table<'a> {
    name: &'a str,
    fields: Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub fn of(name: &'a str, json: &str) -> Self {
        Self { name, fields: serde_json::from_str(json).unwrap_or_default(), known: Vec::new() }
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
