//! The placeholders in a skill or a command.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\\?)\$(?:\{(\w+)\}|ARGUMENTS\[([0-9]+)\]|(\w+))|\{\{args\}\}|\{baseDir\}")
        .expect("it is a valid regex")
});

/// `body` with what was `typed` after its name in place. What has no value stays as it is written.
pub(super) fn fill(body: &str, typed: Option<&str>, names: &[String], folder: &Path, project: &Path) -> String {
    let line = typed.unwrap_or_default();
    let words = words(line);
    // Claude Code now counts from `$0`. Its older files and Codex's count from `$1`, and never mention `$0`.
    let first = usize::from(!PLACEHOLDER.captures_iter(body).any(|found| &found[0] == "$0" || found.get(3).is_some()));
    let by_name = |name: &str| match name {
        "ARGUMENTS" => Some(typed.unwrap_or("(what the user asked for)").to_owned()),
        "CLAUDE_SKILL_DIR" | "LOOPWRIGHT_SKILL_DIR" | "SKILL_DIR" => Some(folder.display().to_string()),
        "CLAUDE_PROJECT_DIR" | "LOOPWRIGHT_PROJECT_DIR" | "workspaceFolder" => Some(project.display().to_string()),
        _ if let Ok(place @ 0..10) = name.parse::<usize>() => words.get(place.checked_sub(first)?).cloned(),
        _ if let Some(place) = names.iter().position(|known| known == name) => {
            typed.map(|_| words.get(place).cloned().unwrap_or_default())
        }
        // Codex's form: `/review FILE=a.rs` fills `$FILE`.
        _ => words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned),
    };
    let value = |found: &Captures<'_>| match (&found[0], found.get(2).or(found.get(4)), found.get(3)) {
        ("{{args}}", ..) => by_name("ARGUMENTS"),
        ("{baseDir}", ..) => by_name("SKILL_DIR"),
        (whole, Some(name), _) if whole.starts_with('\\') => {
            let is_placeholder = name.as_str().starts_with(char::is_numeric) || by_name(name.as_str()).is_some();
            is_placeholder.then(|| whole[1..].to_owned())
        }
        (_, Some(name), _) => by_name(name.as_str()),
        (_, _, place) => words.get(place?.as_str().parse::<usize>().ok()?).cloned(),
    };
    PLACEHOLDER
        .replace_all(body, |found: &Captures<'_>| value(found).unwrap_or_else(|| found[0].to_owned()))
        .into_owned()
}

/// The words of `line`, where quotes hold several together. A shell would take `#12` for a comment.
fn words(line: &str) -> Vec<String> {
    let quoted =
        shlex::split(&line.replace('#', "\0")).map(|words| words.iter().map(|word| word.replace('\0', "#")).collect());
    quoted.unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect())
}

/// Whether `body` has commands whose output other agents put in their place. Here they pass the gate as any other.
pub(super) fn has_commands(body: &str) -> bool {
    let starts_a_word = |(at, _): (usize, &str)| body[..at].chars().next_back().is_none_or(char::is_whitespace);
    ["!`", "!{", "```!"].iter().any(|mark| body.match_indices(mark).any(starts_a_word))
}
