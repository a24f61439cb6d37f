//! Choosing and connecting models.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use loopwright::model::{KnownModel, Model, Name, Provider, ollama_models};

use crate::error::{Error, Result, Warn};
use crate::providers::{self, Host};
use crate::settings::Settings;
use crate::sources::{StoredKeys, share_a_provider};

const NONE_SET_UP: &str = "no model is set up; use --model local (no key; downloads 2 GB once), set ANTHROPIC_API_KEY or \
                           OPENAI_API_KEY, run `loopwright login`, start Ollama, or name one with --model PROVIDER:NAME";

/// How long a picker waits for a server's list of models.
const TIME_TO_LIST: Duration = Duration::from_secs(1);

/// A model's name, and why it is the one.
pub struct Choice {
    /// As `--model` takes it.
    pub name: String,
    /// Such as "because OPENAI_API_KEY is set".
    pub reason: String,
}

/// The model in the settings, else that of a vendor whose key is present, else one of a running Ollama.
pub async fn choose(settings: &Settings) -> Result<Choice> {
    let chosen = |name: &str, reason: String| Ok(Choice { name: name.to_owned(), reason });
    if let Some(model) = settings.get("model") {
        return chosen(model.value(), format!("from {}", model.source));
    }
    let with_keys = vendors_with_keys(settings);
    if let Some(provider) = with_keys.iter().find(|provider| provider.default_model.is_some()) {
        let key = provider.key_variables.iter().find(|name| settings.get(name).is_some()).unwrap_or(&"a key");
        // Few of the servers that stand in for OpenAI speak its newer format.
        let is_stand_in = provider.name == "openai" && settings.get(provider.base_url_variable).is_some();
        return chosen(if is_stand_in { "openai-chat" } else { provider.name }, format!("because {key} is set"));
    }
    let host = settings.get("OLLAMA_HOST").map(|host| host.value());
    let models = ollama_models(host).await.unwrap_or_default();
    match (models.first(), with_keys.first()) {
        (Some(first), _) => chosen(&format!("ollama:{first}"), "because Ollama is running".to_owned()),
        // Connecting to it asks for a model's name.
        (None, Some(provider)) => chosen(provider.name, "because its key is set".to_owned()),
        (None, None) => {
            Err(Error::usage(settings.unusable_variables().fold(NONE_SET_UP.to_owned(), |all, line| all + "\n" + line)))
        }
    }
}

fn vendors_with_keys(settings: &Settings) -> Vec<&'static Provider> {
    let has_a_key = |provider: &&'static Provider| {
        settings.endpoint((*provider).into()).key.is_some()
            || providers::sets_a_key(provider.name, settings)
            || (provider.name == "chatgpt" && StoredKeys::of(&settings.home).chatgpt().is_signed_in())
    };
    // The hub's token is most often there for downloads.
    let is_vendor =
        |provider: &&Provider| provider.needs_key && provider.key_variables != [crate::variables::HUB_TOKEN];
    Provider::all().iter().filter(is_vendor).filter(has_a_key).collect()
}

/// The names for a picker, `current` first: those in the settings, those of its server if the catalogue does not know
/// it, and those of each vendor whose key is present.
pub async fn on_offer(current: &str, settings: &Settings) -> Vec<String> {
    let mut names = vec![current.to_owned()];
    names.extend(settings.options.fallback.iter().chain(&settings.options.expert).cloned());
    names.extend(providers::entries(settings).map(|(name, _)| name.to_owned()));
    let (provider, model) = current.split_once(':').unwrap_or((current, ""));
    if provider != "local" && KnownModel::find(provider, model).is_none() {
        let listed = tokio::time::timeout(TIME_TO_LIST, served(provider, settings, &|_| {})).await;
        names.extend(listed.into_iter().flatten().flatten().map(|(name, _)| name));
    }
    // A server that stands in for a vendor has other models.
    let mut vendors = vendors_with_keys(settings);
    vendors.retain(|vendor| settings.get(vendor.base_url_variable).is_none() || vendor.name == provider);
    let usable = KnownModel::all().filter(|known| vendors.iter().any(|vendor| vendor.name == known.provider));
    names.extend(usable.map(|known| format!("{}:{}", known.provider, known.name)));
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    names
}

/// Whether signing in is the cure for `error`.
pub fn wants_a_key(error: &Error) -> bool {
    error.message.starts_with(NONE_SET_UP)
        || ["needs an API key", "needs a sign-in"].iter().any(|words| error.message.contains(words))
}

/// Connects to the model that [`choose`] names.
pub async fn connect_chosen(settings: &Settings, warn: Warn<'_>) -> Result<Arc<dyn Model>> {
    connect(&choose(settings).await?.name, settings, warn)
}

/// The model of this name, with its address, key and price from the settings. No request is sent.
pub fn connect(name: &str, settings: &Settings, warn: Warn) -> Result<Arc<dyn Model>> {
    connect_beside(name, name, settings, warn)
}

/// Headers and extra fields are meant for the provider of the `main` model, and may hold its keys.
pub(crate) fn connect_beside(main: &str, name: &str, settings: &Settings, warn: Warn) -> Result<Arc<dyn Model>> {
    connect_with_key(main, name, settings, None, warn)
}

/// A model that is only to encode requests.
pub(crate) fn without_a_key(main: &str, name: &str, settings: &Settings) -> Result<Arc<dyn Model>> {
    connect_with_key(main, name, settings, Some("none".to_owned()), &|_| {})
}

fn connect_with_key(
    main: &str,
    name: &str,
    settings: &Settings,
    key: Option<String>,
    warn: Warn,
) -> Result<Arc<dyn Model>> {
    match Name::parse(name) {
        #[cfg(not(feature = "local"))]
        Ok(Name::Local(_)) => return Ok(loopwright::model::from_env(name)?),
        #[cfg(feature = "local")]
        Ok(Name::Local(source)) => {
            use loopwright::model::Local;
            let token = settings.get(crate::variables::HUB_TOKEN).map(|token| token.value());
            let local = token.into_iter().fold(Local::new(source)?, Local::with_token);
            return Ok(Arc::new(if settings.options.plain == Some(true) { local.plain() } else { local }));
        }
        _ => {}
    }
    let Host { name: provider_name, provider, mut connection, withheld } = Host::with_key(name, settings, key)?;
    let (options, model) = (&settings.options, name.split_once(':').map_or("", |(_, model)| model.trim()));
    let bare = if model.is_empty() { provider.default_model.unwrap_or_default() } else { model };
    let full = format!("{provider_name}:{bare}");
    if share_a_provider(main, name) {
        // The best source comes first, and the last header of a name wins.
        connection.headers.extend(options.header.iter().rev().cloned());
        connection.extra_body.extend(options.extra_body.clone().unwrap_or_default());
    }
    connection.temperature = options.temperature;
    connection.price =
        options.price.iter().find(|(priced, _)| priced == bare || *priced == full).map(|(_, price)| *price);
    connection.known = entry(&full, settings);
    let is_distrusted = connection.environment.is_none() && connection.key.is_none();
    match (provider.connect(model, connection), withheld) {
        (Err(error), None) if is_distrusted && error.to_string().contains(" needs a") => Err(Error::usage(format!(
            "{error}; other credentials go to an address from a project's file only after `loopwright trust`"
        ))),
        (Err(_), Some(withheld)) => Err(Error::usage(withheld)),
        (connected, withheld) => {
            withheld.iter().for_each(|withheld| warn(withheld));
            Ok(connected?)
        }
    }
}

/// What the settings say of the model of this `provider:name`.
fn entry(name: &str, settings: &Settings) -> KnownModel {
    providers::entries(settings).find(|(entry, _)| entry.eq_ignore_ascii_case(name)).unwrap_or_default().1
}

/// The names of the providers that the settings define.
pub fn own_providers(settings: &Settings) -> Vec<String> {
    providers::defined_names(settings).map(str::to_owned).collect()
}

/// The catalogue with the user's entries, by `provider:name`.
pub fn known(settings: &Settings) -> Vec<(String, KnownModel)> {
    let mut all: BTreeMap<_, _> =
        KnownModel::all().map(|known| (format!("{}:{}", known.provider, known.name), known)).collect();
    for (name, entry) in providers::entries(settings) {
        let listed = name.split_once(':').and_then(|(provider, model)| KnownModel::find(provider, model));
        all.insert(name.to_owned(), entry.or(listed.unwrap_or_default()));
    }
    all.into_iter().collect()
}

/// Whether `word` is a provider of whose models the catalogue knows nothing.
pub fn only_its_server_knows(word: &str, settings: &Settings) -> bool {
    let is_unlisted = Provider::find(word).is_some() && KnownModel::all().all(|known| known.provider != word);
    is_unlisted || providers::defined_names(settings).any(|name| name == word)
}

/// The models that a provider's server says it has, by `provider:name`.
pub async fn served(provider: &str, settings: &Settings, warn: Warn<'_>) -> Result<Vec<(String, KnownModel)>> {
    let host = Host::of(provider, settings)?;
    host.withheld.iter().for_each(|withheld| warn(withheld));
    let served =
        host.provider.served_models(&host.connection).await.map_err(|failure| Error::failed(failure.message))?;
    let named = served.into_iter().map(|model| (format!("{}:{}", host.name, model.name), model.known));
    Ok(named.map(|(name, known)| (entry(&name, settings).or(known), name)).map(|(known, name)| (name, known)).collect())
}

/// A limit on cost cannot be kept to with a model whose price is unknown.
pub(crate) async fn require_prices(models: Vec<Arc<dyn Model>>) -> Result<()> {
    for model in models {
        // OpenRouter states the cost in each reply.
        if !model.name().starts_with("openrouter:") && model.profile().await.price.is_none() {
            return Err(Error::usage(format!(
                "--max-cost needs the price of {0}, which is unknown; add --price '{0}=IN,OUT' in dollars for a \
                 million tokens, or use --max-tokens",
                model.name()
            )));
        }
    }
    Ok(())
}
