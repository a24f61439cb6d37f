//! The conversation, in a form that belongs to no vendor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::is_default;

/// One turn. Turns alternate, starting with the user's, so no adapter has to merge or reorder them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// Everything that the model is told between two of its replies.
    User {
        /// One result for each call of the reply before, in the order of the calls.
        results: Vec<ToolResult>,
        /// What follows the results. Empty when there are only results.
        text: String,
        /// The user's own images. Those of results are in the results.
        #[serde(default, skip_serializing_if = "is_default")]
        images: Vec<Image>,
    },
    /// A reply. It always holds some text or a call.
    Assistant {
        /// The model that wrote it, and the only one that gets its `vendor` data back.
        model: String,
        /// Its content, in order.
        parts: Vec<Part>,
    },
}

impl Message {
    /// A user's turn of nothing but words.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { results: Vec::new(), text: text.into(), images: Vec::new() }
    }

    /// A reply of nothing but words, by no model in particular.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant { model: String::new(), parts: vec![Part::text(text)] }
    }

    /// Its words, without reasoning, calls and results.
    pub fn text(&self) -> String {
        match self {
            Self::User { text, .. } => text.clone(),
            Self::Assistant { parts, .. } => Part::text_of(parts),
        }
    }

    /// Every image in it: those of results, then the user's.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        let (results, own): (&[ToolResult], &[Image]) = match self {
            Self::User { results, images, .. } => (results, images),
            Self::Assistant { .. } => (&[], &[]),
        };
        results.iter().flat_map(|result| &result.images).chain(own)
    }
}

/// A picture for the model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// As in `image/png`.
    pub media_type: String,
    /// Its bytes, in Base64.
    pub data: Arc<str>,
}

/// A piece of a reply. `vendor` is what the adapter must send back unchanged, such as a signature.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    /// Words for the user.
    Text {
        /// The words.
        text: String,
        /// Data for the adapter that made this part.
        #[serde(default, skip_serializing_if = "is_default")]
        vendor: Option<Value>,
    },
    /// Reasoning. It is never the answer.
    Thought {
        /// As much of it as the vendor shows, which may be nothing.
        text: String,
        /// Data for the adapter that made this part.
        #[serde(default, skip_serializing_if = "is_default")]
        vendor: Option<Value>,
    },
    /// A request to run a tool.
    Call(Call),
    /// A block that only its vendor understands.
    Opaque {
        /// The whole block.
        vendor: Value,
    },
}

impl Part {
    /// Plain words.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), vendor: None }
    }

    /// Plain reasoning.
    pub fn thought(text: impl Into<String>) -> Self {
        Self::Thought { text: text.into(), vendor: None }
    }

    /// The call, if this part is one.
    pub fn as_call(&self) -> Option<&Call> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }

    /// What is left of it without reasoning and the vendor's data, which may be tied to that.
    pub fn without_reasoning(&self) -> Option<Self> {
        match self {
            Self::Text { text, .. } => Some(Self::text(text)),
            Self::Call(call) => Some(Self::Call(Call { vendor: None, ..call.clone() })),
            Self::Thought { .. } | Self::Opaque { .. } => None,
        }
    }

    /// The words among `parts` that answer the task. Remarks on the way are left out, if the model marks them.
    pub fn answer_in(parts: &[Self]) -> String {
        let is_a_remark =
            |part: &&Self| matches!(part, Self::Text { vendor: Some(vendor), .. } if vendor["phase"] == "commentary");
        let answer = Self::text_of(&parts.iter().filter(|part| !is_a_remark(part)).cloned().collect::<Vec<_>>());
        if answer.trim().is_empty() { Self::text_of(parts) } else { answer }
    }

    /// The words among `parts`, without the reasoning.
    pub fn text_of(parts: &[Self]) -> String {
        let texts = parts.iter().filter_map(|part| match part {
            Self::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}

/// A model's request to run one tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Unique in the run: the vendor's own id, unless that was missing or taken.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// A JSON object, once the call has been recorded.
    pub arguments: Value,
    /// Why the call could not be read. Such a call never runs; this text is its result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
    /// Data for the adapter that made this call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vendor: Option<Value>,
}

impl Call {
    /// A call as a model made it.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments, ..Self::default() }
    }
}

/// What a call came to. Every call gets exactly one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the call.
    pub call: String,
    /// The name in the call.
    pub tool: String,
    /// How it went.
    pub status: CallStatus,
    /// What the model is told. Never empty.
    pub text: String,
    /// What the model is shown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
}

/// How a call went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    /// It did its work.
    Ok,
    /// It was malformed, or the tool reported an error.
    Failed,
    /// The gate or the user said no.
    Denied,
    /// The task was stopped before the call finished.
    Interrupted,
    /// It started before a crash, and may or may not have taken effect.
    Unknown,
}

/// Why a reply ended. Whether the loop goes on depends on its calls, not on this.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// The model was done.
    #[default]
    Complete,
    /// It ran out of room.
    CutOff,
    /// The model or a content filter declined.
    Refused,
}

/// What a model is told of a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// Up to 64 letters, digits, `_` and `-`.
    pub name: String,
    /// What it does, briefly: this is paid for on every step.
    pub description: String,
    /// The JSON Schema of its arguments, an object.
    pub parameters: Value,
}
