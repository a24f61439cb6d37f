//! Looks at a folder's files on all cores, and keeps the lines that a walk in order of names would have found first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkState};
use parking_lot::RwLock;

use super::walk;
use loopwright::Scope;

/// The lines that each entry under `start` gives, in order of paths. They stop soon after the first `most`.
///
/// `looker` makes a function for each thread, which gives an entry's lines.
pub(super) fn lines<Look>(scope: &Scope, start: &Path, most: usize, looker: impl Fn() -> Look) -> Vec<String>
where
    Look: FnMut(&DirEntry) -> Vec<String> + Send,
{
    let first = RwLock::new(First { found: BTreeMap::new(), lines: 0, most });
    walk::builder(start).build_parallel().run(|| {
        let (mut look, first) = (looker(), &first);
        Box::new(move |entry| {
            let Ok(entry) = entry else { return WalkState::Continue };
            if scope.stop().is_cancelled() {
                return WalkState::Quit;
            }
            let is_closed = || entry.depth() > 0 && !scope.may_read(entry.path());
            if first.read().ends_before(entry.path()) || (walk::is_folder(&entry) && is_closed()) {
                return WalkState::Skip;
            }
            // To judge a path takes as long as to search a small file, so only those with lines are judged.
            let lines = look(&entry);
            if !lines.is_empty() && !is_closed() {
                first.write().add(entry.into_path(), lines);
            }
            WalkState::Continue
        })
    });
    first.into_inner().found.into_values().flatten().collect()
}

/// The fewest entries, from the first, that have more than `most` lines between them.
struct First {
    found: BTreeMap<PathBuf, Vec<String>>,
    lines: usize,
    most: usize,
}

impl First {
    fn ends_before(&self, path: &Path) -> bool {
        self.lines > self.most && self.found.last_key_value().is_some_and(|(last, _)| last.as_path() < path)
    }

    fn add(&mut self, path: PathBuf, lines: Vec<String>) {
        self.lines += lines.len();
        self.found.insert(path, lines);
        while let Some(last) = self.found.last_entry().filter(|last| self.lines - last.get().len() > self.most) {
            self.lines -= last.remove().len();
        }
    }
}
