//! Choosing and connecting models.

use std::sync::Arc;
use std::time::Duration;

use loopwright::Role;
use loopwright::model::{Connection, Local, Model, Name, Provider, ollama_models};

use super::Kit;
use crate::question;
use crate::settings::{Settings, share_a_provider, variables};
use crate::stop::{Result, Stop};
use crate::terminal;

const CHOICES: &str = "no model is set up; use --model local (no key; downloads 6 GB once), set ANTHROPIC_API_KEY or \
                       OPENAI_API_KEY, start Ollama, or name one with --model PROVIDER:NAME";

/// A model's name, and why it is the one.
pub struct Choice {
    pub name: String,
    pub reason: String,
}

/// The model in the settings, else that of a vendor whose key is present, else one of a running Ollama.
pub async fn choose(settings: &Settings) -> Option<Choice> {
    let chosen = |name: &str, reason: String| Some(Choice { name: name.to_owned(), reason });
    if let Some(model) = settings.get("model") {
        return chosen(model.value(), format!("from {}", model.source));
    }
    let vendors = Provider::all().iter().filter(|provider| provider.needs_key);
    let mut with_keys: Vec<_> =
        vendors.filter(|provider| settings.endpoint((*provider).into()).key.is_some()).collect();
    with_keys.sort_by_key(|provider| provider.default_model.is_none());
    if let Some(provider) = with_keys.first() {
        let key = provider.key_variables.iter().find(|name| settings.get(name).is_some()).unwrap_or(&"a key");
        // Few of the servers that stand in for OpenAI speak its newer format.
        let is_stand_in = provider.name == "openai" && settings.get(provider.base_url_variable).is_some();
        return chosen(if is_stand_in { "openai-chat" } else { provider.name }, format!("because {key} is set"));
    }
    let host = settings.get("OLLAMA_HOST").map(|host| host.value());
    let models = ollama_models(host).await.ok()?;
    chosen(&format!("ollama:{}", models.first()?), "because Ollama is running".to_owned())
}

/// As [`choose`], and with nothing set up the user is offered the local model.
pub async fn choose_or_offer(settings: &Settings) -> Result<Choice> {
    if let Some(choice) = choose(settings).await {
        return Ok(choice);
    }
    let download = if Local::new("")?.is_downloaded() { "" } else { " It is a download of 6 GB, once." };
    let offer = format!("No model is set up. Run SmolLM3-3B on this machine?{download} [y/N] ");
    if question::has_terminal() && question::ask(&offer).await.is_some_and(|answer| question::is_yes(&answer)) {
        return Ok(Choice {
            name: "local".to_owned(),
            reason: "set LOOPWRIGHT_MODEL=local to skip the question".to_owned(),
        });
    }
    Err(none_set_up())
}

pub fn none_set_up() -> Stop {
    Stop::usage(CHOICES)
}

pub fn connect(name: &str, settings: &Settings) -> Result<Arc<dyn Model>> {
    let (provider, model) = match Name::parse(name)? {
        Name::Remote(provider, model) => (provider, model),
        Name::Local(source) => {
            let token = settings.get(variables::HUB_TOKEN).map(|token| token.value());
            let local = token.into_iter().fold(Local::new(source)?, Local::with_token);
            return Ok(Arc::new(if settings.options.plain == Some(true) { local.plain() } else { local }));
        }
    };
    let (options, endpoint) = (&settings.options, settings.endpoint(provider.into()));
    let bare = if model.is_empty() { provider.default_model.unwrap_or_default() } else { model };
    let is_its_price = |priced: &str| priced == bare || priced == format!("{}:{bare}", provider.name);
    let connection = Connection {
        base_url: endpoint.address,
        key: endpoint.key,
        price: options.price.iter().find(|(priced, _)| is_its_price(priced)).map(|(_, price)| *price),
        first_byte_timeout: options.first_byte_timeout.map(Duration::from_secs),
        idle_timeout: options.idle_timeout.map(Duration::from_secs),
    };
    match (provider.connect(model, connection), endpoint.withheld) {
        (Err(_), Some(withheld)) => Err(Stop::usage(withheld)),
        (connected, withheld) => {
            withheld.iter().for_each(|withheld| terminal::warning(withheld));
            Ok(connected?)
        }
    }
}

/// The roles, each with the model that it names if that can be had. The project's outrank the user's.
pub fn cast(kit: &Kit, main: &str, settings: &Settings) -> Vec<Role> {
    let is_replaced = |role: &&Role| kit.project_roles.iter().any(|other| other.name.eq_ignore_ascii_case(&role.name));
    let own = kit.own_roles.iter().filter(|role| !is_replaced(role)).map(|role| (role, true));
    let with_model = |(role, is_own): (&Role, bool)| {
        let name = match role.model_name.as_deref().map(str::to_lowercase).as_deref() {
            Some(family @ ("sonnet" | "opus" | "haiku")) => {
                main.starts_with("anthropic:").then(|| latest_claude(family))
            }
            _ => role.model_name.clone(),
        };
        let model = name.filter(|name| name != main).map(|name| match is_own || share_a_provider(&name, main) {
            true => connect(&name, settings),
            false => Err(Stop::usage(format!("a project's role cannot choose {name}, of another provider"))),
        });
        let warn = |stop: Stop| terminal::warning(&format!("the role {} uses {main}: {}", role.name, stop.message));
        Role { model: model.and_then(|model| model.map_err(warn).ok()), ..role.clone() }
    };
    kit.project_roles.iter().map(|role| (role, false)).chain(own).map(with_model).collect()
}

fn latest_claude(family: &str) -> String {
    format!("anthropic:claude-{family}-{}", if family == "haiku" { "5-5" } else { "5-6" })
}

/// A limit on cost cannot be kept to with a model whose price is unknown.
pub async fn must_have_prices(models: Vec<Arc<dyn Model>>) -> Result<()> {
    for model in models {
        // OpenRouter states the cost in each reply.
        if !model.name().starts_with("openrouter:") && model.profile().await.price.is_none() {
            return Err(Stop::usage(format!(
                "--max-cost needs the price of {0}, which is unknown; add --price '{0}=IN,OUT' in dollars for a \
                 million tokens, or use --max-tokens",
                model.name()
            )));
        }
    }
    Ok(())
}
