//! Asking a server which models it has.

use std::time::Duration;

use loopwright_core::{Failure, FailureKind};
use serde_json::Value;

use super::discovery::has_capability;
use super::endpoint::Endpoint;
use super::format::{list, text};
use super::provider::{Api, OLLAMA};
use super::{Connection, KnownModel, Provider};
use crate::model::Price;

const TIMEOUT: Duration = Duration::from_secs(20);
/// The search for a running Ollama holds up a start.
const OLLAMA_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_PAGES: usize = 20;

/// What each host calls its list, a model's name, its window and its longest reply.
const LISTS: [&str; 5] = ["/data", "/models", "/publisherModels", "/inferenceProfileSummaries", "/modelSummaries"];
const NAMES: [&str; 5] = ["/slug", "/id", "/inferenceProfileId", "/modelId", "/name"];
const WINDOWS: [&str; 7] = [
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_model_len",
    "/max_input_tokens",
    "/inputTokenLimit",
    "/meta/n_ctx",
];
const CAPS: [&str; 4] =
    ["/max_tokens", "/max_completion_tokens", "/top_provider/max_completion_tokens", "/outputTokenLimit"];

/// A model that a server says it has.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ServedModel {
    /// Its name there.
    pub name: String,
    /// What the server says of it, and else the catalogue.
    pub known: KnownModel,
}

impl Provider {
    /// Asks the server for its models, and leaves out those that it says cannot chat.
    ///
    /// # Errors
    ///
    /// If the connection's settings are wrong, or the server does not answer with a list.
    pub async fn served_models(&'static self, connection: &Connection) -> Result<Vec<ServedModel>, Failure> {
        self.list(connection, TIMEOUT).await
    }

    async fn list(&'static self, connection: &Connection, limit: Duration) -> Result<Vec<ServedModel>, Failure> {
        let permanent = |problem| Failure::new(FailureKind::Permanent, problem);
        let mut endpoint = Endpoint::new(self, "", connection).map_err(permanent)?;
        // Bedrock's lists are on a host of their own.
        if let Some(host) = endpoint.host().strip_prefix("bedrock-runtime.").map(|rest| format!("bedrock.{rest}")) {
            endpoint.base.set_host(Some(&host)).map_err(|error| permanent(error.to_string()))?;
        }
        let paths: &[&str] = match self.api {
            Api::Anthropic => &["v1/models?limit=1000"],
            Api::Ollama => &["api/tags"],
            Api::Gemini => &["v1beta/models?pageSize=1000"],
            Api::Vertex => &["v1beta1/publishers/google/models?pageSize=100"],
            Api::Converse => &["inference-profiles?maxResults=1000", "foundation-models?byInferenceType=ON_DEMAND"],
            Api::Responses | Api::ChatGptPlan | Api::Chat(_) => &["models"],
        };
        let mut models = Vec::new();
        for path in paths {
            models.extend(pages(&endpoint, path, limit).await?.into_iter().filter(can_chat));
        }
        models.sort_by_key(|model| has_capability(model, "tools") != Some(true));
        Ok(models.iter().filter_map(|model| self.served(model)).collect())
    }

    fn served(&self, model: &Value) -> Option<ServedModel> {
        let name = NAMES.iter().find_map(|field| model.pointer(field)?.as_str())?;
        let is_googles = matches!(self.api, Api::Gemini | Api::Vertex) || self.name == "gemini";
        let name = name.rsplit_once("models/").filter(|_| is_googles).map_or(name, |(_, name)| name);
        let size =
            |fields: &[&str]| fields.iter().find_map(|field| model.pointer(field)?.as_u64().filter(|size| *size > 0));
        let stated = KnownModel {
            window: size(&WINDOWS),
            max_output: size(&CAPS),
            price: price(&model["pricing"]),
            ..KnownModel::default()
        };
        let listed = match self.server {
            Some(_) => KnownModel { price: Some(Price::FREE), ..KnownModel::default() },
            None => KnownModel::find(self.name, name).unwrap_or_default(),
        };
        Some(ServedModel { name: name.to_owned(), known: stated.or(listed) })
    }
}

async fn pages(endpoint: &Endpoint, path: &str, limit: Duration) -> Result<Vec<Value>, Failure> {
    let (mut models, mut query) = (Vec::new(), String::new());
    for _ in 0..MOST_PAGES {
        let page = endpoint.ask(&format!("{path}{query}"), None, limit).await?;
        let found = LISTS.iter().chain(&[""]).find_map(|field| page.pointer(field)?.as_array());
        let is_empty = page
            .as_object()
            .is_some_and(|page| page.is_empty() || LISTS.iter().any(|list| page.contains_key(&list[1..])));
        if found.is_none() && !is_empty {
            return Err(endpoint.broken(&super::transport::Broken::NotAnApi));
        }
        models.extend(found.into_iter().flatten().cloned());
        let after = page["last_id"].as_str().filter(|_| page["has_more"] == true);
        let cursors = [
            ("after_id", after),
            ("pageToken", page["nextPageToken"].as_str()),
            ("nextToken", page["nextToken"].as_str()),
        ];
        let next =
            cursors.into_iter().find_map(|(name, cursor)| Some((name, cursor.filter(|cursor| !cursor.is_empty())?)));
        let Some((name, cursor)) = next.filter(|_| path.contains('?')) else { break };
        query =
            format!("&{name}={}", percent_encoding::utf8_percent_encode(cursor, percent_encoding::NON_ALPHANUMERIC));
    }
    Ok(models)
}

fn can_chat(model: &Value) -> bool {
    let lacks =
        |field: &str, wanted: &str| model[field].is_array() && !list(&model[field]).iter().any(|one| one == wanted);
    let is_ruled_out = lacks("supportedGenerationMethods", "generateContent")
        || lacks("outputModalities", "TEXT")
        || model["capabilities"]["completion_chat"] == false
        || model["visibility"] == "hide";
    // Most servers list no capabilities, but embedding models give themselves away.
    let embeds = || {
        [&model["id"], &model["name"]].iter().any(|name| text(name).contains("embed"))
            || text(&model["details"]["family"]).contains("bert")
    };
    !is_ruled_out && has_capability(model, "completion").unwrap_or_else(|| !embeds())
}

/// Routers state dollars for one token, as text.
fn price(pricing: &Value) -> Option<Price> {
    let figure = |fields: &[&str]| {
        let dollars = fields.iter().find_map(|field| pricing[field].as_str()?.parse::<f64>().ok())?;
        (dollars.is_finite() && dollars >= 0.0).then(|| (dollars * 1e12).round() / 1e6)
    };
    let price = Price::new(figure(&["prompt", "input"])?, figure(&["completion", "output"])?);
    Some(Price { cache_read: figure(&["input_cache_read"]).unwrap_or(price.input), ..price })
}

/// The chat models of the Ollama at `host`, which is read like `OLLAMA_HOST`. Those known to take tools come first.
///
/// # Errors
///
/// If no Ollama answers there within two seconds.
pub async fn ollama_models(host: Option<&str>) -> Result<Vec<String>, Failure> {
    let connection = Connection { base_url: host.map(str::to_owned), ..Connection::default() };
    Ok(OLLAMA.list(&connection, OLLAMA_TIMEOUT).await?.into_iter().map(|model| model.name).collect())
}
