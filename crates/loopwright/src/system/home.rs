//! The home folder is private, but for the toolchains and settings that work needs.

use std::path::{Path, PathBuf};

use super::git;
use crate::base::os::RealPath;

/// Where keys and passwords are usually kept. These stay closed even where the folder around them is open.
const CREDENTIALS: &str = "
    .ssh .gnupg .password-store .netrc .git-credentials .pgpass .my.cnf .vault-token .bash_history .zsh_history
    .aws .azure .kube .oci .docker .terraform.d .config/gcloud .config/doctl .config/rclone .config/sops .config/op
    .config/gh .config/glab-cli .config/hub .config/git/credentials .config/containers/auth.json .config/github-copilot
    .cargo/credentials .cargo/credentials.toml .pypirc .gem/credentials .local/share/gem/credentials .m2/settings-security.xml
    .config/composer/auth.json .config/pypoetry/auth.toml .local/share/uv/credentials .local/share/mise/.env
    .huggingface .cache/huggingface/token .cache/huggingface/stored_tokens .ollama/id_ed25519
    .claude .claude.json .codex .gemini .config/loopwright .local/share/loopwright
    .local/share/keyrings .mozilla .config/google-chrome .config/chromium Library/Keychains";

/// What runs at the next login or in the next shell.
const START_UP: &str = ".bashrc .bash_profile .profile .zshrc .zprofile .zshenv .gitconfig .config/git .config/fish
                        .config/autostart .config/systemd .local/bin .cargo/bin .cargo/config.toml go/bin Library/LaunchAgents";

/// Tools' settings. Commands read them with their secrets masked.
const SETTINGS: &str = "
    .gitconfig .config/git/config .npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc .pip/pip.conf .config/pip/pip.conf
    .config/uv/uv.toml .config/pypoetry/config.toml .condarc .cargo/config .cargo/config.toml .config/go/env .m2/settings.xml
    .gradle/gradle.properties .nuget/NuGet/NuGet.Config .gemrc .bundle/config .config/mise/config.toml";

/// Installed programs and libraries, and settings that hold no secrets.
const TOOLCHAINS: &str = "
    .cargo .rustup .pyenv .local/lib .local/share/uv .local/share/pipx/venvs .local/share/pipx/shared .local/pipx/venvs
    .local/pipx/shared .local/share/virtualenvs .virtualenvs .conda/envs anaconda3 miniconda3
    miniforge3 micromamba .nvm .volta .fnm .local/share/fnm .local/share/pnpm
    .bun/install .asdf .local/share/mise .rbenv .rvm .gem .local/share/gem .sdkman .jdks .m2 .gradle .nuget/packages .dotnet/sdk
    .dotnet/shared .dotnet/host .dotnet/packs go/pkg .ghcup .opam .nix-profile .local/share/fonts .fonts
    .config/git .gitignore .gitignore_global .gitattributes .editorconfig .tool-versions .python-version .nvmrc .node-version
    .config/ruff .ruff.toml .config/rustfmt .rustfmt.toml .prettierrc .isort.cfg .pylintrc .mypy.ini .config/black .terminfo";

/// The credentials and the toolchains that only this system has.
const OF_THIS_SYSTEM: (&str, &str) = match () {
    () if cfg!(target_os = "macos") => (
        "Library/Cookies Library/Mail Library/Messages Library/Safari",
        "Library/Python Library/Java Library/pnpm Library/Fonts Library/Android/sdk Library/Developer/Toolchains
         Library/Caches/ms-playwright Library/Caches/pypoetry/virtualenvs .CFUserTextEncoding",
    ),
    () if cfg!(windows) => (
        "_netrc AppData/Roaming/gcloud AppData/Roaming/gnupg AppData/Roaming/loopwright AppData/Local/loopwright
         AppData/Roaming/Microsoft/Credentials AppData/Roaming/Microsoft/Protect AppData/Roaming/Mozilla
         AppData/Roaming/Microsoft/Windows/PowerShell AppData/Local/Google/Chrome AppData/Local/Microsoft/Edge",
        "AppData/Local/Programs/Python AppData/Roaming/Python AppData/Roaming/npm/node_modules AppData/Roaming/uv/python",
    ),
    () => ("", ""),
};

/// In the cache folder: what tools download once and then run.
pub(crate) const CACHED_TOOLS: [&str; 7] =
    ["pre-commit", "ms-playwright", "puppeteer", "Cypress", "node/corepack", "pypoetry/virtualenvs", "huggingface/hub"];

/// Beside a folder of programs: what those need. The rest may be someone's project, or a tool's credentials.
const LIBRARIES: &str = "bin lib lib64 libexec include share versions pyvenv.cfg conda-meta envs ssl pkg conf jmods";

/// Variables that name a toolchain's own folder or file.
const PLACES: &str = "CARGO_HOME RUSTUP_HOME PYENV_ROOT NVM_DIR JAVA_HOME GOROOT GOMODCACHE VIRTUAL_ENV CONDA_PREFIX DOTNET_ROOT \
                      ANDROID_HOME PLAYWRIGHT_BROWSERS_PATH PRE_COMMIT_HOME LD_LIBRARY_PATH PKG_CONFIG_PATH PYTHONPATH NODE_PATH \
                      SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT";
/// Variables that move a file of settings.
const MOVED_SETTINGS: &str =
    "GIT_CONFIG_GLOBAL NPM_CONFIG_USERCONFIG npm_config_userconfig PIP_CONFIG_FILE UV_CONFIG_FILE";
const GIT_FILES: [&str; 6] =
    ["excludesFile", "attributesFile", "hooksPath", "template", "templateDir", "allowedSignersFile"];
const MOST_INCLUDES: usize = 32;

/// The user's home folder, with no link in its path.
#[derive(Debug, Clone)]
pub(crate) struct Home(PathBuf);

/// What commands may read of it.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub toolchains: Vec<PathBuf>,
    pub settings: Vec<PathBuf>,
}

impl Home {
    /// A home folder that is `/` cannot be kept private.
    pub fn find() -> Option<Self> {
        std::env::home_dir()?.real_path().ok().filter(|home| home.parent().is_some()).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// It, and the folder of other people's homes unless ours lies deep in one of those.
    pub fn and_neighbours(&self) -> Vec<PathBuf> {
        let is_neighbourhood = |homes: &&Path| !self.0.starts_with(homes) || self.0.parent() == Some(homes);
        ["/home", "/Users"]
            .map(Path::new)
            .into_iter()
            .filter(is_neighbourhood)
            .chain([self.path()])
            .map(Path::to_owned)
            .collect()
    }

    pub fn credentials(&self) -> impl Iterator<Item = PathBuf> {
        self.all(CREDENTIALS)
            .chain(self.all(OF_THIS_SYSTEM.0))
            .chain(variable("CARGO_HOME").map(|cargo| cargo.join("credentials.toml")))
    }

    pub fn start_up(&self) -> impl Iterator<Item = PathBuf> {
        self.all(START_UP)
    }

    pub fn cache(&self) -> PathBuf {
        self.join(".cache")
    }

    /// Commands could have left a link to anywhere in a folder that `is_writable`, so those lead nowhere.
    pub fn shared(&self, is_writable: impl Fn(&Path) -> bool) -> Shared {
        let variable = |name| variable(name).filter(|path| !is_writable(path));
        let mut settings = real(self.all(SETTINGS).chain(MOVED_SETTINGS.split(' ').flat_map(variable)));
        settings.extend(real(variable("CARGO_HOME").map(|cargo| cargo.join("config.toml"))));
        let mut toolchains: Vec<PathBuf> = self
            .all(TOOLCHAINS)
            .chain(self.all(OF_THIS_SYSTEM.1))
            .chain(PLACES.split_whitespace().flat_map(variable))
            .collect();
        toolchains.extend(CACHED_TOOLS.map(|name| self.cache().join(name)));
        toolchains.extend(variable("PATH").flat_map(|folder| self.needed_by(&folder)));

        let mut configs = real(self.all(".gitconfig .config/git/config").chain(variable("GIT_CONFIG_GLOBAL")));
        for _ in 0..MOST_INCLUDES {
            let Some(config) = configs.pop() else { break };
            let named = |names| {
                git::settings(&config, names)
                    .into_iter()
                    .map(|path| self.expand(&path, &config))
                    .filter(|path| !is_writable(path))
            };
            toolchains.extend(named(&GIT_FILES));
            configs.extend(real(named(&["path"])).into_iter().filter(|included| included.is_file()));
            settings.push(config);
        }
        // `PYTHONPATH=~` must not open all of it.
        let too_wide = ["", ".config", ".local", ".local/share", ".cache"].map(|name| self.0.join(name));
        let mut toolchains = real(toolchains);
        toolchains.retain(|folder| !too_wide.iter().any(|wide| wide.starts_with(folder)));
        Shared { toolchains, settings: real(settings) }
    }

    /// A folder on the `PATH`, its libraries, and the same for each program that is linked from it.
    fn needed_by(&self, programs: &Path) -> Vec<PathBuf> {
        let Ok(programs) = programs.real_path() else { return Vec::new() };
        if ["/usr", "/bin", "/sbin", "/opt", "/nix"].iter().any(|system| programs.starts_with(system))
            && !programs.starts_with(&self.0)
        {
            return Vec::new();
        }
        let entries = programs.read_dir().into_iter().flatten().flatten();
        let linked =
            real(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|link| link.path()));
        let mut folders: Vec<&Path> =
            linked.iter().filter_map(|program| program.parent()).chain([programs.as_path()]).collect();
        folders.dedup();
        let libraries = |folder: &&Path| match folder.ancestors().filter(|above| above.ends_with("node_modules")).last()
        {
            Some(modules) => vec![modules.to_owned()],
            None if folder
                .file_name()
                .is_some_and(|name| ["bin", "sbin", "shims", "condabin"].iter().any(|usual| name == *usual)) =>
            {
                LIBRARIES.split(' ').map(|name| folder.with_file_name(name)).collect()
            }
            None => Vec::new(),
        };
        let libraries: Vec<PathBuf> = folders.iter().flat_map(libraries).collect();
        libraries.into_iter().chain(linked).chain([programs]).collect()
    }

    fn all(&self, names: &'static str) -> impl Iterator<Item = PathBuf> {
        names.split_whitespace().map(|name| self.join(name))
    }

    fn join(&self, name: &str) -> PathBuf {
        let bases = [(".config", "XDG_CONFIG_HOME"), (".cache", "XDG_CACHE_HOME"), (".local/share", "XDG_DATA_HOME")];
        let moved = bases.iter().find_map(|(usual, base)| {
            let rest = Path::new(name).strip_prefix(usual).ok()?;
            Some(variable(base).next()?.join(rest))
        });
        moved.unwrap_or_else(|| self.0.join(name))
    }

    fn expand(&self, path: &str, config: &Path) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| config.with_file_name(path), |rest| self.0.join(rest))
    }
}

fn variable(name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: Vec<PathBuf> = std::env::var_os(name).iter().flat_map(std::env::split_paths).collect();
    paths.into_iter().filter(|path| path.is_absolute())
}

/// Those that exist, each once and with no link in it.
fn real(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let paths = paths.into_iter().filter(|path| path.exists()).filter_map(|path| path.real_path().ok());
    paths.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
