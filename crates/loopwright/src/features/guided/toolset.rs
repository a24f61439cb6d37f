//! The tools on offer, as a guided model is told of them.

use loopwright::core::ToolSpec;
use loopwright::text::{is_among, one_line};
use serde_json::Value;

/// The shell does their work, and each tool more makes a small model worse.
const COVERED_BY_THE_SHELL: &str = "bash list_files read_file search_files";
const COVERED_BY_WRITING: &str = "edit_file write_file";
/// What small models most often get wrong.
const SHELL_NOTES: &str = "
Notes on the shell:
- Write one command or one pipeline, which does or prints exactly what is asked. Let it do all counting and adding.
- find goes through all subfolders. -maxdepth 1 stops that, and -mindepth 1 leaves out the starting folder. \
With no -type it finds both files and folders. ! negates a test. -mmin counts minutes, and -mtime days. -size takes c, k, M or G.
- wc -l after find counts the names. To count what is in the files, put -exec cat {} + before the wc.
- grep -c counts lines, -o prints each match, -v inverts, -i ignores case, -l names the files and -r goes through folders.";
const LONGEST_DESCRIPTION: usize = 300;

#[derive(Clone, Copy)]
pub(super) struct Toolset<'a>(pub &'a [ToolSpec]);

impl<'a> Toolset<'a> {
    pub fn get(self, name: &str) -> Option<&'a ToolSpec> {
        self.0.iter().find(|tool| tool.name == name)
    }

    pub fn has(self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Those that have no move of their own.
    pub fn others(self) -> impl Iterator<Item = &'a ToolSpec> {
        let covers = move |tool: &str, covered: &str, name: &str| self.has(tool) && is_among(name, covered);
        self.0.iter().filter(move |tool| {
            !covers("bash", COVERED_BY_THE_SHELL, &tool.name) && !covers("write_file", COVERED_BY_WRITING, &tool.name)
        })
    }

    /// The part of the system prompt that teaches the moves.
    pub fn instructions(self) -> String {
        let mut lines = vec!["In each reply, think briefly and then make exactly one move:".to_owned()];
        if self.has("bash") {
            lines.push("- A ```bash block. It is run in the current folder, and you get its output. Use it for files, git and the system.".to_owned());
        }
        if self.has("write_file") {
            let what = "the file's new content, or only the functions in it that change";
            lines.push(format!("- A line `File: PATH` and a code block with {what}."));
        }
        if self.others().next().is_some() {
            lines.push("- A line `Call: TOOL {JSON}`, for one of these tools:".to_owned());
            lines.extend(self.others().map(|tool| {
                format!(
                    "  {} {}: {}",
                    tool.name,
                    shape(&tool.parameters),
                    one_line(&tool.description, LONGEST_DESCRIPTION)
                )
            }));
        }
        lines.push(
            "- `Answer: ` and your reply to the user, once the task is done or if it needs no other move.".to_owned(),
        );
        lines.extend(self.has("bash").then(|| SHELL_NOTES.to_owned()));
        lines.join("\n")
    }
}

/// A schema in a few tokens, as in `{"city": string}`. A small model copies it, so what is optional stands apart.
fn shape(schema: &Value) -> String {
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
    match (&schema["enum"], &schema["properties"], &schema["type"]) {
        (Value::Array(choices), ..) => choices.iter().map(Value::to_string).collect::<Vec<_>>().join("|"),
        (_, Value::Object(fields), _) => {
            let field = |(name, field): (&String, &Value)| {
                let about = field["description"].as_str().map(|about| format!(" ({})", one_line(about, 100)));
                format!("\"{name}\": {}{}", shape(field), about.unwrap_or_default())
            };
            let (required, optional): (Vec<_>, Vec<_>) = fields.iter().partition(|(name, _)| is_required(name));
            let [required, optional] =
                [required, optional].map(|all| all.into_iter().map(field).collect::<Vec<_>>().join(", "));
            if optional.is_empty() {
                format!("{{{required}}}")
            } else {
                format!("{{{required}}} (only if needed, add {optional})")
            }
        }
        _ if schema["items"].is_object() => format!("[{}]", shape(&schema["items"])),
        (.., Value::String(kind)) if kind == "object" => "{}".to_owned(),
        (.., Value::String(kind)) => kind.clone(),
        (.., Value::Array(kinds)) => kinds.first().and_then(Value::as_str).unwrap_or("any").to_owned(),
        _ => "any".to_owned(),
    }
}
