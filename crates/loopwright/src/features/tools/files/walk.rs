//! Walks a folder as git sees it, and gathers a bounded list of lines.

use std::path::Path;
use std::sync::Arc;

use ignore::{DirEntry, WalkBuilder};

use super::NOTE_BYTES;
use super::glob::Glob;
use super::ignored::Ignored;
use super::left_out::{LeftOut, Why};
use loopwright::Scope;

/// One walk of a file or folder. Links are named but not followed.
#[derive(Clone)]
pub(super) struct Walk {
    pub scope: Scope,
    pub left_out: Arc<LeftOut>,
    start: Arc<Path>,
    ignored: Arc<Ignored>,
    /// The files that it does not fit are neither given nor missed.
    glob: Option<Glob>,
    /// To judge a path takes as long as to search a small file, so without rules only those with a result are judged.
    judges_each_file: bool,
}

impl Walk {
    pub fn new(scope: &Scope, start: &Path, glob: Option<Glob>) -> Self {
        let folder = if start.is_dir() { start } else { start.parent().unwrap_or(start) };
        Self {
            scope: scope.clone(),
            left_out: Arc::default(),
            start: start.into(),
            ignored: Ignored::under(folder, scope.workspace()).into(),
            glob,
            judges_each_file: scope.policy().hides_files(),
        }
    }

    /// What lies under the start, sorted, down to `depth`; or the start itself if it is a file.
    pub fn entries(&self, depth: Option<usize>) -> impl Iterator<Item = DirEntry> + use<> {
        let (walk, scope) = (Self { judges_each_file: true, ..self.clone() }, self.scope.clone());
        (walk.builder().max_depth(depth).sort_by_file_name(Ord::cmp).build())
            .take_while(move |_| !scope.stop().is_cancelled())
            .flatten()
            .filter(|entry| entry.depth() > 0 || !is_folder(entry))
    }

    /// Ask [`Scope::may_read`] before you show anything of a file that this gives.
    pub fn builder(&self) -> WalkBuilder {
        let (mut builder, walk) = (WalkBuilder::new(&self.start), self.clone());
        builder.standard_filters(false).filter_entry(move |entry| walk.takes(entry));
        builder
    }

    fn takes(&self, entry: &DirEntry) -> bool {
        let (path, is_folder) = (entry.path(), is_folder(entry));
        if entry.file_name() == ".git" || !(is_folder || entry.path_is_symlink() || self.wants(path)) {
            return false;
        }
        if (is_folder || self.judges_each_file) && !self.scope.may_read(path) {
            self.left_out.add(Why::Closed, None);
            return false;
        }
        let is_ignored = self.ignored.has(path, is_folder);
        if is_ignored {
            self.leave_out(Why::Ignored, entry);
        }
        !is_ignored
    }

    pub fn wants(&self, path: &Path) -> bool {
        self.glob.as_ref().is_none_or(|glob| glob.fits(path))
    }

    pub fn leave_out(&self, why: Why, entry: &DirEntry) {
        if self.scope.may_read(entry.path()) {
            self.left_out.add(why, Some(label(&self.scope, entry)));
        }
    }

    /// Up to `most` lines, in the room that a result has, with `advice` if there were more or `if_none` if there
    /// were none; then what was left out.
    pub fn listing(&self, lines: Vec<String>, most: usize, advice: &str, if_none: impl FnOnce() -> String) -> String {
        // Which files a walk that ends early has come to is a matter of chance.
        let notes = if lines.len() > most { Vec::new() } else { self.left_out.notes() };
        let mut room = self.scope.output_limit().saturating_sub(NOTE_BYTES + notes.join("\n").len());
        let fits = |line: &&String| room.checked_sub(line.len() + 1).map(|left| room = left).is_some();
        let mut shown: Vec<String> = lines.iter().take(most).take_while(fits).cloned().collect();
        if shown.len() < lines.len() {
            shown.push(format!("[Only the first {} lines are shown. {advice}]", shown.len()));
        } else if shown.is_empty() {
            shown.push(if_none());
        }
        [shown, notes].concat().join("\n")
    }
}

/// The entry's path as the other tools take it, with a `/` after a folder.
pub(super) fn label(scope: &Scope, entry: &DirEntry) -> String {
    scope.workspace().show(entry.path()) + if is_folder(entry) { "/" } else { "" }
}

pub(super) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}
