//! From a provider's name to the way to reach it: one of the library's, or one that the settings define.

mod key_command;

use std::sync::Arc;
use std::time::Duration;

use loopwright::model::{Alias, Connection, KnownModel, Name, Provider};

use crate::error::{Error, Result};
use crate::setting::Setting;
use crate::settings::Settings;
use crate::sources::StoredKeys;
use crate::tables::{Named, entry};
use key_command::KeyCommand;

/// A provider, with its address and its key.
pub(crate) struct Host {
    /// What stands before the colon in its models' names.
    pub name: String,
    pub provider: &'static Provider,
    pub connection: Connection,
    /// Why a key that the user has is not sent to its address.
    pub withheld: Option<String>,
}

impl Host {
    /// The one that `model` is of. Its key command, if it has one, is run.
    pub fn of(model: &str, settings: &Settings) -> Result<Self> {
        Self::with_key(model, settings, None)
    }

    /// The same, where a `key` that is given stands in for the user's own, which is then not looked for.
    pub fn with_key(model: &str, settings: &Settings, key: Option<String>) -> Result<Self> {
        let name = model.split(':').next().unwrap_or_default().trim().to_lowercase();
        let defined = settings.get(&format!("providers.{name}"));
        let named = defined.map(|setting| {
            Named::read(&setting.name, setting.value()).map_err(|problem| Error::usage(problem).at(&setting.source))
        });
        let (provider, named) = match (named.transpose()?, Name::parse(model)) {
            (Some(named), _) => (named.format, Some(named)),
            (None, Ok(Name::Remote(provider, _))) => (provider, None),
            (None, Ok(Name::Local(_))) => {
                return Err(Error::usage("local has no server and no key; name another provider"));
            }
            (None, Err(error)) => {
                let own: String = defined_names(settings).map(|name| format!(", {name}")).collect();
                return Err(Error::usage(format!("{error}{own}")));
            }
        };
        let options = &settings.options;
        let connection = Connection {
            environment: Some(Connection::process_environment()),
            first_byte_timeout: options.first_byte_timeout.map(Duration::from_secs),
            idle_timeout: options.idle_timeout.map(Duration::from_secs),
            ..Connection::default()
        };
        let mut host = Self { name, provider, connection, withheld: None };
        // A table with a built-in provider's name adds to its usual settings, unless it sends it elsewhere.
        let is_usual = host.name == provider.name && named.as_ref().is_none_or(|named| named.base_url.is_none());
        let is_trusted = !is_usual || host.take_the_usual_variables(settings);
        if let Some((named, setting)) = named.zip(defined).filter(|_| is_trusted) {
            let named = Named { key: key.clone().or(named.key), ..named };
            host.take(named, setting, settings).map_err(|error| error.at(&setting.source))?;
        }
        host.connection.key = key.or(host.connection.key);
        Ok(host)
    }

    /// False if the address is from an untrusted file. It then gets nothing of the user's: no sign-in, no cloud's credentials.
    fn take_the_usual_variables(&mut self, settings: &Settings) -> bool {
        let endpoint = settings.endpoint(self.provider.into());
        (self.connection.base_url, self.connection.key, self.withheld) =
            (endpoint.address, endpoint.key, endpoint.withheld);
        let sign_in = StoredKeys::of(&settings.home).chatgpt();
        if !endpoint.is_trusted {
            self.connection.environment = None;
        } else if self.provider.name == "chatgpt" && sign_in.is_signed_in() {
            self.connection.key_source = Some(Arc::new(sign_in));
        }
        endpoint.is_trusted
    }

    fn take(&mut self, named: Named, setting: &Setting, settings: &Settings) -> Result<()> {
        let (connection, table) = (&mut self.connection, &setting.name);
        let is_built_in = self.name == self.provider.name;
        let mut key_setting = match is_built_in {
            true => self.provider.key_variables.join(" or "),
            false => format!("key_variable in [{table}]"),
        };
        if let Some(key) = named.key {
            (connection.key, key_setting) = (Some(key), format!("key in [{table}]"));
        } else if let Some(command) = named.key_command {
            key_setting = format!("key_command in [{table}]");
            let folder = setting.source.file().and_then(|file| settings.folder_of(file));
            connection.key_source = Some(Arc::new(KeyCommand::run(command, folder, key_setting.clone())?));
            connection.key = None;
        } else if let Some(variable) = named.key_variable {
            let key = settings.variable(&variable)?.or(StoredKeys::of(&settings.home).of_named(&self.name)?);
            let missing = || {
                Error::usage(format!("{0} needs an API key; set {variable}, or run `loopwright login {0}`", self.name))
            };
            connection.key = Some(key.ok_or_else(missing)?);
            key_setting = variable;
        } else if is_built_in {
            connection.key = connection.key.take().or(settings.endpoint(self.provider.into()).key);
        } else {
            connection.key = StoredKeys::of(&settings.home).of_named(&self.name)?;
        }
        let variable = |name: &str| settings.variable(name).ok().flatten();
        let expand =
            |text: &str| loopwright::text::expand(text, &variable).map_err(|problem| Error::usage(problem).at(table));
        for (name, value) in &named.headers {
            connection.headers.push((name.clone(), expand(value)?));
        }
        let address_setting = match &named.base_url {
            None if is_built_in => self.provider.base_url_variable.to_owned(),
            _ => format!("base_url in [{table}]"),
        };
        connection.alias = Some(Alias { name: self.name.clone(), address_setting, key_setting });
        connection.base_url = named.base_url.as_deref().map(expand).transpose()?.or(connection.base_url.take());
        connection.extra_body = named.extra_body;
        connection.environment.get_or_insert_default().extend(named.env);
        Ok(())
    }
}

/// The names of the providers that the settings define.
pub(crate) fn defined_names(settings: &Settings) -> impl Iterator<Item = &str> {
    let names = settings.in_force().filter_map(|setting| setting.name.strip_prefix("providers."));
    names.filter(|name| Provider::find(name).is_none())
}

/// What the settings say of models, by their `provider:name`.
pub(crate) fn entries(settings: &Settings) -> impl Iterator<Item = (&str, KnownModel)> {
    settings.in_force().filter_map(|setting| {
        Some((setting.name.strip_prefix("models.")?, entry::read(&setting.name, setting.value()).ok()?))
    })
}

/// Whether this provider has a table that says where its key is.
pub(crate) fn sets_a_key(name: &str, settings: &Settings) -> bool {
    let named =
        settings.get(&format!("providers.{name}")).and_then(|setting| Named::read(&setting.name, setting.value()).ok());
    named.is_some_and(|named| named.key.or(named.key_variable).or(named.key_command).is_some())
}
