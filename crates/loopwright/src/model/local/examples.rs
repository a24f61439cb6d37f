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

/// The last is in English, because its language is the one that the model falls back on.
fn all() -> [Example; 4] {
    [
        Example {
            listing: "data/",
            task: "How much is 12 * 12? And please explain why leap seconds exist.",
            steps: vec![
                (
                    "Parts: 1) how much is 12 * 12 2) explain why leap seconds exist. Now 1) how much is 12 * 12",
                    "calculate",
                    json!({"expression": "12 * 12"}),
                    "144",
                ),
                (
                    "Now 2) explain why leap seconds exist",
                    "ask_cloud_expert",
                    json!({"question": "Why do leap seconds exist?"}),
                    "Earth's rotation is uneven, so clocks are adjusted to match it.",
                ),
            ],
            answer: "12 * 12 is 144. Leap seconds exist because Earth's rotation is uneven, so clocks are adjusted to match it.",
        },
        Example {
            listing: "web.log",
            task: "数一下日志里有几个 ERROR，记到 errors.md 里。另外，node 是什么版本？",
            steps: vec![
                (
                    "Parts: 1) 数一下日志里有几个 ERROR 2) 记到 errors.md 里 3) node 是什么版本. Now 1) 数一下日志里有几个 ERROR",
                    "bash",
                    json!({"command": "grep -c ERROR web.log"}),
                    "exit code 0\noutput:\n48",
                ),
                (
                    "Now 2) 记到 errors.md 里",
                    "write_file",
                    json!({"path": "errors.md", "content": "ERROR: 48\n"}),
                    "Wrote errors.md (1 line).",
                ),
                (
                    "Now 3) node 是什么版本",
                    "bash",
                    json!({"command": "node --version"}),
                    "exit code 0\noutput:\nv22.1.0",
                ),
            ],
            answer: "web.log 里有 48 个 ERROR，已记到 errors.md。node 的版本是 v22.1.0。",
        },
        Example {
            listing: "tally.js",
            task: "tally.js stops with an error. Get it working, then call it total.js.",
            steps: vec![
                (
                    "Parts: 1) get tally.js working 2) call it total.js. Now 1) get it working. I run it to see the error.",
                    "bash",
                    json!({"command": "node tally.js"}),
                    "exit code 1\noutput:\ntally.js:2\nTypeError: Assignment to constant variable.",
                ),
                (
                    "Still 1) get it working. The error is in the file, so I read it.",
                    "read_file",
                    json!({"path": "tally.js"}),
                    "const sum = 0;\nsum += 5;\nconsole.log(\"Sum:\", sum);\n",
                ),
                (
                    "Still 1) get it working. sum changes, so const must be let. The file is short, so I write it whole.",
                    "write_file",
                    json!({"path": "tally.js", "content": "let sum = 0;\nsum += 5;\nconsole.log(\"Sum:\", sum);\n"}),
                    "Wrote tally.js (3 lines).",
                ),
                (
                    "Still 1) get it working. I run it again.",
                    "bash",
                    json!({"command": "node tally.js"}),
                    "exit code 0\noutput:\nSum: 5",
                ),
                ("Now 2) call it total.js", "bash", json!({"command": "mv tally.js total.js"}), "exit code 0"),
            ],
            answer: "It changed a const, so I made that a let. It runs now, and is named total.js.",
        },
        Example {
            listing: "app.ini, docs/",
            task: "Double the timeout in the settings, and tell me what is in docs.",
            steps: vec![
                (
                    "Parts: 1) double the timeout in the settings 2) tell what is in docs. Now 1) double the timeout. I \
                     read the file first.",
                    "read_file",
                    json!({"path": "app.ini"}),
                    "user = www\ntimeout = 30\n",
                ),
                (
                    "Still 1) double the timeout",
                    "edit_file",
                    json!({"path": "app.ini", "old": "timeout = 30", "new": "timeout = 60"}),
                    "Edited app.ini at line 2.",
                ),
                ("Now 2) tell what is in docs", "list_files", json!({"directory": "docs"}), "docs/faq.md"),
            ],
            answer: "I changed the timeout in app.ini from 30 to 60. The folder docs holds faq.md.",
        },
    ]
}

/// The turns of the examples that use only `tools`.
pub(super) fn for_tools(tools: &[ToolSpec]) -> Vec<Message> {
    let is_offered = |name: &str| tools.iter().any(|tool| tool.name == name);
    let mut turns = Vec::new();
    for example in all().into_iter().filter(|example| example.steps.iter().all(|(_, tool, ..)| is_offered(tool))) {
        let opening = if turns.is_empty() { "" } else { NEW_TASK };
        turns.push(Message::User(format!("{opening}The folder . holds: {}\n\n{}", example.listing, example.task)));
        for (thought, tool, arguments, result) in example.steps {
            turns.extend([guided_turn(thought, tool, &arguments), Message::ToolResult(result.to_owned())]);
        }
        turns.push(guided_turn("All parts are done.", ANSWER_TOOL, &json!({ANSWER_FIELD: example.answer})));
    }
    turns
}
