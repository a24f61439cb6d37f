//! What a rewind could not bring back, so that the gate can ask first.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::ignored::IgnoreRules;
use super::scan::{LARGEST_FILE, Scan, TOO_BIG, read};
use super::tree::{Node, Skip};
use crate::base::secrets::Secrets;
use crate::base::workspace::Workspace;

const GIT_DATA: &str = "snapshots skip git's own data";

pub(crate) struct Coverage {
    workspace: Workspace,
    data: PathBuf,
    secrets: Secrets,
    is_too_big: OnceLock<bool>,
}

impl Coverage {
    pub fn new(workspace: Workspace, data: PathBuf, secrets: Secrets) -> Self {
        Self { workspace, data, secrets, is_too_big: OnceLock::new() }
    }

    /// Why a file that a call names would not be saved. Being ignored by git is no reason there.
    pub fn gap_in_named(&self, path: &Path) -> Option<&'static str> {
        let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        let why = if size > LARGEST_FILE {
            Some(Skip::Huge)
        } else {
            self.secrets.is_in(&read(path, LARGEST_FILE).ok()?).then_some(Skip::Secret)
        };
        why.map(Skip::reason)
    }

    /// The first thing at or under `path` that a snapshot of the workspace would skip, and why.
    pub fn gap_under(&self, path: &Path) -> Option<(PathBuf, &'static str)> {
        let root = self.workspace.root();
        // The rest is the sandbox's to protect, or the user has granted it.
        let path = if root.starts_with(path) { root } else { Some(path).filter(|path| path.starts_with(root))? };
        let within = path.strip_prefix(root).ok()?;
        if *self.is_too_big.get_or_init(|| self.dry_run(root, IgnoreRules::above(root)).is_too_big()) {
            return Some((path.to_owned(), TOO_BIG));
        }
        let (mut rules, mut at) = (IgnoreRules::above(root), root.to_owned());
        for name in within {
            rules.enter(&at);
            at.push(name);
            if name == ".git" || rules.ignores(&at, at.is_dir()) {
                return Some((path.to_owned(), if name == ".git" { GIT_DATA } else { Skip::Ignored.reason() }));
            }
        }
        let scan = self.dry_run(path, rules);
        let skipped = scan.first_skipped.map(|(path, why)| (path, why.reason()));
        skipped
            .or(scan.first_git_data.map(|path| (path, GIT_DATA)))
            .or_else(|| Some((path.to_owned(), self.gap_in_named(path)?)))
    }

    fn dry_run(&self, path: &Path, rules: IgnoreRules) -> Scan<'_> {
        let mut scan = Scan::new(None, &self.secrets, &self.data, Some(rules));
        // Only the store can fail, and a dry run has none.
        let _ = scan.at(path, &Node::Absent);
        scan
    }
}
