//! What is taken from one file of another agent.

use std::path::{Path, PathBuf};

use loopwright::CallPattern;
use loopwright::hook::Dialect;
use loopwright::report::{Findings, Report};
use serde_json::{Map, Value, json};

use crate::setting::{MCP_SERVERS, Setting, Source};

/// What other agents' settings forbid, beyond our own options. None of it needs trust.
#[derive(Debug, Clone, Default)]
pub(crate) struct Restrictions {
    /// Each with its text.
    pub ignore_files: Vec<(PathBuf, String)>,
    pub only_calls: Vec<Vec<CallPattern>>,
    pub servers_off: Vec<String>,
    /// A server must be in each of these lists.
    pub only_servers: Vec<Vec<String>>,
    /// By name or by file, each with whether the user may still type it.
    pub skills_off: Vec<(String, bool)>,
    pub excluded_instructions: Vec<String>,
    pub instruction_names: Vec<String>,
    /// The files that forbid working with no questions.
    pub against_full_mode: Vec<PathBuf>,
    /// The files whose restrictions a run could lift by changing them.
    pub guarded: Vec<PathBuf>,
}

impl Restrictions {
    pub fn add(&mut self, other: Self) {
        self.ignore_files.extend(other.ignore_files);
        self.only_calls.extend(other.only_calls);
        self.servers_off.extend(other.servers_off);
        self.only_servers.extend(other.only_servers);
        self.skills_off.extend(other.skills_off);
        self.excluded_instructions.extend(other.excluded_instructions);
        self.instruction_names.extend(other.instruction_names);
        self.against_full_mode.extend(other.against_full_mode);
        self.guarded.extend(other.guarded);
    }
}

pub(crate) struct Reading {
    pub path: PathBuf,
    /// The folder that it is for. `None` for the user's own.
    pub project: Option<PathBuf>,
    pub workspace: PathBuf,
    pub settings: Vec<Setting>,
    pub restrictions: Restrictions,
    pub findings: Findings,
    pub dialect: Dialect,
    pub(super) turns_hooks_off: bool,
}

impl Reading {
    pub(super) fn new(path: PathBuf, project: Option<PathBuf>, workspace: &Path) -> Self {
        let (settings, restrictions, findings) = Default::default();
        let (workspace, dialect) = (workspace.to_owned(), Dialect::ClaudeCode);
        Self { path, project, workspace, settings, restrictions, findings, dialect, turns_hooks_off: false }
    }

    pub(super) fn is_in(&self, folder: &str) -> bool {
        self.path.parent().is_some_and(|parent| parent.ends_with(folder))
    }

    /// Gives one of our options a value, or one more.
    pub(super) fn set(&mut self, name: &str, value: impl Into<String>) {
        let value = value.into();
        match self.settings.iter_mut().find(|setting| setting.name == name) {
            Some(setting) if setting.values.contains(&value) || name == "mode" => {}
            Some(setting) => setting.values.push(value),
            None => self.settings.push(Setting::new(name, value, Source::File(self.path.clone(), 0))),
        }
    }

    pub(super) fn servers(&mut self, servers: Option<Value>) {
        if let Some(servers) = servers.filter(|servers| !is_blank(servers)) {
            self.set(MCP_SERVERS, json!({MCP_SERVERS: servers}).to_string());
        }
    }

    pub(super) fn hooks(&mut self, hooks: Option<Value>) {
        if let Some(hooks) = hooks.filter(|hooks| !is_blank(hooks)) {
            self.set("hooks", json!({"hooks": hooks}).to_string());
        }
    }

    /// The texts in a list that restricts. Anything else in its place is warned of.
    pub(super) fn texts(&mut self, name: &str, list: Option<Value>) -> Vec<String> {
        let items = match list {
            Some(Value::Array(items)) => items,
            other => other.into_iter().filter(|value| !value.is_null()).collect(),
        };
        let text = |item: Value| match item {
            Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            other => {
                self.warn(&format!("{other} in `{name}` is not obeyed; write a list of texts"));
                None
            }
        };
        items.into_iter().filter_map(text).collect()
    }

    pub(super) fn taken(&mut self, text: &str) {
        self.findings.taken(&self.path, text);
    }

    pub(super) fn left(&mut self, text: &str) {
        self.findings.left(&self.path, text);
    }

    pub(super) fn warn(&mut self, text: &str) {
        self.findings.warn(&self.path, text);
    }

    /// Names the fields that nothing has taken. One that only differs in spelling from a restriction is a warning.
    pub(super) fn leave_the_rest(&mut self, fields: &Map<String, Value>, prefix: &str) {
        let rest = fields.iter().filter(|(name, value)| !is_blank(value) && !name.starts_with(['$', '_', '/']));
        let is_restriction = |name: &&String| {
            let words =
                "permissions permission deny denied ask hooks disallowedtools ignorepatterns excludetools exclude";
            loopwright::text::is_among(&name.replace(['_', '-', ' '], "").to_lowercase(), words)
        };
        let (restrictions, others): (Vec<_>, Vec<_>) = rest.map(|(name, _)| name).partition(is_restriction);
        restrictions
            .iter()
            .for_each(|name| self.warn(&format!("`{prefix}{name}` is not obeyed; check its spelling and its place")));
        if !others.is_empty() {
            let names: Vec<String> = others.iter().map(|name| format!("{prefix}{name}")).collect();
            self.left(&format!("{}: loopwright has no such setting, or keeps its own", names.join(", ")));
        }
    }

    /// Takes a table out of `fields`, has `read` take what it can of that, and names the rest.
    pub(super) fn within(
        &mut self,
        fields: &mut Map<String, Value>,
        path: &str,
        read: impl FnOnce(&mut Self, &mut Map<String, Value>),
    ) {
        let name = path.rsplit('.').next().unwrap_or(path);
        if let Some(Value::Object(table)) = fields.get_mut(name) {
            read(self, table);
            self.leave_the_rest(table, &format!("{path}."));
            fields.shift_remove(name);
        }
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}
