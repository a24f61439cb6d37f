//! Asking a server of one's own how much fits.

use std::time::Duration;

use serde_json::{Value, json};

use super::KnownModel;
use super::endpoint::Endpoint;
use super::format::{list, text};
use super::provider::Server;
use crate::model::{Price, Profile};

/// Ollama sets memory aside for the whole window, so a model's trained size can exhaust the machine.
pub(super) const OLLAMA_WINDOW: u64 = 16_384;
/// For a server that will not tell. An overflow error corrects it.
const ASSUMED_WINDOW: u64 = 32_768;
const PROFILE_TIMEOUT: Duration = Duration::from_secs(5);

/// `None` if the server does not say.
pub(super) fn has_capability(model: &Value, capability: &str) -> Option<bool> {
    model["capabilities"].as_array().map(|all| all.iter().any(|one| one == capability))
}

/// Ollama's description of a model, or null.
pub(super) async fn ollama_show(endpoint: &Endpoint) -> Value {
    endpoint.ask("api/show", Some(json!({"model": endpoint.model})), PROFILE_TIMEOUT).await.unwrap_or_default()
}

pub(super) fn ollama_profile(endpoint: &Endpoint, shown: &Value) -> Profile {
    if let Some(window) = endpoint.known.window {
        return self_hosted(window, endpoint);
    }
    let info = &shown["model_info"];
    let trained =
        info[format!("{}.context_length", text(&info["general.architecture"]))].as_u64().filter(|&size| size > 0);
    let in_cloud = endpoint.host() == "ollama.com"
        || shown["remote_host"].is_string()
        || [":cloud", "-cloud"].iter().any(|tag| endpoint.model.ends_with(tag));
    if in_cloud {
        return Profile {
            price: endpoint.known.price,
            ..self_hosted(trained.unwrap_or(Profile::default().window), endpoint)
        };
    }
    let chosen = text(&shown["parameters"]).lines().find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    self_hosted(chosen.filter(|&size| size > 0).unwrap_or(OLLAMA_WINDOW).min(trained.unwrap_or(u64::MAX)), endpoint)
}

/// The profile of a model behind one of OpenAI's formats or Anthropic's. Only a server of one's own is asked.
pub(super) async fn profile(endpoint: &Endpoint) -> Profile {
    let Some(server) = endpoint.provider.server else { return endpoint.known.profile() };
    if let Some(window) = endpoint.known.window {
        return self_hosted(window, endpoint);
    }
    // Paths are relative to a base that ends in `/v1`.
    let (path, field) = match server {
        Server::LlamaCpp => ("../props", "/default_generation_settings/n_ctx"),
        Server::LmStudio => ("../api/v0/models", "/loaded_context_length"),
        Server::Vllm | Server::Ollama => ("models", "/max_model_len"),
    };
    let answer = endpoint.ask(path, None, PROFILE_TIMEOUT).await.unwrap_or_default();
    let described = list(&answer["data"]).iter().find(|model| model["id"] == endpoint.model).unwrap_or(&answer);
    self_hosted(
        described.pointer(field).and_then(Value::as_u64).filter(|&size| size > 0).unwrap_or(ASSUMED_WINDOW),
        endpoint,
    )
}

fn self_hosted(window: u64, endpoint: &Endpoint) -> Profile {
    let price = endpoint.known.price.or(Some(Price::FREE));
    KnownModel { window: Some(window), price, ..endpoint.known.clone() }.profile()
}
