//! What a model is asked.

use std::any::Any;
use std::str::FromStr;
use std::sync::Arc;

use loopwright_core::{Message, ToolSpec};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::extensions::Extensions;

/// One request, in a form that belongs to no vendor. It is cheap to clone.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// The system prompt.
    pub system: String,
    /// Facts of this run, kept apart from the system prompt so that a cache of it can serve many runs.
    pub surroundings: String,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// Tools that the model is not shown, but may name in a call: those that are loaded on demand, or denied.
    pub unlisted_tools: Arc<[Arc<ToolSpec>]>,
    /// Earlier in the run, this model refused a request because it had tools.
    pub refuses_tools: bool,
    /// The fields of a request that this model has refused earlier in the run.
    pub refused_fields: Vec<String>,
    /// The same for all requests of a run, so that a vendor can send them to where their prefix is cached.
    pub cache_key: Option<String>,
    /// The conversation. It starts and ends with a user turn, and turns alternate.
    ///
    /// A message that is the same [`Arc`] as in an earlier request has the same content.
    pub messages: Vec<Arc<Message>>,
    /// Replies before this position were made under other system text, tools or earlier messages.
    pub epoch_start: usize,
    /// The window that the loop counts on, in tokens.
    pub window: u64,
    /// The cap on the reply, in tokens.
    pub max_output_tokens: u64,
    /// How much the model should reason. `None` leaves it to the model.
    pub effort: Option<Effort>,
    /// The schema of the final answer. The task's text states it too, and the loop checks the answer.
    pub answer_schema: Option<Value>,
    /// What the program has set for this task.
    pub options: RequestOptions,
    /// What this one reply must look like. A server that cannot enforce it ignores it.
    pub form: Option<Form>,
    /// How many of the first messages are the same in every run, as worked examples are. An adapter may cache them.
    pub fixed_messages: usize,
    /// Where an adapter can keep work for the next request of the same conversation.
    pub scratch: Scratch,
}

impl Request {
    /// Whether any message holds an image.
    pub fn has_images(&self) -> bool {
        self.messages.iter().any(|message| message.images().next().is_some())
    }

    /// Whether any reply holds signed or encrypted reasoning.
    pub fn has_reasoning(&self) -> bool {
        let mut replies = self.messages.iter().filter_map(|message| match &**message {
            Message::Assistant { parts, .. } => Some(parts),
            Message::User { .. } => None,
        });
        replies.any(|parts| parts.iter().any(|part| part.without_reasoning().as_ref() != Some(part)))
    }

    pub(crate) fn has_refused(&self, field: &str) -> bool {
        self.refused_fields.iter().any(|refused| refused == field)
    }

    /// The system prompt, followed by the surroundings.
    pub fn system_text(&self) -> String {
        let parts = [self.system.as_str(), self.surroundings.as_str()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

/// A request in its vendor's format. It holds no key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct WireRequest {
    /// Where it is posted.
    pub url: String,
    /// Its headers, as names and values. The value of one that could hold a key is hidden.
    pub headers: Vec<(String, String)>,
    /// Its body, byte for byte.
    pub body: String,
}

/// The part of a task's [`Options`](crate::Options) that a model acts on. It outranks the model's own settings.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestOptions {
    /// The sampling temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// Whether a tool must be called. `None` leaves it to the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<ToolChoice>,
    /// Fields that are merged into the body.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra_body: Map<String, Value>,
    /// HTTP headers. They can hold keys, so they are never stored.
    #[serde(skip)]
    pub headers: Vec<(String, String)>,
}

impl std::fmt::Debug for RequestOptions {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde_json::json!(self).fmt(formatter)
    }
}

/// Whether the model must call a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// It calls none in this task.
    None,
    /// It begins with a call of any tool.
    Required,
    /// It begins with a call of this one.
    Tool(String),
}

/// A constraint on a reply's text, which is enforced token by token.
#[derive(Debug, Clone, PartialEq)]
pub enum Form {
    /// A regular expression, with no anchors, that all of the text matches.
    Pattern(String),
    /// A JSON Schema.
    Json(Value),
}

/// Holds values from one request of a conversation to the next, such as its messages as bytes.
#[derive(Debug, Clone, Default)]
pub struct Scratch(Extensions);

impl Scratch {
    /// Calls `work` with the value of this type.
    pub fn with<T: Any + Default + Send, R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.0.get::<Mutex<T>>().lock())
    }
}

/// How much a model reasons. An adapter takes the nearest level that its vendor has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are the vendors' own")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl FromStr for Effort {
    type Err = serde::de::value::Error;

    fn from_str(level: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&level.to_lowercase()))
    }
}
