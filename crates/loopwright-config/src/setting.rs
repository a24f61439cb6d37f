//! One setting as it was written, and where.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgAction, CommandFactory, Parser};
use loopwright::secrets::looks_secret;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::{files, tables, variables};

/// The name of the setting that holds the JSON of a file's MCP servers.
pub const MCP_SERVERS: &str = "mcpServers";

/// The options' names, and whether each takes a list.
static NAMES: LazyLock<Vec<(String, bool)>> = LazyLock::new(|| {
    let named = |option: &clap::Arg| (option.get_id().to_string(), matches!(option.get_action(), ArgAction::Append));
    Options::command().get_arguments().map(named).collect()
});

/// A value as it was written.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    /// An option in lower case, such as `max_steps`, or a variable in upper case.
    pub name: String,
    /// One value, or the items of a list.
    pub values: Vec<String>,
    /// Where it was written.
    pub source: Source,
}

/// Where a setting was written.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// The command line.
    Flag,
    /// What a resumed run had.
    Run,
    /// An environment variable.
    Environment,
    /// A file, and the number of the line, or 0 for the file as a whole.
    File(PathBuf, usize),
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => formatter.write_str("the command line"),
            Self::Run => formatter.write_str("the run's settings"),
            Self::Environment => formatter.write_str("the environment"),
            Self::File(path, 0) => path.display().fmt(formatter),
            Self::File(path, line) => write!(formatter, "{} line {line}", path.display()),
        }
    }
}

impl Source {
    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path, _) => Some(path),
            _ => None,
        }
    }
}

/// Never shows a key, or the password or query in an address.
impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = match self.value() {
            _ if self.is_option() => self.values.join(", ").replace('\n', " "),
            json if self.name == MCP_SERVERS => match files::parse_json("", json) {
                Ok(json) => without_keys("", json).to_string(),
                Err(_) => "(not JSON)".to_owned(),
            },
            _ if variables::is_key(&self.name) => "(hidden)".to_owned(),
            _ if tables::is_table(&self.name) => tables::shown(self.value()),
            address => variables::without_secrets(address).to_owned(),
        };
        write!(formatter, "{} = {shown}", self.name)
    }
}

impl Setting {
    /// A setting with one value.
    pub fn new(name: impl Into<String>, value: impl Into<String>, source: Source) -> Self {
        Self { name: name.into(), values: vec![value.into()], source }
    }

    pub(crate) fn option_names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|(name, _)| name.as_str())
    }

    pub(crate) fn is_option(&self) -> bool {
        Self::option_names().any(|name| name == self.name)
    }

    /// Its first value.
    pub fn value(&self) -> &str {
        self.values.first().map_or("", String::as_str)
    }

    /// Reads options into their types.
    pub(crate) fn parse<'a>(settings: impl IntoIterator<Item = &'a Self>) -> std::result::Result<Options, clap::Error> {
        let as_flags = |setting: &'a Self| {
            setting.values.iter().map(move |value| format!("--{}={value}", setting.name.replace('_', "-")))
        };
        Options::try_parse_from([String::new()].into_iter().chain(settings.into_iter().flat_map(as_flags)))
    }

    /// Fails if this option's value is not one that it takes, even where another source outranks it.
    pub fn check(&self) -> Result<()> {
        let takes_a_list = NAMES.iter().any(|(name, is_list)| *name == self.name && *is_list);
        let problem = match Self::parse([self]) {
            _ if self.values.len() != 1 && !takes_a_list => "give one value, not a list".to_owned(),
            Ok(_) => return Ok(()),
            Err(error) => match (std::error::Error::source(&error), error.get(ContextKind::ValidValue)) {
                (Some(cause), _) => cause.to_string(),
                (_, Some(values)) if error.kind() == ErrorKind::InvalidValue => format!("use one of {values}"),
                _ => error.kind().to_string(),
            },
        };
        Err(Error::usage(format!("{} cannot be {:?}: {problem}", self.name, self.values.join(", "))).at(&self.source))
    }

    /// Whether its value names a file to read.
    pub(crate) fn reads_a_file(&self) -> bool {
        self.name == "output_schema"
            || (self.name == "hooks" && !self.value().starts_with('{'))
            || (self.name.ends_with("system") && self.value().starts_with('@'))
    }

    /// Puts files' content in place of their names and makes paths absolute, so that a run that is resumed
    /// later, from elsewhere, has the same settings. Paths count from `folder`.
    pub(crate) fn resolve(mut self, folder: &Path) -> Result<Self> {
        let absolute = |path: &str| match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => folder.join(path),
        };
        if self.reads_a_file() {
            let read = |path: &String| {
                files::read_text(&absolute(path.strip_prefix('@').unwrap_or(path)))
                    .map_err(|error| error.at(&self.name))
            };
            self.values =
                self.values.iter().map(|path| Ok(read(path)?.replace("\r\n", "\n"))).collect::<Result<_>>()?;
        } else if self.name == "allow_dir" || self.name == "mcp_config" {
            self.values = self.values.iter().map(|path| absolute(path).display().to_string()).collect();
        }
        Ok(self)
    }
}

fn without_keys(name: &str, json: Value) -> Value {
    match json {
        Value::String(text) if looks_secret(name, &text) && !text.contains("${") => "(hidden)".into(),
        Value::Array(items) => items.into_iter().map(|item| without_keys("", item)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (name.clone(), without_keys(&name, value))).collect()
        }
        other => other,
    }
}

/// Fails at the first option whose value is wrong.
pub fn checked(settings: Vec<Setting>) -> Result<Vec<Setting>> {
    settings.iter().filter(|setting| setting.is_option()).try_for_each(Setting::check)?;
    Ok(settings)
}
