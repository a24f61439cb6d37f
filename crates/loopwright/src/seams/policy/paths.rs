//! From a policy to the paths that it opens, guards and hides.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::path_rules::Effect::{self, Grants, Restricts};
use super::{CallPattern, Policy};
use crate::base::workspace::Workspace;
use crate::system::bounds::{Bounds, PROJECT_SETTINGS, names_settings};
use crate::system::git::Repository;
use crate::system::home::Home;

/// The journal's folder could be the workspace itself, so its parts are named too.
const STORED: &str = "journal.db journal.db-wal journal.db-shm snapshots changes files locks caches tmp mcp memory";

impl Policy {
    /// A test of whether a file may go into a prompt unasked: no rule is about it, and it is no place for keys.
    pub fn open_files(&self, workspace: &Workspace) -> impl Fn(&Path) -> bool + Send + Sync + use<> {
        let (policy, workspace, bounds) = (self.clone(), workspace.clone(), OnceLock::new());
        move |path| {
            let bounds = bounds.get_or_init(|| policy.bounds(workspace.clone(), workspace.root().join(".git")));
            let is_ruled = bounds.rule_against(path, false).is_some() || bounds.is_asked_about(path);
            !is_ruled && policy.ignoring(path).is_none() && !bounds.is_private(path) && !names_settings(path)
        }
    }

    /// `data` is the journal's folder.
    pub(crate) fn bounds(&self, workspace: Workspace, data: PathBuf) -> Bounds {
        let (root, home) = (workspace.root(), Home::find());
        let repository = Repository::around(root);

        let mut private: Vec<PathBuf> = home.iter().flat_map(Home::credentials).chain(self.private.clone()).collect();
        private.extend(["/run/secrets", "/etc/shadow"].map(PathBuf::from));
        private.push(data.clone());
        private.extend(STORED.split(' ').map(|part| data.join(part)));

        let mut guarded: Vec<PathBuf> = home.iter().flat_map(Home::start_up).chain(self.guarded.clone()).collect();
        let projects = repository.iter().map(|repository| repository.top.as_path()).chain([root]);
        guarded.extend(projects.flat_map(|project| PROJECT_SETTINGS.map(|name| project.join(name))));
        guarded.extend(repository.as_ref().and_then(|repository| repository.hooks.clone()));

        let patterns = |rules: &[CallPattern], is_about: fn(&CallPattern) -> bool, effect: Effect| {
            rules.iter().filter(|rule| is_about(rule)).flat_map(|rule| rule.path_patterns(&workspace, effect)).collect()
        };
        Bounds {
            granted: self.folders.clone(),
            shown: workspace.resolve_all(&self.shown),
            private: workspace.resolve_all(&private),
            guarded: workspace.resolve_all(&guarded),
            guarded_variables: self.guarded_variables.iter().cloned().chain(["LOOPWRIGHT_*".to_owned()]).collect(),
            unreadable: patterns(&self.denied, CallPattern::is_about_reading, Restricts),
            unwritable: patterns(&self.denied, CallPattern::is_about_writing, Restricts),
            asked: patterns(&self.asked, CallPattern::is_about_reading, Restricts),
            readable: patterns(&self.allowed, CallPattern::is_about_reading, Grants),
            writable: patterns(&self.allowed, CallPattern::is_about_writing, Grants),
            dotenv: workspace.resolve(".env").ok(),
            shared: OnceLock::new(),
            closed: OnceLock::new(),
            repository,
            home,
            workspace,
            data,
        }
    }
}
