//! Settings from all sources, best first: flags, what a resumed run had, the environment, `.env`, the
//! project's `config.toml`, other agents' files in the project, the user's `config.toml`, and theirs at home.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use loopwright::model::Connection;
use loopwright::report::Report;
use loopwright::secrets::Secrets;
use loopwright::{Mode, Policy, Workspace};

use crate::error::{Error, Result};
use crate::home::Home;
use crate::hooks;
use crate::options::{CUMULATIVE, Options};
use crate::setting::{MCP_SERVERS, Setting, Source, checked};
use crate::sources::dotenv;
use crate::sources::{
    Admitted, AllowedRules, ProjectFile, Restrictions, SavedSettings, StoredKeys, environment, own_variable, toml_file,
};
use crate::tables;
use crate::variables::{self, Service};

/// The settings of all sources, merged.
pub struct Settings {
    /// The options that are in force.
    pub options: Options,
    /// The user's folders.
    pub home: Home,
    /// Where tools work.
    pub workspace: PathBuf,
    /// Those in force, and those that they outrank.
    pub(crate) all: Vec<Setting>,
    pub(crate) files: Admitted,
    pub(crate) restrictions: Restrictions,
    /// Other programs' keys, in the environment and in `.env`.
    other_keys: Secrets,
    /// The folder whose `.env` is read. `None` if no file is.
    folder: Option<PathBuf>,
}

/// A service's address and the key that may go there.
pub(crate) struct Endpoint {
    pub address: Option<String>,
    pub key: Option<String>,
    /// Why a key that the user has is not sent to this address.
    pub withheld: Option<String>,
    /// False if the address is from an untrusted file.
    pub is_trusted: bool,
}

impl Settings {
    /// Reads every source. The workspace is by default that of `saved`, or else the current folder.
    pub fn load(flags: Vec<Setting>, workspace: Option<&Path>, saved: Option<&SavedSettings>) -> Result<Self> {
        let (home, here) = (Home::find()?, current_folder()?);
        let workspace = workspace.or(saved.map(|saved| saved.workspace.as_path())).unwrap_or(&here);
        let workspace = Workspace::open(workspace)?.root().to_owned();
        let folder = saved.and_then(|saved| saved.folder.clone()).unwrap_or_else(|| here.clone());
        let (saved_options, saved_addresses): (Vec<_>, Vec<_>) =
            saved.into_iter().flat_map(SavedSettings::as_settings).partition(Setting::is_option);
        let user = toml_file::read(&home.config)?;
        let user_options = parsed(&user)?;

        let mut all = resolve(flags, &here)?;
        all.extend(saved_options);
        all.extend(resolve(checked(environment::settings())?, &here)?);
        let (mut files, mut restrictions, mut at_home) = (Admitted::default(), Restrictions::default(), Vec::new());
        for file in ProjectFile::all(&folder, &workspace, &home)? {
            all.extend(files.admit(file, &user_options, &home)?);
        }
        let choice = all.iter().chain(&user).find(|setting| setting.name == "other_agents");
        if choice.is_none_or(|choice| choice.value() != "false") {
            for mut file in ProjectFile::of_other_agents(&workspace)? {
                restrictions.add(std::mem::take(&mut file.restrictions));
                let is_the_users = matches!(file.foreign, Some((_, None)));
                if is_the_users { &mut at_home } else { &mut all }.extend(files.admit(file, &user_options, &home)?);
            }
        }
        all.extend(StoredKeys::of(&home).settings()?);
        all.extend(resolve(user, home.config_folder())?);
        all.extend(at_home);
        all.extend(AllowedRules::of(&home, &workspace).settings()?);
        // Last, because a server may have moved. Without them, a run on a private server would go on in the cloud.
        all.extend(saved_addresses);

        let options = parsed(in_force(&all))?;
        let other_keys = Secrets::in_environment_and(&dotenv::text_of(&folder.join(".env"), &mut Vec::new()));
        Ok(Self { other_keys, options, home, workspace, all, files, restrictions, folder: Some(folder) })
    }

    /// Flags and the environment alone, for a service that must behave alike on every machine.
    pub fn without_files(flags: Vec<Setting>, home: Home) -> Result<Self> {
        let workspace = current_folder()?;
        let all = resolve([flags, checked(environment::settings())?].concat(), &workspace)?;
        let (options, other_keys) = (parsed(in_force(&all))?, Secrets::in_environment_and(""));
        let (files, restrictions) = Default::default();
        Ok(Self { options, home, workspace, all, other_keys, files, restrictions, folder: None })
    }

    /// The rules that the user has answered "always" to in this workspace.
    pub fn allowed_rules(&self) -> AllowedRules {
        AllowedRules::of(&self.home, &self.workspace)
    }

    /// The setting of this name that is in force.
    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.all.iter().find(|setting| setting.name == name)
    }

    /// Each setting of this name, the best first.
    pub(crate) fn all_named(&self, name: &str) -> impl Iterator<Item = &Setting> {
        self.all.iter().filter(move |setting| setting.name == name)
    }

    pub(crate) fn is_another_agents_at_home(&self, file: &Path) -> bool {
        self.files.others.iter().any(|(path, _, project)| path == file && project.is_none())
    }

    pub(crate) fn hooks(&self, report: &mut dyn Report) -> Result<Vec<loopwright::hook::CommandHook>> {
        hooks::all(self.in_force(), &self.files.others, report)
    }

    /// `policy`, with every restriction of these settings.
    pub(crate) fn restricted(&self, policy: Policy) -> Policy {
        let policy = self.options.deny.iter().cloned().fold(policy, Policy::deny);
        let policy = self.options.ask.iter().cloned().fold(policy, Policy::ask);
        let policy = self.restrictions.only_calls.iter().cloned().fold(policy, Policy::only);
        let policy = self.restrictions.guarded.iter().fold(policy, Policy::guard);
        self.restrictions.ignore_files.iter().fold(policy, |policy, (path, text)| policy.ignore_file(path, text))
    }

    /// The settings that no better source outranks.
    pub fn in_force(&self) -> impl Iterator<Item = &Setting> {
        in_force(&self.all)
    }

    /// The mode that an accepted plan is carried out in: `auto`, unless the user's usual one is `ask`.
    pub(crate) fn mode_after_planning(&self) -> Mode {
        let modes = self.all.iter().filter(|setting| setting.name == "mode");
        let usual = modes.filter_map(|setting| setting.value().parse().ok()).find(|mode| *mode != Mode::Plan);
        usual.unwrap_or(Mode::Auto).min(Mode::Auto)
    }

    /// An address from an untrusted file gets only a key from that same file.
    pub(crate) fn endpoint(&self, service: Service) -> Endpoint {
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
        let unusable = |names: &[&str]| self.files.unusable.iter().find(|line| names.contains(&line.name.as_str()));
        let lost_address = unusable(&[service.address]).filter(|_| address.is_none());
        let lost = lost_address.or(unusable(service.keys).filter(|_| key.is_none())).map(|line| line.message.clone());
        let value = |setting: &Setting| setting.value().to_owned();
        // A key beside that address was meant for it, and not for the usual one.
        let is_beside_it =
            |key: &&Setting| lost_address.is_some() && key.source.file().is_some_and(|file| file.ends_with(".env"));
        let key = key.copied().filter(|key| !is_beside_it(key)).map(value);
        Endpoint { address: address.map(value), key, withheld: lost.or(withheld), is_trusted: untrusted.is_none() }
    }

    /// A variable of any name, from the environment or else from a `.env` that the user wrote.
    pub(crate) fn variable(&self, name: &str) -> Result<Option<String>> {
        let set = self.get(name).map(|setting| setting.value().to_owned()).or_else(|| std::env::var(name).ok());
        match (set.filter(|value| !value.trim().is_empty()), &self.folder) {
            (None, Some(folder)) => own_variable(folder, name),
            (set, _) => Ok(set),
        }
    }

    /// The folder that the paths in this `config.toml` count from.
    pub(crate) fn folder_of(&self, file: &Path) -> Option<PathBuf> {
        file.ancestors().nth(if file == self.home.config { 1 } else { 2 }).map(Path::to_owned)
    }

    fn untrusted_file<'a>(&self, setting: &'a Setting) -> Option<&'a Path> {
        setting.source.file().filter(|file| self.files.untrusted.iter().any(|untrusted| untrusted == file))
    }

    /// Every key that any source holds, whether it is used or not.
    pub(crate) fn keys(&self) -> impl Iterator<Item = String> {
        let in_tables = self.all.iter().flat_map(|setting| tables::secrets(&setting.name, setting.value()));
        let ours = self.all.iter().chain(&self.files.ignored).filter(|setting| variables::is_key(&setting.name));
        ours.map(Setting::value).chain(self.other_keys.keys()).map(str::to_owned).chain(in_tables)
    }

    /// What to store with a run that uses `model`.
    pub(crate) fn to_save(&self, model: &str) -> SavedSettings {
        let mut settings: BTreeMap<String, Vec<String>> = BTreeMap::new();
        // A table is read from its file again, since it can hold a key or a command.
        for setting in self.in_force().filter(|setting| setting.name != MCP_SERVERS && !tables::is_table(&setting.name))
        {
            // An address can carry a password or a token.
            let is_plain_address = !variables::is_key(&setting.name) && !setting.value().contains(['@', '?']);
            // A file's grants are read from it again, so that taking one out, or the trust, has its effect.
            let is_files_grant = setting.source.file().is_some()
                && (setting.name.starts_with("allow") || ["hooks", "until"].contains(&&*setting.name));
            if (setting.is_option() && !is_files_grant)
                || (!setting.is_option() && is_plain_address && self.untrusted_file(setting).is_none())
            {
                let values = settings.entry(setting.name.clone()).or_default();
                let is_secret = |value: &str| {
                    setting.name == "header" && value.split(':').next().is_some_and(Connection::is_secret_header)
                };
                let new = setting.values.iter().filter(|value| !values.contains(value) && !is_secret(value));
                let new: Vec<String> = new.cloned().collect();
                values.extend(new);
            }
        }
        settings.extend(self.in_force().filter_map(|setting| tables::moved_address(&setting.name, setting.value())));
        settings.insert("model".to_owned(), vec![model.to_owned()]);
        SavedSettings { workspace: self.workspace.clone(), folder: self.folder.clone(), settings }
    }

    /// What a schedule keeps: the flags alone, so that later changes to the files have their effect.
    pub fn flags_to_save(&self) -> SavedSettings {
        let flags = self.all.iter().filter(|setting| setting.source == Source::Flag);
        let settings = flags.map(|flag| (flag.name.clone(), flag.values.clone())).collect();
        SavedSettings { workspace: self.workspace.clone(), folder: self.folder.clone(), settings }
    }
}

/// The options of a recorded run, under `flags`. No file of settings is read.
pub fn recorded_options(flags: &[Setting], saved: &SavedSettings) -> Result<Options> {
    let mut all = resolve(flags.to_vec(), &current_folder()?)?;
    all.extend(saved.as_settings());
    parsed(in_force(&all))
}

/// The options in the user's `config.toml`.
pub fn user_options(home: &Home) -> Result<Options> {
    parsed(&toml_file::read(&home.config)?)
}

/// The current folder, or an error with advice.
pub fn current_folder() -> Result<PathBuf> {
    std::env::current_dir()
        .map_err(|error| Error::usage(format!("cannot use the current folder ({error}); change to another")))
}

fn in_force(all: &[Setting]) -> impl Iterator<Item = &Setting> {
    let counts = |(place, setting): &(usize, &Setting)| {
        CUMULATIVE.contains(&setting.name.as_str()) || all[..*place].iter().all(|better| better.name != setting.name)
    };
    all.iter().enumerate().filter(counts).map(|(_, setting)| setting)
}

fn parsed<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Result<Options> {
    let options = settings.into_iter().filter(|setting| setting.is_option());
    Setting::parse(options).map_err(|error| Error::from(error).at(Source::Run))
}

fn resolve(settings: Vec<Setting>, folder: &Path) -> Result<Vec<Setting>> {
    settings.into_iter().map(|setting| setting.resolve(folder)).collect()
}
