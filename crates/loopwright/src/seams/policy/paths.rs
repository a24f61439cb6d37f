//! From a policy to the paths that it opens, guards and hides.

use std::path::{Path, PathBuf};

use super::{CallPattern, Mode, Policy};
use crate::base::workspace::Workspace;
use crate::system::bounds::{Bounds, PROJECT_SETTINGS};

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

impl Policy {
    /// `data` is the journal's folder.
    pub(crate) fn bounds(&self, workspace: Workspace, data: PathBuf) -> Bounds {
        let root = workspace.root();
        let in_home = |names: &'static str| names.split_whitespace().map(|name| Path::new("~").join(name));
        let resolved = |paths: Vec<PathBuf>| paths.iter().filter_map(|path| workspace.resolve(path).ok()).collect();

        let mut private: Vec<PathBuf> = in_home(CREDENTIALS).chain(self.private.clone()).collect();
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
                "changes",
                "files",
                "locks",
                "caches",
                "mcp",
                "memory",
            ]
            .map(|part| data.join(part)),
        );

        let mut guarded: Vec<PathBuf> = in_home(START_UP).chain(self.guarded.clone()).collect();
        guarded.extend(PROJECT_SETTINGS.iter().chain(&[".git/hooks"]).map(|name| root.join(name)));
        guarded.extend(crate::system::sandbox::git::hooks_path(root));

        let patterns = |rules: &[CallPattern], is_about: fn(&CallPattern) -> bool, anywhere: &Path| {
            rules.iter().filter(|rule| is_about(rule)).map(|rule| rule.path_pattern(&workspace, anywhere)).collect()
        };
        Bounds {
            granted: self.folders.clone(),
            private: if self.mode == Mode::Full { Vec::new() } else { resolved(private) },
            guarded: resolved(guarded),
            unreadable: patterns(&self.denied, CallPattern::is_about_reading, Path::new("/")),
            unwritable: patterns(&self.denied, CallPattern::is_about_writing, Path::new("/")),
            readable: patterns(&self.allowed, CallPattern::is_about_reading, root),
            writable: patterns(&self.allowed, CallPattern::is_about_writing, root),
            workspace,
            data,
        }
    }
}
