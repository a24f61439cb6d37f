//! Which wire format a provider's model speaks, and at which path.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::endpoint::{ANTHROPIC_VERSION, Endpoint};
use super::format::{Anthropic, Chat, Converse, Format, Gemini, Ollama, Quirks, Responses};
use super::provider::Api;
use super::{Connection, cloud};

/// A model's name is one segment of a path, even if it is an ARN.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');

pub(super) struct Route {
    /// Relative to the base URL.
    pub path: String,
    pub format: Box<dyn Format>,
    /// What this host wants otherwise than the format has it, as a merge patch for the body.
    pub patch: Value,
}

impl Route {
    pub fn of(endpoint: &Endpoint, connection: &Connection) -> Result<Self, String> {
        let (model, known) = (&*endpoint.model, endpoint.known.clone());
        let segment = utf8_percent_encode(model.trim_start_matches("models/"), ESCAPED);
        let generate = format!("models/{segment}:streamGenerateContent?alt=sse");
        Ok(match endpoint.provider.api {
            Api::Anthropic => Self::new("v1/messages", Anthropic::new(model, known)),
            Api::Responses => Self::new("responses", Responses::new(model, known, false)),
            Api::ChatGptPlan => Self::new("responses", Responses::new(model, known, true)),
            Api::Chat(quirks) => Self::new("chat/completions", Chat::new(model, known, quirks)),
            Api::Ollama => Self::new("api/chat", Ollama::new(model)),
            Api::Gemini => Self::new(format!("v1beta/{generate}"), Gemini::new(known)),
            Api::Converse => Self::new(format!("model/{segment}/converse-stream"), Converse::new(model, known)),
            Api::Vertex => {
                let is_googles = !model.starts_with("claude") && !model.contains('/');
                let scope = match cloud::vertex_scope(connection)? {
                    Some(scope) => scope,
                    // An API key stands for its project.
                    None if is_googles && connection.key.is_some() => "v1".to_owned(),
                    None => return Err(format!("{} needs a project; set GOOGLE_CLOUD_PROJECT", endpoint.label.name)),
                };
                if is_googles {
                    Self::new(format!("{scope}/publishers/google/{generate}"), Gemini::new(known))
                } else if model.starts_with("claude") {
                    let path = format!("{scope}/publishers/anthropic/models/{segment}:streamRawPredict");
                    let patch = json!({"model": null, "anthropic_version": ANTHROPIC_VERSION});
                    Self { patch, ..Self::new(path, Anthropic::new(model, known)) }
                } else {
                    let path = format!("{scope}/endpoints/openapi/chat/completions");
                    Self::new(path, Chat::new(model, known, Quirks::NONE))
                }
            }
        })
    }

    fn new(path: impl Into<String>, format: impl Format + 'static) -> Self {
        Self { path: path.into(), format: Box::new(format), patch: json!({}) }
    }
}
