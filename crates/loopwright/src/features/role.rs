//! A kind of sub-agent, as people write it: Markdown with front matter.

use std::sync::Arc;

use super::front_matter::{self, Fields};
use super::tool_list::ToolList;
use loopwright::model::Model;
use loopwright::report::Fate;
use loopwright::text::one_line;
use loopwright::{CallPattern, Error, Mode, Result};

/// The fields that have no effect here, and how much that matters.
const UNUSED: [(&str, Fate, &str); 8] = [
    ("hooks", Fate::Warning, "a role's own hooks do not run; move them to your settings"),
    ("isolation", Fate::Warning, "`isolation` is not obeyed, so the role works in your folder; --team gives worktrees"),
    ("permission", Fate::Warning, "`permission` is not obeyed; write it as `tools` or `disallowedTools`"),
    ("timeoutmins", Fate::Warning, "`timeout_mins` is not obeyed; use `max_turns`, or --max-seconds"),
    ("mcpservers", Fate::Left, "a role starts no MCP servers of its own, and has those of the run"),
    ("memory", Fate::Left, "a role has no memory of its own"),
    ("effort", Fate::Left, "a role has the run's effort"),
    ("temperature", Fate::Left, "a role has the run's temperature"),
];

/// A kind of sub-agent. It can only narrow the rights of the agent that starts it.
#[derive(Clone, Default)]
pub struct Role {
    /// What the model calls it.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// What is added to its parent's system prompt.
    pub system: String,
    /// The model that its file names. It takes effect once a program has put it in [`model`](Self::model).
    pub model_name: Option<String>,
    /// Its model, if not its parent's.
    pub model: Option<Arc<dyn Model>>,
    /// The only calls that it may make, such as `read_file` and `bash(git diff *)`; `None` for all.
    pub tools: Option<Vec<CallPattern>>,
    /// Calls that it must not make.
    pub denied: Vec<CallPattern>,
    /// A stricter mode than its parent's.
    pub mode: Option<Mode>,
    /// Its own limit on steps.
    pub max_steps: Option<u64>,
}

impl Role {
    /// Reads a role's file. `name` is for a file that gives none. A restriction that would not hold is an error.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let (fields, body) = front_matter::split(text).map_err(Error::Usage)?;
        let (fields, mut broken) = (fields.ok_or(Error::Usage(NO_FRONT_MATTER.into()))?, None);
        let mut note = |fate, text: &str| broken = broken.take().or((fate == Fate::Warning).then(|| text.to_owned()));
        let role = Self::of(name, &fields, body, &mut note).map_err(Error::Usage)?;
        broken.map_or(Ok(role), |why| Err(Error::Usage(why)))
    }

    /// `note` is told of each field that has no effect.
    pub(super) fn of(
        name: &str,
        fields: &Fields,
        body: &str,
        note: &mut dyn FnMut(Fate, &str),
    ) -> Result<Self, String> {
        UNUSED.iter().filter(|(field, ..)| fields.has(field)).for_each(|(_, fate, why)| note(*fate, why));
        let tools = ToolList::of(fields, "tools").or_else(|| ToolList::of(fields, "allowedtools"));
        tools
            .iter()
            .flat_map(|list| &list.malformed)
            .for_each(|entry| note(Fate::Left, &format!("no tool is {entry}")));
        let denied = ToolList::of(fields, "disallowedtools").unwrap_or_default();
        if let Some(entry) = denied.malformed.first() {
            return Err(format!("disallowedTools has {entry}"));
        }
        let steps = |count: String| count.parse().ok().filter(|count| *count > 0).ok_or("maxTurns must be 1 or more");
        let mut role = Self {
            name: one_line(&fields.text("name").unwrap_or(name.to_owned()), 64),
            description: fields.text("description").unwrap_or_else(|| one_line(front_matter::first_words(body), 300)),
            system: body.trim().to_owned(),
            model_name: fields
                .list("model")
                .and_then(|models| models.into_iter().next())
                .filter(|model| !model.eq_ignore_ascii_case("inherit")),
            model: None,
            denied: [denied.patterns, tools.iter().flat_map(|list| list.turned_off.clone()).collect()].concat(),
            tools: tools.filter(|list| !list.is_a_map).map(|list| list.patterns),
            mode: mode(fields)?,
            max_steps: fields.text("maxturns").map(steps).transpose()?,
        };
        if let Some(skills) = fields.list("skills").filter(|skills| !skills.is_empty()) {
            role.system += &format!("\n\nBefore you start, load these skills with load_skill: {}.", skills.join(", "));
            role.tools.iter_mut().for_each(|tools| tools.extend("load_skill".parse().ok()));
        }
        Ok(role)
    }

    pub(super) fn offers(&self, tool: &str) -> bool {
        let is_named = |pattern: &CallPattern| pattern.names(tool) || (tool == "job" && pattern.names("bash"));
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(is_named))
    }
}

pub(super) const NO_FRONT_MATTER: &str = "it has no front matter; start it with its fields between two lines of ---";

fn mode(fields: &Fields) -> Result<Option<Mode>, String> {
    // Cursor's and Codex's ways to say it.
    if fields.restricts("readonly") || fields.text("sandboxmode").is_some_and(|mode| mode == "read-only") {
        return Ok(Some(Mode::Plan));
    }
    match fields.text("permissionmode").map(|mode| mode.to_lowercase()).as_deref() {
        Some("plan") => Ok(Some(Mode::Plan)),
        Some("ask" | "manual") => Ok(Some(Mode::Ask)),
        Some("auto" | "acceptedits") => Ok(Some(Mode::Auto)),
        None | Some("default" | "dontask" | "full" | "bypasspermissions") => Ok(None),
        Some(other) => Err(format!("permissionMode cannot be {other:?}; use plan, ask or auto")),
    }
}
