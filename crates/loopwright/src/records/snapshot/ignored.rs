//! Git's ignore rules, read from the files alone, so they hold outside a repository too.

use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// The rules of a folder and those above it, outermost first.
#[derive(Default)]
pub(super) struct IgnoreRules(Vec<Gitignore>);

impl IgnoreRules {
    /// The rules that the repository around `folder` lays on it, if there is one.
    pub fn above(folder: &Path) -> Self {
        let mut rules = Self::default();
        if let Some(levels) = folder.ancestors().position(|folder| folder.join(".git").exists()) {
            let folders: Vec<&Path> = folder.ancestors().take(levels + 1).collect();
            rules.push(folders[levels], ".git/info/exclude");
            folders[1..].iter().rev().for_each(|folder| rules.enter(folder));
        }
        rules
    }

    pub fn enter(&mut self, folder: &Path) {
        self.push(folder, ".gitignore");
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }

    fn push(&mut self, folder: &Path, file: &str) {
        let mut rules = GitignoreBuilder::new(folder);
        // Opening a pipe would hang. A line that cannot be read ignores nothing, which only saves more.
        if folder.join(file).is_file() {
            rules.add(folder.join(file));
        }
        self.0.push(rules.build().unwrap_or_else(|_| Gitignore::empty()));
    }

    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let verdict = self.0.iter().rev().map(|rules| rules.matched(path, is_folder)).find(|found| !found.is_none());
        matches!(verdict, Some(Match::Ignore(_)))
    }
}
