//! A change as the user sees it before agreeing.

use loopwright::Workspace;
pub(super) use loopwright::text::diff;

const LARGEST_FILE: u64 = 1 << 20;

/// The file's text now. A file that is missing or large counts as empty, so that all that is new is shown.
pub(super) fn present(workspace: &Workspace, path: &str) -> String {
    let is_small_file =
        |path: &std::path::PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE);
    let bytes = workspace.resolve(path).ok().filter(is_small_file).and_then(|path| std::fs::read(path).ok());
    String::from_utf8_lossy(&bytes.unwrap_or_default()).replace("\r\n", "\n")
}
