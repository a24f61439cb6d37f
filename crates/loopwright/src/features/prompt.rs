//! The system prompt of the command-line tool, for any agent that wants the same.

use loopwright::Workspace;
use loopwright::text::one_line;

/// Tells a model to act, to look before it guesses, and to report only what happened.
pub const STANDARD: &str = "\
You are an agent that does tasks on the user's computer by calling tools.
- Act: do the work with tool calls. Do not describe commands for the user to run.
- Never guess at files, dates, counts, arithmetic or live facts: get them from a tool.
- Read a file before you change it. Write files with write_file. Use relative paths.
- When a call fails, read the error and try another way.
- Do every part of the task. Then answer briefly, in the user's language, with the facts that were asked for. \
Report only what you really did.";

const ENTRIES_NAMED: usize = 30;
/// A huge folder must not hold up the start.
const ENTRIES_READ: usize = 2_000;

/// The top of the workspace's listing. Its path is left out, because small models mistype it.
pub fn surroundings(workspace: &Workspace) -> String {
    let entries = std::fs::read_dir(workspace.root()).into_iter().flatten().flatten().take(ENTRIES_READ);
    let mut names: Vec<String> = entries
        .map(|entry| {
            let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
            one_line(&entry.file_name().to_string_lossy(), 60) + slash
        })
        .filter(|name| !name.starts_with('.') || name == ".git/")
        .collect();
    names.sort();
    let system = if cfg!(target_os = "macos") { "This is macOS. " } else { "" };
    match names.len() {
        0 => format!("{system}The folder . is empty."),
        1..=ENTRIES_NAMED => format!("{system}The folder . holds: {}", names.join(", ")),
        _ => format!("{system}The folder . holds: {}, and more.", names[..ENTRIES_NAMED].join(", ")),
    }
}
