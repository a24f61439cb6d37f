//! Which paths are open, closed, guarded or private. The file tools and the sandbox both go by this.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::git::Repository;
use super::home::{Home, Shared};
use crate::base::os::{self, IGNORES_CASE, RealPath, is_within};
use crate::base::secrets::is_dotenv;
use crate::base::text::{composed, wildcard};
use crate::base::workspace::Workspace;

/// In a project: settings that can start programs.
pub(crate) const PROJECT_SETTINGS: [&str; 2] = [".loopwright", ".mcp.json"];
/// Where all of the user's programs keep temporary files.
pub(crate) const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// Tools' settings that can hold a secret, in whatever folder.
const SETTINGS: [&str; 9] =
    [".envrc", ".dev.vars", ".npmrc", ".yarnrc", ".yarnrc.yml", "pip.conf", "uv.toml", ".pypirc", ".condarc"];

pub(crate) struct Bounds {
    pub workspace: Workspace,
    pub repository: Option<Repository>,
    pub home: Option<Home>,
    /// The folders that the user has granted.
    pub granted: Vec<PathBuf>,
    /// The folders that the user has granted for reading.
    pub shown: Vec<PathBuf>,
    /// The journal's folder.
    pub data: PathBuf,
    /// Neither read nor written. Links are resolved, and some of these do not exist.
    pub private: Vec<PathBuf>,
    /// Written only with an approval of their own.
    pub guarded: Vec<PathBuf>,
    /// Patterns for the variables that a command must not set in a `.env`.
    pub guarded_variables: Vec<String>,
    /// Where the workspace's `.env` leads. Under its target's name, a linked one would look like any file.
    pub dotenv: Option<PathBuf>,
    pub unreadable: Vec<PathPattern>,
    pub unwritable: Vec<PathPattern>,
    /// What is read only after a question.
    pub asked: Vec<PathPattern>,
    /// What allow rules name.
    pub readable: Vec<PathPattern>,
    pub writable: Vec<PathPattern>,
    /// Found at first need, which most runs without commands never have.
    pub shared: OnceLock<Shared>,
    pub closed: OnceLock<Vec<PathBuf>>,
}

impl Bounds {
    /// The workspace and the granted folders.
    pub fn open_folders(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.workspace.root()).chain(self.granted.iter().map(PathBuf::as_path))
    }

    pub fn is_inside(&self, path: &Path) -> bool {
        self.open_folders().any(|folder| path.starts_with(folder))
    }

    /// The work tree and the git folder of the workspace's repository. Either can reach past the workspace.
    pub fn repository_folders(&self) -> impl Iterator<Item = &Path> {
        self.repository.iter().flat_map(|repository| [repository.top.as_path(), &repository.git_folder])
    }

    /// The folders of which nothing is read but what is opened by name: homes, and other programs' temporary files.
    pub fn closed_folders(&self) -> &[PathBuf] {
        self.closed.get_or_init(|| {
            let others = TEMPORARY.iter().chain(&["/run/user"]).map(PathBuf::from);
            // Elsewhere, each user has a folder for them.
            let others = others.chain(cfg!(not(target_os = "linux")).then(std::env::temp_dir));
            let all = self.home.iter().flat_map(Home::and_neighbours).chain(others);
            all.filter_map(|folder| folder.real_path().ok()).filter(|folder| !self.is_inside(folder)).collect()
        })
    }

    /// What can be read beside the open folders, even within a closed one.
    pub fn readable_places(&self) -> impl Iterator<Item = &Path> {
        let Shared { toolchains, settings } = self.shared();
        let named = self.readable.iter().filter(|pattern| pattern.names(&pattern.start)).map(|pattern| &pattern.start);
        self.shown
            .iter()
            .chain(toolchains)
            .chain(settings)
            .chain(named)
            .map(PathBuf::as_path)
            .chain(self.repository_folders())
    }

    /// Whether reading `path` needs a grant, although it is not private.
    pub fn is_closed(&self, path: &Path) -> bool {
        let is_opened =
            |closed: &PathBuf| self.readable_places().any(|place| path.starts_with(place) && place.starts_with(closed));
        !self.is_inside(path)
            && self
                .closed_folders()
                .iter()
                .filter(|folder| path.starts_with(folder))
                .max()
                .is_some_and(|closed| !is_opened(closed))
    }

    pub fn shared(&self) -> &Shared {
        let is_writable =
            |path: &Path| self.is_inside(path) || self.repository_folders().any(|folder| path.starts_with(folder));
        self.shared.get_or_init(|| self.home.as_ref().map(|home| home.shared(is_writable)).unwrap_or_default())
    }

    /// The deny rule that forbids reading `path`, or writing it. What cannot be read cannot be written.
    pub fn rule_against(&self, path: &Path, writes: bool) -> Option<&str> {
        let mut rules = self.unreadable.iter().chain(self.unwritable.iter().filter(|_| writes));
        rules.find(|pattern| pattern.covers(path)).map(|pattern| pattern.rule.as_str())
    }

    pub fn is_asked_about(&self, path: &Path) -> bool {
        self.asked.iter().any(|pattern| pattern.covers(path))
    }

    pub fn is_allowed_by_rule(&self, path: &Path, writes: bool) -> bool {
        (if writes { &self.writable } else { &self.readable }).iter().any(|pattern| pattern.covers(path))
    }

    /// Whether `path` holds keys or stored runs. Only a grant of that very place opens it, never one of
    /// the folder around it.
    pub fn is_private(&self, path: &Path) -> bool {
        // Each process's folder there shows its environment.
        (path.starts_with("/proc") && path.components().count() > 3)
            || self.private.iter().any(|place| is_within(path, place, IGNORES_CASE) && !self.is_opened(place, path))
    }

    /// Whether a grant names `place`, or a part of it that holds `path`.
    pub fn is_opened(&self, place: &Path, path: &Path) -> bool {
        let mut folders = self.open_folders().chain(self.shown.iter().map(PathBuf::as_path));
        folders.any(|open| open.starts_with(place) && path.starts_with(open))
            || self.readable.iter().any(|pattern| pattern.start.starts_with(place) && pattern.covers(path))
    }

    /// Whether `path` is a file of settings, whose secrets are masked.
    pub fn holds_settings(&self, path: &Path) -> bool {
        names_settings(path)
            || self.dotenv.iter().chain(&self.shared().settings).any(|known| known.as_os_str() == path.as_os_str())
    }

    /// Whether what is at `path` could run later, outside the sandbox, or change what a run may do.
    pub fn is_guarded(&self, path: &Path) -> bool {
        let within = self.open_folders().find_map(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
        let is_guarded_name =
            |name: &OsStr| PROJECT_SETTINGS.iter().chain(&[".git"]).any(|guarded| name.eq_ignore_ascii_case(guarded));
        within.iter().any(is_guarded_name)
            || path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".env"))
            || self.guarded.iter().any(|guarded| is_within(path, guarded, IGNORES_CASE))
    }
}

/// Whether a file's name is that of a `.env` or of a tool's settings.
pub(crate) fn names_settings(path: &Path) -> bool {
    let is_named = |name: &OsStr, known| name == known || (IGNORES_CASE && name.eq_ignore_ascii_case(known));
    is_dotenv(path) || path.file_name().is_some_and(|name| SETTINGS.iter().any(|known| is_named(name, *known)))
}

/// The paths that a rule names, and all under them.
#[derive(Debug, Clone)]
pub(crate) struct PathPattern {
    /// Each is [`spelled`](Self::spelled), with `*` for any text.
    pub forms: Vec<String>,
    /// The same forms, where `?` or `[…]` in them may stand for one character.
    pub globs: Option<globset::GlobSet>,
    /// Only the globs count, in which `*` fits no `/`.
    pub is_exact: bool,
    pub ignores_case: bool,
    /// The longest path that all of its matches start with.
    pub start: PathBuf,
    pub rule: String,
}

impl PathPattern {
    /// An absolute path as patterns have it: with `/` between its names, and also before a drive.
    pub fn spelled(path: &Path) -> Cow<'_, str> {
        let text = os::slashed(path);
        if path.is_absolute() && !text.starts_with('/') { format!("/{text}").into() } else { text }
    }

    pub fn names(&self, path: &Path) -> bool {
        let stored = Self::spelled(path);
        let text = self.comparable(&stored);
        (!self.is_exact && self.forms.iter().any(|form| wildcard(&self.comparable(form), &text)))
            || self.globs.as_ref().is_some_and(|globs| globs.is_match(path) || globs.is_match(&*text))
    }

    fn comparable<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.ignores_case { os::caseless(text).into() } else { composed(text) }
    }

    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.names(path))
    }
}
