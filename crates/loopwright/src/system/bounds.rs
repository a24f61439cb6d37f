//! Which paths are open, guarded or private. The file tools and the sandbox both go by this.

use std::path::{Path, PathBuf};

use crate::base::secrets::is_dotenv;
use crate::base::text::wildcard;
use crate::base::workspace::Workspace;

/// In a project: settings that can start programs.
pub(crate) const PROJECT_SETTINGS: [&str; 2] = [".loopwright", ".mcp.json"];

pub(crate) struct Bounds {
    pub workspace: Workspace,
    /// The folders that the user has granted.
    pub granted: Vec<PathBuf>,
    /// The journal's folder.
    pub data: PathBuf,
    /// Neither read nor written. Links are resolved, and some of these do not exist.
    pub private: Vec<PathBuf>,
    /// Written only with an approval of their own, and never by a command.
    pub guarded: Vec<PathBuf>,
    pub unreadable: Vec<PathPattern>,
    pub unwritable: Vec<PathPattern>,
    /// What allow rules name.
    pub readable: Vec<PathPattern>,
    pub writable: Vec<PathPattern>,
}

impl Bounds {
    /// The workspace and the granted folders.
    pub fn open_folders(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.workspace.root()).chain(self.granted.iter().map(PathBuf::as_path))
    }

    pub fn is_inside(&self, path: &Path) -> bool {
        self.open_folders().any(|folder| path.starts_with(folder))
    }

    /// The deny rule that forbids reading `path`, or writing it. What cannot be read cannot be written.
    pub fn rule_against(&self, path: &Path, writes: bool) -> Option<&str> {
        let mut rules = self.unreadable.iter().chain(self.unwritable.iter().filter(|_| writes));
        rules.find(|pattern| pattern.covers(path)).map(|pattern| pattern.rule.as_str())
    }

    pub fn is_allowed_by_rule(&self, path: &Path, writes: bool) -> bool {
        (if writes { &self.writable } else { &self.readable }).iter().any(|pattern| pattern.covers(path))
    }

    /// Whether `path` holds keys or stored runs. Only a grant of that very place opens it, never one of
    /// the folder around it.
    pub fn is_private(&self, path: &Path) -> bool {
        let is_named =
            |place: &Path| self.readable.iter().any(|pattern| pattern.start.starts_with(place) && pattern.covers(path));
        let is_opened = |place: &Path| {
            is_named(place) || self.open_folders().any(|open| open.starts_with(place) && path.starts_with(open))
        };
        let dotenv = Some(path).filter(|path| is_dotenv(path) && !path.is_dir());
        let mut places =
            self.private.iter().map(PathBuf::as_path).filter(|place| path.starts_with(place)).chain(dotenv);
        // Each process's folder there shows its environment.
        places.any(|place| !is_opened(place)) || (path.starts_with("/proc") && path.components().count() > 3)
    }

    /// Whether what is at `path` could run later, outside the sandbox, or change what a run may do.
    pub fn is_guarded(&self, path: &Path) -> bool {
        let within = self.open_folders().find_map(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
        let is_guarded_name = |name: &std::ffi::OsStr| {
            PROJECT_SETTINGS.iter().chain(&[".git"]).any(|guarded| name.eq_ignore_ascii_case(guarded))
        };
        within.iter().any(is_guarded_name)
            || is_dotenv(path)
            || self.guarded.iter().any(|guarded| path.starts_with(guarded))
    }
}

/// The paths that a rule names, and all under them.
#[derive(Debug, Clone)]
pub(crate) struct PathPattern {
    pub forms: Vec<String>,
    /// The longest path that all of its matches start with.
    pub start: PathBuf,
    pub rule: String,
}

impl PathPattern {
    pub fn names(&self, path: &Path) -> bool {
        self.forms.iter().any(|form| wildcard(form, &path.to_string_lossy()))
    }

    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.names(path))
    }
}
