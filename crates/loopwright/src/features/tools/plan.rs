//! `update_plan`: a checklist that the model keeps for itself.

use schemars::JsonSchema;
use serde::Deserialize;

use loopwright::{Scope, Tool, ToolError};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    items: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    text: String,
    // Not an enum: the gate would refuse `done`, which models write all the time.
    /// pending, in_progress or completed
    status: String,
}

/// Replaces the model's checklist. The latest one is noted under the key `plan`, which outlasts compaction.
pub fn update_plan() -> Tool {
    let description = "Set your whole checklist, for a task with many steps.";
    Tool::scoped("update_plan", description, async |arguments: Arguments, scope: Scope| {
        let checklist = arguments.items.iter().map(line).collect::<Result<Vec<_>, _>>()?.join("\n");
        scope.note("plan", checklist.as_str());
        Ok(if checklist.is_empty() { "The plan is now empty.".to_owned() } else { checklist })
    })
    .read_only()
}

fn line(item: &Item) -> Result<String, ToolError> {
    let text = item.text.trim();
    match item.status.trim().to_lowercase().replace([' ', '-'], "_").as_str() {
        "pending" | "todo" => Ok(format!("[ ] {text}")),
        "in_progress" => Ok(format!("[>] {text} (in progress)")),
        "completed" | "complete" | "done" => Ok(format!("[x] {text}")),
        other => Err(ToolError::new(format!("Unknown status {other:?}. Use pending, in_progress or completed."))),
    }
}
