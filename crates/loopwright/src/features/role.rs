//! A kind of sub-agent, as people write it: Markdown with front matter.

use std::sync::Arc;

use serde_json::Value;

use crate::features::front_matter;
use loopwright::model::Model;
use loopwright::{CallPattern, Error, Mode, Result};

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
    /// The tools that it is offered; `None` for all. Only each pattern's tool counts.
    pub tools: Option<Vec<CallPattern>>,
    /// Calls that it must not make.
    pub denied: Vec<CallPattern>,
    /// A stricter mode than its parent's.
    pub mode: Option<Mode>,
    /// Its own limit on steps.
    pub max_steps: Option<u64>,
}

impl Role {
    /// Reads a role's file. `name` is for a file that gives none.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let (fields, body) = front_matter::split(text).map_err(Error::Usage)?;
        let mode = match fields.text("permissionmode").map(|mode| mode.to_lowercase()).as_deref() {
            Some("plan") => Some(Mode::Plan),
            Some("ask") => Some(Mode::Ask),
            Some("auto" | "acceptedits") => Some(Mode::Auto),
            None | Some("default" | "dontask" | "full" | "bypasspermissions") => None,
            Some(other) => {
                return Err(Error::Usage(format!("permissionMode cannot be {other:?}; use plan, ask or auto")));
            }
        };
        let steps = |count: String| count.parse().ok().filter(|count| *count > 0);
        let max_steps = fields.text("maxturns").map(steps);
        Ok(Self {
            name: fields.text("name").unwrap_or(name.to_owned()),
            description: fields.required("description").map_err(Error::Usage)?,
            system: body.trim().to_owned(),
            model_name: fields.text("model").filter(|model| !model.eq_ignore_ascii_case("inherit")),
            model: None,
            tools: fields.get("tools").map(patterns).transpose()?,
            denied: fields.get("disallowedtools").map(patterns).transpose()?.unwrap_or_default(),
            mode,
            max_steps: max_steps
                .map(|steps| steps.ok_or(Error::Usage("maxTurns must be 1 or more".into())))
                .transpose()?,
        })
    }

    pub(super) fn offers(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|pattern| pattern.names(tool)))
    }
}

/// A list, or one text with commas.
fn patterns(field: &Value) -> Result<Vec<CallPattern>> {
    let written: Vec<&str> = match field {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        text => text.as_str().unwrap_or_default().split(',').collect(),
    };
    let pattern = |text: &str| text.parse().map_err(|error| Error::Usage(format!("the tool {text:?}: {error}")));
    written.into_iter().map(str::trim).filter(|text| !text.is_empty()).map(pattern).collect()
}
