//! Worked examples for a small model. It copies their habits: list the parts of a task, do one at a time, look
//! before changing, and answer in the user's language. They are part of the prefix that is cached on disk.

use loopwright_core::ToolSpec;
use loopwright_local::Message;
use serde_json::{Value, json};

use super::chat::{ANSWER_FIELD, ANSWER_TOOL, guided_turn};

/// Without it, an example's facts turn up in answers.
pub(super) const NEW_TASK: &str = "A new task, unrelated to the last. ";

struct Example {
    listing: &'static str,
    task: &'static str,
    /// Each is a thought, a tool, its arguments and its result.
    steps: Vec<(&'static str, &'static str, Value, &'static str)>,
    answer: &'static str,
}

fn all() -> [Example; 2] {
    [
        Example {
            listing: "app.ini, docs/",
            task: "Double the timeout in the settings, and tell me which user is set there.",
            steps: vec![
                (
                    "Steps: 1) read app.ini 2) change the timeout 3) answer. Now 1.",
                    "read_file",
                    json!({"path": "app.ini"}),
                    "user = www\ntimeout = 30\n",
                ),
                (
                    "1 is done. Now 2.",
                    "edit_file",
                    json!({"path": "app.ini", "old": "timeout = 30", "new": "timeout = 60"}),
                    "Edited app.ini at line 2.",
                ),
            ],
            answer: "I changed the timeout in app.ini from 30 to 60. The user is www.",
        },
        Example {
            listing: "logs/",
            task: "查一下 logs 目录占多少空间，记到 disk.md 里。另外，node 是什么版本？",
            steps: vec![
                (
                    "Steps: 1) measure logs 2) write the result to disk.md 3) get node's version 4) answer in Chinese. \
                     Now 1.",
                    "bash",
                    json!({"command": "du -sh logs"}),
                    "exit code 0\nstdout:\n48M\tlogs",
                ),
                (
                    "1 is done. Now 2.",
                    "write_file",
                    json!({"path": "disk.md", "content": "logs: 48M\n"}),
                    "Wrote disk.md (1 line).",
                ),
                ("2 is done. Now 3.", "bash", json!({"command": "node --version"}), "exit code 0\nstdout:\nv22.1.0"),
            ],
            answer: "logs 目录占 48M，已记到 disk.md。node 的版本是 v22.1.0。",
        },
    ]
}

/// The turns of the examples that use only `tools`.
pub(super) fn for_tools(tools: &[ToolSpec]) -> Vec<Message> {
    let is_offered = |name: &str| tools.iter().any(|tool| tool.name == name);
    let mut turns = Vec::new();
    for example in all().into_iter().filter(|example| example.steps.iter().all(|(_, tool, ..)| is_offered(tool))) {
        let opening = if turns.is_empty() { "" } else { NEW_TASK };
        turns
            .push(Message::User(format!("{opening}The current folder holds: {}\n\n{}", example.listing, example.task)));
        for (thought, tool, arguments, result) in example.steps {
            turns.extend([guided_turn(thought, tool, &arguments), Message::ToolResult(result.to_owned())]);
        }
        turns.push(guided_turn("All steps are done.", ANSWER_TOOL, &json!({ANSWER_FIELD: example.answer})));
    }
    turns
}
