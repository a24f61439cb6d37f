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
    // Within a repository, the rules of folders above it must not count. Outside one, a .gitignore still does.
    let in_repository = start.ancestors().any(|folder| folder.join(".git").exists());
    WalkBuilder::new(start)
        .hidden(false)
        .git_global(false)
        .require_git(in_repository)
        .max_depth(depth)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| entry.file_name() != ".git" && judge.may_read(entry.path()))
        .build()
        .take_while(|_| !scope.stop().is_cancelled())
        .flatten()
        .filter(|entry| entry.depth() > 0 || !is_folder(entry))
}

/// The entry's path as the other tools take it, with a `/` after a folder.
pub(super) fn label(scope: &Scope, entry: &DirEntry) -> String {
    scope.workspace().show(entry.path()) + if is_folder(entry) { "/" } else { "" }
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// The lines of a result, up to a count and to the room that a result has.
pub(super) struct Listing {
    lines: Vec<String>,
    most_lines: usize,
    room: usize,
    overflowed: bool,
}

impl Listing {
    pub fn new(scope: &Scope, most_lines: usize) -> Self {
        Self { lines: Vec::new(), most_lines, room: scope.output_limit().saturating_sub(NOTE_BYTES), overflowed: false }
    }

    /// Adds the line if it fits, and tells whether it did.
    pub fn push(&mut self, line: String) -> bool {
        self.overflowed |= self.lines.len() == self.most_lines || line.len() >= self.room;
        if !self.overflowed {
            self.room -= line.len() + 1;
            self.lines.push(line);
        }
        !self.overflowed
    }

    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    /// The text, ending in `advice` if lines were left out; `None` if there was nothing to list.
    pub fn finish(mut self, advice: &str) -> Option<String> {
        if self.overflowed {
            self.lines.push(format!("[Only the first {} are shown. {advice}]", self.lines.len()));
        }
        (!self.lines.is_empty()).then(|| self.lines.join("\n"))
    }
}
