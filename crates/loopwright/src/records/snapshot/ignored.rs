//! Folders that are not saved: those that a build makes again and, for a scan, those that git ignores.
//!
//! Git's rules are read from the files alone, so they hold outside a repository too.

use std::io::Read;
use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub(crate) const CACHE_TAG: &str = "CACHEDIR.TAG";
const CACHE_SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";
/// The build files of the tools that name their output `target`.
const BUILD_FILES: [&str; 4] = ["Cargo.toml", "pom.xml", "build.sbt", "project.clj"];

/// Whether `folder` holds only what a build makes again, so that changes in it are not recorded.
pub fn is_expendable(folder: &Path) -> bool {
    let is_beside = |name: &&str| folder.with_file_name(name).exists();
    match folder.file_name().and_then(|name| name.to_str()) {
        Some("node_modules" | "__pycache__") => true,
        // The word is common enough in source trees and data sets.
        Some("target") if BUILD_FILES.iter().any(is_beside) || IgnoreRules::above(folder).ignores(folder) => true,
        _ => has_cache_tag(folder),
    }
}

pub(crate) fn has_cache_tag(folder: &Path) -> bool {
    let (tag, mut start) = (folder.join(CACHE_TAG), [0; CACHE_SIGNATURE.len()]);
    tag.is_file()
        && std::fs::File::open(tag).and_then(|mut tag| tag.read_exact(&mut start)).is_ok()
        && start == *CACHE_SIGNATURE
}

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

    pub fn ignores(&self, folder: &Path) -> bool {
        let verdict = self.0.iter().rev().map(|rules| rules.matched(folder, true)).find(|found| !found.is_none());
        matches!(verdict, Some(Match::Ignore(_)))
    }
}
