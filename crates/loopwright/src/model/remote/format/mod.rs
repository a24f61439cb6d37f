//! The wire formats. Each turns messages into JSON, and a stream of JSON events into a reply.
//!
//! Events are read as loose JSON, since every vendor adds fields and values without notice and
//! every imitator leaves some out.

mod anthropic;
mod chat;
mod converse;
mod draft;
mod form;
mod gemini;
mod ollama;
mod responses;
mod schema;
mod turn;

use async_trait::async_trait;
use loopwright_core::{Failure, Tokens};
use serde_json::{Value, json};

pub(super) use anthropic::Anthropic;
pub(super) use chat::{Chat, EffortField, Quirks, ReasoningEcho};
pub(super) use converse::Converse;
pub(super) use draft::{cut_off, tidy};
pub(super) use form::PatternField;
pub(super) use gemini::{Gemini, restore_tool_names};
pub(super) use ollama::Ollama;
pub(super) use responses::Responses;
pub(super) use turn::Turn;

use super::discovery;
use super::endpoint::Endpoint;
use crate::model::{Deltas, Effort, Profile, Reply, Request, ToolChoice};

/// Among a request's refused fields, stands for the reasoning in each of its messages.
pub(super) const ECHOED_REASONING: &str = "messages.reasoning";
/// Likewise, stands for all keywords of the tools' schemas but the plainest.
pub(super) const SCHEMA_KEYWORDS: &str = "tools.schema_keywords";

/// One wire format, set up for one model.
#[async_trait]
pub(super) trait Format: Send + Sync {
    /// All of a request but its messages.
    fn head(&self, request: &Request) -> Head;

    /// The fields that set the sampling temperature.
    fn temperature(&self, temperature: f64) -> Value {
        json!({"temperature": temperature})
    }

    /// What sets the tool choice in a body with these `fields`. Where nothing can, the loop holds the model to it.
    fn tool_choice(&self, choice: &ToolChoice, _fields: &Value) -> Option<Value> {
        Some(json!({"tool_choice": match choice {
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Tool(name) => json!({"type": "function", "function": {"name": name}}),
        }}))
    }

    /// One message as one or more items of the list. It may depend on nothing that comes after it.
    fn items(&self, turn: &Turn) -> Vec<Value>;

    fn decoder(&self) -> Box<dyn Decoder>;

    async fn profile(&self, endpoint: &Endpoint) -> Profile {
        discovery::profile(endpoint).await
    }

    /// A last look at a whole reply, to a request of `body_bytes`.
    fn check(&self, _request: &Request, _body_bytes: usize, _reply: &Reply) -> Result<(), Failure> {
        Ok(())
    }
}

/// The start of a request's body.
pub(super) struct Head {
    /// An object.
    pub fields: Value,
    /// The name of the list of messages.
    pub list: &'static str,
    /// The system prompt, where it is the first item of that list.
    pub system: Option<Value>,
    /// A mark that moves along with the last message: one more block of the list that this message ends with.
    pub last_block: Option<Value>,
    /// The fields that other formats can do without, and this one cannot.
    pub required: &'static [&'static str],
}

impl Head {
    fn new(fields: Value, list: &'static str) -> Self {
        Self { fields, list, system: None, last_block: None, required: &[] }
    }

    fn with_system_item(fields: Value, list: &'static str, request: &Request) -> Self {
        let system = request.system_text();
        Self {
            system: has_words(&system).then(|| json!({"role": "system", "content": system})),
            ..Self::new(fields, list)
        }
    }
}

/// Builds one reply.
pub(super) trait Decoder: Send {
    /// Takes the next event, or the whole reply if the server did not stream. The error is a vendor's error object.
    fn read(&mut self, event: &Value, deltas: &Deltas) -> Result<Flow, Value>;

    /// Whether a bare `[DONE]` would make what has come a whole reply.
    fn may_end_unannounced(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>) -> Reply;
}

/// How far a reply has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    More,
    /// The reply is whole, but for its token counts.
    UsageMayFollow,
    Done,
}

/// The cap on a reply's tokens. A request that sets none still gets one.
pub(super) fn max_output(request: &Request) -> u64 {
    if request.max_output_tokens == 0 { Profile::default().max_output } else { request.max_output_tokens }
}

/// A string, or nothing.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array, or nothing.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Vendors refuse text that is empty or only white space.
fn has_words(text: &str) -> bool {
    !text.trim().is_empty()
}

/// A count, or zero.
fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// No prompt has zero tokens, so that is a server that does not count.
fn counted(tokens: Tokens) -> Option<Tokens> {
    (tokens.input > 0).then_some(tokens)
}

/// OpenAI's two formats differ only in what they call the prompt and the reply.
fn openai_tokens(usage: &Value, input: &str, output: &str) -> Option<Tokens> {
    let details = &usage[format!("{input}_details")];
    let beyond_the_prompt = count(&usage["total_tokens"])
        .saturating_sub(count(&usage[input]))
        .saturating_sub(count(&details["audio_tokens"]));
    counted(Tokens {
        input: count(&usage[input]),
        // Gemini and xAI bill reasoning, and show it only in the total.
        output: count(&usage[output]).max(beyond_the_prompt),
        // The others are DeepSeek's and Moonshot's names.
        cache_read: [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]]
            .map(count)
            .into_iter()
            .max()
            .unwrap_or(0),
        cache_write: count(&details["cache_write_tokens"]),
        estimated: false,
    })
}

/// The dollars that a host states for a reply.
fn stated_cost(usage: &Value) -> Option<f64> {
    // With the user's own key, OpenRouter's `cost` is only its fee.
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
    let openrouter = usage["cost"].as_f64().map(|cost| cost + upstream.unwrap_or(0.0));
    let (perplexity, xai) = (usage["cost"]["total_cost"].as_f64(), usage["cost_in_usd_ticks"].as_f64());
    let deepinfra = usage["estimated_cost"].as_f64();
    openrouter.or(perplexity).or(xai.map(|ticks| ticks / 1e10)).or(deepinfra).filter(|cost| *cost >= 0.0)
}

/// The nearest level for a model that cannot stop reasoning.
fn at_least_low(effort: Effort) -> Effort {
    if matches!(effort, Effort::None | Effort::Minimal) { Effort::Low } else { effort }
}

/// The nearest of the three levels that nearly every server knows.
fn low_to_high(effort: Effort) -> Effort {
    if matches!(effort, Effort::XHigh | Effort::Max) { Effort::High } else { at_least_low(effort) }
}

/// The tokens of reasoning for a model that takes a number and no level.
fn thinking_budget(effort: Effort) -> u64 {
    match effort {
        Effort::None => 0,
        Effort::Minimal => 1024,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High | Effort::XHigh | Effort::Max => 16_384,
    }
}

/// Adds a vendor's fields to an object. Data from a journal may have any shape, and then adds nothing.
fn add_fields(object: &mut Value, fields: Option<&Value>) {
    if let (Value::Object(object), Some(Value::Object(fields))) = (object, fields) {
        object.extend(fields.clone());
    }
}

/// Applies `patch` as a JSON merge patch: objects are merged, and `null` takes a field out.
pub(super) fn merge(target: &mut Value, patch: &Value) {
    let (Value::Object(fields), Value::Object(changes)) = (&mut *target, patch) else {
        return target.clone_from(patch);
    };
    for (name, change) in changes {
        match change {
            Value::Null => drop(fields.shift_remove(name)),
            change => merge(fields.entry(name).or_insert_with(|| json!({})), change),
        }
    }
}

/// Takes out the field at a path such as `text.format`, and the object round it if that is then empty.
pub(super) fn remove(object: &mut Value, path: &str) {
    let Value::Object(fields) = object else { return };
    let Some((outer, inner)) = path.split_once('.') else { return drop(fields.shift_remove(path)) };
    fields.get_mut(outer).into_iter().for_each(|object| remove(object, inner));
    fields.retain(|name, value| name != outer || *value != json!({}));
}
