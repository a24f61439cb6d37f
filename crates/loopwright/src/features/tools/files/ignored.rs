//! What git leaves out of a folder. Unlike a plain reading of `.gitignore`, that is never a file that it tracks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::RwLock;

use loopwright::{Workspace, git, text};

const LARGEST_FILE: u64 = 1 << 20;

/// The rules for one walk, read as it reaches each folder.
pub(super) struct Ignored(RwLock<HashMap<PathBuf, Arc<Rules>>>);

/// Those of one folder.
struct Rules {
    above: Option<Arc<Rules>>,
    gitignore: Gitignore,
    /// From `.ignore`, which is for search tools, and so also hides what is tracked.
    search_ignore: Gitignore,
    /// The folder is ignored, and entered only for what is tracked in it.
    is_ignored: bool,
    repository: Option<Arc<Repository>>,
}

struct Repository {
    top: PathBuf,
    /// Git is asked only once a rule fits something.
    tracked: OnceLock<Vec<String>>,
}

impl Ignored {
    /// For a walk of the folder `start`.
    pub fn under(start: &Path, workspace: &Workspace) -> Self {
        let outermost = if start.starts_with(workspace.root()) { workspace.root() } else { start };
        let top = git::top_of(start).unwrap_or(outermost);
        let mut below: Vec<&Path> = start.ancestors().take_while(|folder| *folder != top).collect();
        below.reverse();
        let mut rules =
            below.into_iter().fold(Rules::of(top, None), |above, folder| Rules::of(folder, Some(above.into())));
        // Whoever names a folder that is ignored whole wants to see what is in it.
        if start != top && rules.hide_everything(start) {
            rules = Rules::of(start, None);
            if rules.hide_everything(start) {
                (rules.gitignore, rules.search_ignore) = (Gitignore::empty(), Gitignore::empty());
            }
        }
        Self(RwLock::new([(start.to_owned(), rules.into())].into()))
    }

    /// Whether to leave out `path`, which lies under the start.
    pub fn has(&self, path: &Path, is_folder: bool) -> bool {
        let Some(rules) = path.parent().and_then(|folder| self.rules_in(folder)) else { return false };
        let is_tracked = || rules.repository.as_ref().is_some_and(|repository| repository.tracks(path));
        let by_search_ignore = rules.verdict(path, is_folder, |rules| &rules.search_ignore);
        by_search_ignore.unwrap_or_else(|| rules.fit(path, is_folder) && !is_tracked())
    }

    fn rules_in(&self, folder: &Path) -> Option<Arc<Rules>> {
        if let Some(known) = self.0.read().get(folder) {
            return Some(known.clone());
        }
        let rules = Arc::new(Rules::of(folder, Some(self.rules_in(folder.parent()?)?)));
        self.0.write().insert(folder.to_owned(), rules.clone());
        Some(rules)
    }
}

impl Rules {
    fn of(folder: &Path, above: Option<Arc<Self>>) -> Self {
        let is_top = folder.join(".git").exists();
        let above = above.filter(|_| !is_top);
        let own = is_top.then(|| Arc::new(Repository { top: folder.to_owned(), tracked: OnceLock::new() }));
        let excluded = is_top.then(|| git::shared_folder(folder)).flatten().map(|shared| shared.join("info/exclude"));
        Self {
            gitignore: patterns(folder, excluded.into_iter().chain([folder.join(".gitignore")])),
            search_ignore: patterns(folder, [folder.join(".ignore")]),
            is_ignored: above.as_ref().is_some_and(|above| above.fit(folder, true)),
            repository: own.or_else(|| above.as_ref()?.repository.clone()),
            above,
        }
    }

    fn fit(&self, path: &Path, is_folder: bool) -> bool {
        self.is_ignored || self.verdict(path, is_folder, |rules| &rules.gitignore) == Some(true)
    }

    fn hide_everything(&self, folder: &Path) -> bool {
        let any_file = folder.join("\u{fffd}");
        self.fit(&any_file, false) || self.verdict(&any_file, false, |rules| &rules.search_ignore) == Some(true)
    }

    /// Whether the nearest rule that fits `path` ignores it.
    fn verdict(&self, path: &Path, is_folder: bool, kind: fn(&Self) -> &Gitignore) -> Option<bool> {
        let nearest_first = std::iter::successors(Some(self), |rules| rules.above.as_deref());
        let mut verdicts = nearest_first.map(|rules| kind(rules).matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).map(|verdict| verdict.is_ignore())
    }
}

impl Repository {
    /// Whether git tracks `path`, or something in it.
    fn tracks(&self, path: &Path) -> bool {
        let Some(within) = path.strip_prefix(&self.top).ok().and_then(Path::to_str) else { return false };
        let tracked = self.tracked.get_or_init(|| git::tracked_files(&self.top));
        let (first_from, inside) =
            (|start: &str| tracked.get(tracked.partition_point(|file| **file < *start)), format!("{within}/"));
        first_from(within).is_some_and(|file| file == within)
            || first_from(&inside).is_some_and(|file| file.starts_with(&inside))
    }
}

fn patterns(folder: &Path, files: impl IntoIterator<Item = PathBuf>) -> Gitignore {
    let mut builder = None;
    for bytes in files.into_iter().filter_map(|file| text::read_bytes(&file, LARGEST_FILE).ok()) {
        for line in text::decode(&bytes).text.lines() {
            // Git too passes over a pattern that is malformed.
            let _ = builder.get_or_insert_with(|| GitignoreBuilder::new(folder)).add_line(None, line);
        }
    }
    builder.and_then(|builder| builder.build().ok()).unwrap_or_else(Gitignore::empty)
}
