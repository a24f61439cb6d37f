//! The file tools, and the parts that they share.

mod advice;
mod buffers;
mod changed;
mod disk;
mod document;
mod edit;
mod gather;
mod glob;
mod ignored;
mod left_out;
mod list;
mod misses;
mod numbering;
mod page;
mod preview;
mod read;
mod search;
mod seen;
mod syntax;
mod walk;
mod write;

use std::path::PathBuf;

pub use buffers::{Buffers, Editor};
pub use edit::edit_file;
pub use list::list_files;
pub use read::read_file;
pub use search::search_files;
pub use write::write_file;

use loopwright::{Scope, Tool, ToolError, Workspace};

/// Room for the note at the end of a result that was cut.
const NOTE_BYTES: usize = 300;

/// The five tools for a small model, which fills in every argument that it sees and copies line numbers into edits.
pub(super) fn plain() -> [Tool; 5] {
    [read::plain(), write_file(), edit::plain(), list_files(), search::plain()]
}

/// Where `path` really leads.
fn resolve(workspace: &Workspace, path: &str) -> Result<PathBuf, ToolError> {
    workspace.resolve(path).map_err(|error| ToolError::new(format!("Cannot use {path}: {error}. Give another path.")))
}

/// `line` without our keys. Call it before cutting a line, since the gate would not know half of a key.
fn redacted(scope: &Scope, line: &[u8]) -> String {
    scope.secrets().redact(String::from_utf8_lossy(line).into_owned())
}

/// As in `1 line` and `2 lines`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
