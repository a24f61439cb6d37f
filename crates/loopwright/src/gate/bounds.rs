//! Which paths are open, guarded or private. The file tools and the sandbox both go by this.

use std::path::{Path, PathBuf};

use super::pattern::PathPattern;
use super::{Mode, Policy, is_dotenv};
use crate::Workspace;

/// In the home folder: where keys and passwords are usually kept.
const CREDENTIALS: &str = "
    .ssh .gnupg .password-store .netrc .git-credentials .pgpass .my.cnf .vault-token .bash_history .zsh_history
    .aws .azure .kube .oci .docker .terraform.d .config/gcloud .config/doctl .config/rclone .config/sops .config/op
    .config/gh .config/glab-cli .config/hub .config/git/credentials .config/containers/auth.json .config/github-copilot
    .cargo/credentials .cargo/credentials.toml .npmrc .yarnrc.yml .pypirc .gem/credentials .m2/settings.xml
    .gradle/gradle.properties .nuget/NuGet/NuGet.Config .config/composer/auth.json .config/pypoetry/auth.toml
    .huggingface .cache/huggingface/token .cache/huggingface/stored_tokens .ollama/id_ed25519
    .claude .claude.json .codex .gemini .config/loopwright .local/share/loopwright
    .local/share/keyrings .mozilla .config/google-chrome .config/chromium Library/Keychains";

/// In the home folder: what runs at the next login or in the next shell.
const START_UP: &str = ".bashrc .bash_profile .profile .zshrc .zprofile .zshenv .gitconfig .config/git .config/fish
                        .config/autostart .config/systemd .local/bin .cargo/bin .cargo/config.toml Library/LaunchAgents";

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
    readable: Vec<PathPattern>,
    writable: Vec<PathPattern>,
}

impl Bounds {
    pub fn new(policy: &Policy, workspace: Workspace, data: PathBuf) -> Self {
        let root = workspace.root();
        let in_home = |names: &'static str| names.split_whitespace().map(|name| Path::new("~").join(name));
        let resolved = |paths: Vec<PathBuf>| paths.iter().filter_map(|path| workspace.resolve(path).ok()).collect();

        let mut private: Vec<PathBuf> = in_home(CREDENTIALS).chain(policy.private.clone()).collect();
        private.extend(std::env::var_os("CARGO_HOME").map(|cargo| Path::new(&cargo).join("credentials.toml")));
        private.extend(["/run/secrets", "/etc/shadow"].map(PathBuf::from));
        // Under its target's name, a linked `.env` would look like any file.
        private.extend(Some(root.join(".env")).filter(|link| link.is_symlink() && link.is_file()));
        // The home folder of the program could be the workspace itself, so its parts are named too.
        private.extend(
            [
                "",
                "journal.db",
                "journal.db-wal",
                "journal.db-shm",
                "snapshots",
                "files",
                "locks",
                "caches",
                "mcp",
                "memory",
            ]
            .map(|part| data.join(part)),
        );

        let mut guarded: Vec<PathBuf> = in_home(START_UP).chain(policy.guarded.clone()).collect();
        guarded.extend(PROJECT_SETTINGS.iter().chain(&[".git/hooks"]).map(|name| root.join(name)));
        guarded.extend(crate::sandbox::git::hooks_path(root));

        let patterns = |rules: &[super::CallPattern], is_about: fn(&super::CallPattern) -> bool, anywhere: &Path| {
            rules.iter().filter(|rule| is_about(rule)).map(|rule| rule.path_pattern(&workspace, anywhere)).collect()
        };
        Self {
            granted: policy.folders.clone(),
            private: if policy.mode == Mode::Full { Vec::new() } else { resolved(private) },
            guarded: resolved(guarded),
            unreadable: patterns(&policy.denied, super::CallPattern::is_about_reading, Path::new("/")),
            unwritable: patterns(&policy.denied, super::CallPattern::is_about_writing, Path::new("/")),
            readable: patterns(&policy.allowed, super::CallPattern::is_about_reading, root),
            writable: patterns(&policy.allowed, super::CallPattern::is_about_writing, root),
            workspace,
            data,
        }
    }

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
