//! Settings from all sources, best first: flags, what a resumed run had, the environment, `.env`, the
//! project's `config.toml`, the user's.

mod always;
mod config;
mod dotenv;
mod home;
mod options;
mod project;
mod saved;
mod setting;
pub mod variables;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use loopwright::Workspace;

pub use always::Always;
pub use home::Home;
pub use options::{OnAsk, Options};
pub use project::{ProjectFile, share_a_provider};
pub use saved::Saved;
pub use setting::{Setting, Source};
use variables::Service;

use crate::input::read_settings_file;
use crate::stop::{Result, Stop};

/// The name of the setting that holds the text of a project's `.mcp.json`.
pub const MCP_SERVERS: &str = "mcpServers";

pub struct Settings {
    pub options: Options,
    pub home: Home,
    pub workspace: PathBuf,
    /// Those in force, and those that they outrank.
    pub all: Vec<Setting>,
    /// Those that wait for `loopwright trust`.
    pub ignored: Vec<Setting>,
    /// Those of other programs, in the environment and in `.env`.
    other_keys: Vec<String>,
    folder: PathBuf,
    untrusted_files: Vec<PathBuf>,
}

/// A service's address and the key that may go there.
pub struct Endpoint {
    pub address: Option<String>,
    pub key: Option<String>,
    /// Why a key that the user has is not sent to this address.
    pub withheld: Option<String>,
}

impl Settings {
    pub fn load(flags: Vec<Setting>, workspace: Option<&Path>, saved: Option<&Saved>) -> Result<Self> {
        let (home, here) = (Home::find()?, current_folder()?);
        let workspace = workspace.or(saved.map(|saved| saved.workspace.as_path())).unwrap_or(&here);
        let workspace = Workspace::open(workspace)?.root().to_owned();
        let folder = saved.and_then(|saved| saved.folder.clone()).unwrap_or_else(|| here.clone());
        let (had_options, had_addresses): (Vec<_>, Vec<_>) =
            saved.into_iter().flat_map(Saved::as_settings).partition(Setting::is_option);
        let (user, user_options) = user_settings(&home)?;

        let mut all = settled(flags, &here)?;
        all.extend(had_options);
        all.extend(settled(checked(variables::from_environment())?, &here)?);
        let (mut ignored, mut untrusted_files) = (Vec::new(), Vec::new());
        for file in ProjectFile::all(&folder, &workspace, &home)?.iter().filter(|file| !file.settings.is_empty()) {
            let is_trusted = file.is_trusted(&user_options, &home);
            let (taken, left): (Vec<_>, Vec<_>) =
                file.settings.iter().cloned().partition(|one| is_trusted || !file.needs_trust(one, &user_options));
            all.extend(settled(taken, &file.folder)?);
            ignored.extend(left);
            untrusted_files.extend((!is_trusted).then(|| file.path.clone()));
        }
        all.extend(settled(user, home.config.parent().unwrap_or(&here))?);
        all.extend(Always::of(&home, &workspace).settings()?);
        // Last, because a server may have moved. Without them, a run on a private server would go on in the cloud.
        all.extend(had_addresses);

        let options = parsed(in_force(&all))?;
        let other_keys = variables::other_keys(&read_settings_file(&folder.join(".env"))?.unwrap_or_default());
        Ok(Self { other_keys, options, home, workspace, all, ignored, folder, untrusted_files })
    }

    /// The setting of this name that is in force.
    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.all.iter().find(|setting| setting.name == name)
    }

    pub fn in_force(&self) -> impl Iterator<Item = &Setting> {
        in_force(&self.all)
    }

    /// An address from an untrusted file gets only a key from that same file.
    pub fn endpoint(&self, service: Service) -> Endpoint {
        let address = self.get(service.address);
        let untrusted = address.and_then(|address| self.untrusted_file(address));
        let is_key = |setting: &&Setting| service.keys.contains(&setting.name.as_str());
        let mut keys: Vec<&Setting> = self.all.iter().filter(is_key).collect();
        let best_source = keys.first().map(|key| key.source.file());
        // Within the best source, the provider's own order of names decides.
        keys.sort_by_key(|key| {
            (Some(key.source.file()) != best_source, service.keys.iter().position(|name| *name == key.name))
        });
        let key = keys.iter().find(|key| untrusted.is_none() || key.source.file() == untrusted);
        let withheld = keys.first().zip(untrusted).filter(|_| key.is_none()).map(|(key, file)| {
            format!(
                "{} is not sent to the address in {}; put a key in that file too, or run `loopwright trust`",
                key.name,
                file.display()
            )
        });
        let value = |setting: &Setting| setting.value().to_owned();
        Endpoint { address: address.map(value), key: key.copied().map(value), withheld }
    }

    fn untrusted_file<'a>(&self, setting: &'a Setting) -> Option<&'a Path> {
        setting.source.file().filter(|file| self.untrusted_files.iter().any(|untrusted| untrusted == file))
    }

    /// Every key that any source holds, whether it is used or not.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let ours = self.all.iter().chain(&self.ignored).filter(|setting| variables::is_key(&setting.name));
        ours.map(Setting::value).chain(self.other_keys.iter().map(String::as_str))
    }

    /// The `.env` that was read, or would be.
    pub fn dotenv(&self) -> PathBuf {
        self.folder.join(".env")
    }

    /// What to store with a run that uses `model`.
    pub fn to_save(&self, model: &str) -> Saved {
        let mut settings: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for setting in self.in_force().filter(|setting| setting.name != MCP_SERVERS) {
            // An address can carry a password or a token.
            let is_plain_address = !variables::is_key(&setting.name) && !setting.value().contains(['@', '?']);
            // A file's grants are read from it again, so that taking one out, or the trust, has its effect.
            let is_files_grant = setting.source.file().is_some()
                && (setting.name.starts_with("allow") || ["hooks", "until"].contains(&&*setting.name));
            if (setting.is_option() && !is_files_grant)
                || (!setting.is_option() && is_plain_address && self.untrusted_file(setting).is_none())
            {
                let values = settings.entry(setting.name.clone()).or_default();
                let new: Vec<String> = setting.values.iter().filter(|value| !values.contains(value)).cloned().collect();
                values.extend(new);
            }
        }
        settings.insert("model".to_owned(), vec![model.to_owned()]);
        Saved { workspace: self.workspace.clone(), folder: Some(self.folder.clone()), settings }
    }

    /// What a schedule keeps: the flags alone, so that later changes to the files have their effect.
    pub fn flags_to_save(&self) -> Saved {
        let flags = self.all.iter().filter(|setting| setting.source == Source::Flag);
        let settings = flags.map(|flag| (flag.name.clone(), flag.values.clone())).collect();
        Saved { workspace: self.workspace.clone(), folder: Some(self.folder.clone()), settings }
    }

    /// One line for each file that has settings which wait for trust.
    pub fn warnings(&self) -> Vec<String> {
        let by_file = self.ignored.chunk_by(|one, other| one.source.file() == other.source.file());
        let warning = |settings: &[Setting]| {
            let names: Vec<&str> = settings.iter().map(|setting| setting.name.as_str()).collect();
            let file = settings[0].source.file().unwrap_or(Path::new("")).display();
            format!(
                "ignored {} in {file}, which is not trusted; read it, then run `loopwright trust`",
                names.join(", ")
            )
        };
        by_file.map(warning).collect()
    }
}

/// The options of a recorded run, under `flags`. No file of settings is read.
pub fn as_recorded(flags: &[Setting], saved: &Saved) -> Result<Options> {
    let mut all = settled(flags.to_vec(), &current_folder()?)?;
    all.extend(saved.as_settings());
    parsed(in_force(&all))
}

/// The user's `config.toml`, and the options in it.
pub fn user_settings(home: &Home) -> Result<(Vec<Setting>, Options)> {
    let settings = read_settings(&home.config, config::parse)?;
    let options = parsed(&settings)?;
    Ok((settings, options))
}

pub fn current_folder() -> Result<PathBuf> {
    std::env::current_dir()
        .map_err(|error| Stop::usage(format!("cannot use the current folder ({error}); change to another")))
}

fn in_force(all: &[Setting]) -> impl Iterator<Item = &Setting> {
    let counts = |(place, setting): &(usize, &Setting)| {
        options::ADDING_UP.contains(&setting.name.as_str())
            || all[..*place].iter().all(|better| better.name != setting.name)
    };
    all.iter().enumerate().filter(counts).map(|(_, setting)| setting)
}

fn parsed<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Result<Options> {
    Setting::parse(settings.into_iter().filter(|setting| setting.is_option())).map_err(|error| {
        let line = error.to_string().lines().next().unwrap_or_default().replace("error: ", "");
        Stop::usage(line).at(Source::Run)
    })
}

fn checked(settings: Vec<Setting>) -> Result<Vec<Setting>> {
    settings.iter().filter(|setting| setting.is_option()).try_for_each(Setting::check)?;
    Ok(settings)
}

fn settled(settings: Vec<Setting>, folder: &Path) -> Result<Vec<Setting>> {
    settings.into_iter().map(|setting| setting.settled(folder)).collect()
}

/// A file that is not there has no settings. One that cannot be read is an error: it may hold a restriction.
fn read_settings(path: &Path, parse: fn(&str, &Path) -> Result<Vec<Setting>>) -> Result<Vec<Setting>> {
    read_settings_file(path)?.map_or(Ok(Vec::new()), |text| checked(parse(&text, path)?))
}

/// Replaces a file in one step, for its owner's eyes only.
pub fn write_private(path: &Path, content: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content.as_bytes())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
