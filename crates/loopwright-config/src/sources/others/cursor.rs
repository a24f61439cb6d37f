//! The permissions of Cursor's command line, and the little that is taken from OpenCode.

use serde_json::{Map, Value};

use super::Reading;
use super::rules::with_prefix;

pub(super) fn read(file: &mut Reading, fields: &mut Map<String, Value>) {
    file.within(fields, "permissions", |file, fields| {
        for option in ["deny", "allow"] {
            let rules = file.texts(option, fields.shift_remove(option));
            file.rules(option, rules.into_iter().map(as_in_claude_code));
        }
    });
}

fn as_in_claude_code(rule: String) -> String {
    match rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) {
        Some(("Mcp", target)) => {
            let (server, tool) = target.split_once([':', ',']).unwrap_or((target, "*"));
            format!("mcp__{}__{}", server.trim(), tool.trim())
        }
        // A colon parts the program from its arguments.
        Some(("Shell", command)) => with_prefix(format!("Shell({})", command.replacen(':', " ", 1))),
        Some((tool @ ("Read" | "Write"), path)) if path.starts_with('/') => format!("{tool}(/{path})"),
        _ => rule,
    }
}

pub(super) fn read_opencode(file: &mut Reading, fields: &mut Map<String, Value>) {
    file.servers(fields.shift_remove("mcp"));
    for name in ["permission", "tools"] {
        let restricts =
            |rules: Value| ["\"deny\"", "\"ask\"", "false"].iter().any(|word| rules.to_string().contains(word));
        if fields.shift_remove(name).is_some_and(restricts) {
            file.warn(&format!("`{name}` is not obeyed; write it as `deny` and `ask` in config.toml"));
        }
    }
}
