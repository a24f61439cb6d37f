//! A change as the user sees it before agreeing.

pub(super) use loopwright::text::diff;
use loopwright::{Workspace, text};

const LARGEST_FILE: u64 = 1 << 20;

/// The file's text now. A file that is missing or large counts as empty, so that all that is new is shown.
pub(super) fn present(workspace: &Workspace, path: &str) -> String {
    let bytes = workspace.resolve(path).and_then(|path| text::read_bytes(&path, LARGEST_FILE));
    text::decode(&bytes.unwrap_or_default()).text.replace("\r\n", "\n")
}
