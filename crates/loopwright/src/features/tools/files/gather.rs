//! Looks at a folder's files on all cores, and keeps the lines that a walk in order of names would have found first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkState};
use parking_lot::RwLock;

use super::left_out::Why;
use super::walk::Walk;

/// The lines that each entry of the walk gives, in order of paths. They stop soon after the first `most`.
///
/// `looker` makes a function for each thread, which gives an entry's lines.
pub(super) fn lines<Look>(walk: &Walk, most: usize, looker: impl Fn() -> Look) -> Vec<String>
where
    Look: FnMut(&DirEntry) -> Vec<String> + Send,
{
    let first = RwLock::new(First { found: BTreeMap::new(), lines: 0, most });
    let scope = &walk.scope;
    walk.builder().build_parallel().run(|| {
        let (mut look, first) = (looker(), &first);
        Box::new(move |entry| {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    walk.left_out.add(Why::Unreadable, path_in(&error).map(|path| scope.workspace().show(path)));
                    return WalkState::Continue;
                }
            };
            if scope.stop().is_cancelled() {
                return WalkState::Quit;
            }
            if first.read().ends_before(entry.path()) {
                return WalkState::Skip;
            }
            let lines = look(&entry);
            if !lines.is_empty() && (entry.depth() == 0 || scope.may_read(entry.path())) {
                first.write().add(entry.into_path(), lines);
            }
            WalkState::Continue
        })
    });
    first.into_inner().found.into_values().flatten().collect()
}

fn path_in(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_in(err),
        _ => None,
    }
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
