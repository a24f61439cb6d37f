//! Walks a folder as git sees it, and gathers a bounded list of lines.

use std::path::Path;

use ignore::{DirEntry, WalkBuilder};

use super::NOTE_BYTES;
use loopwright::Scope;

/// What lies under `start`, sorted, down to `depth`; or `start` itself if it is a file.
///
/// Links are named but not followed. The walk ends early if the task is stopped.
pub(super) fn entries(scope: &Scope, start: &Path, depth: Option<usize>) -> impl Iterator<Item = DirEntry> {
    let judge = scope.clone();
    builder(start)
        .max_depth(depth)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| entry.file_name() != ".git" && judge.may_read(entry.path()))
        .build()
        .take_while(|_| !scope.stop().is_cancelled())
        .flatten()
        .filter(|entry| entry.depth() > 0 || !is_folder(entry))
}

/// A walk that leaves out what git does. It knows nothing of what the run may read.
pub(super) fn builder(start: &Path) -> WalkBuilder {
    // Within a repository, the rules of folders above it must not count. Outside one, a .gitignore still does.
    let in_repository = start.ancestors().any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(start);
    builder
        .hidden(false)
        .git_global(false)
        .require_git(in_repository)
        .filter_entry(|entry| entry.file_name() != ".git");
    builder
}

/// The entry's path as the other tools take it, with a `/` after a folder.
pub(super) fn label(scope: &Scope, entry: &DirEntry) -> String {
    scope.workspace().show(entry.path()) + if is_folder(entry) { "/" } else { "" }
}

pub(super) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// Up to `most` lines, in the room that a result has, and `advice` if there were more. `None` if there were none.
pub(super) fn listing(scope: &Scope, lines: Vec<String>, most: usize, advice: &str) -> Option<String> {
    let mut room = scope.output_limit().saturating_sub(NOTE_BYTES);
    let fits = |line: &&String| room.checked_sub(line.len() + 1).map(|left| room = left).is_some();
    let mut shown: Vec<String> = lines.iter().take(most).take_while(fits).cloned().collect();
    if shown.len() < lines.len() {
        shown.push(format!("[Only the first {} lines are shown. {advice}]", shown.len()));
    }
    (!shown.is_empty()).then(|| shown.join("\n"))
}
