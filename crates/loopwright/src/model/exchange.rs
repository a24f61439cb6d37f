//! What passed between us and a model's server, beside the conversation.

use std::sync::Arc;
use std::time::Duration;

use loopwright_core::Epoch;
use serde::Serialize;

use super::Effort;

/// Facts about one attempt, for a trace. A field is empty where the model did not tell it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Exchange {
    /// The server's host and port.
    pub server: Option<(String, u16)>,
    /// The cap on the reply.
    pub max_tokens: u64,
    /// How much the model was to reason.
    pub effort: Option<Effort>,
    /// The sampling settings that were sent, such as `temperature` and `top_p`.
    pub sampling: Vec<(&'static str, f64)>,
    /// The server's id for the reply.
    pub response_id: Option<String>,
    /// The model that answered, which behind an alias or a router is not the one that was named.
    pub response_model: Option<String>,
    /// How long the reply took to begin.
    pub time_to_first_chunk: Option<Duration>,
    /// The part of the output tokens that was reasoning.
    pub reasoning_tokens: Option<u64>,
    /// The head of the request.
    #[serde(skip)]
    pub epoch: Arc<Epoch>,
}
