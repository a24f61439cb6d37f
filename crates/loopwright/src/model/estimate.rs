//! Sizes, without a tokenizer.

use loopwright_core::{Message, Part, ToolResult, ToolSpec};

use crate::model::Request;

/// Tokens for a byte of English prose. Code and most other languages need more.
pub const LOWEST_RATE: f64 = 0.25;

/// Roles, ids and field names.
const FRAMING: usize = 80;
/// Vendors scale a large image down to about 1,600 tokens.
const IMAGE: usize = 6_400;

/// The weight of a text.
pub fn text_weight(text: &str) -> usize {
    let count = |escaped: &u8| memchr::memchr_iter(*escaped, text.as_bytes()).count();
    text.len() + b"\n\t\"\\".iter().map(count).sum::<usize>()
}

/// The weight of a result.
pub fn result_weight(result: &ToolResult) -> usize {
    FRAMING + text_weight(&result.text) + result.images.len() * IMAGE
}

/// The weight of a message.
pub fn message_weight(message: &Message) -> usize {
    match message {
        Message::User { results, text, images } => {
            FRAMING / 2 + text_weight(text) + images.len() * IMAGE + results.iter().map(result_weight).sum::<usize>()
        }
        Message::Assistant { parts, .. } => FRAMING / 2 + parts.iter().map(part_weight).sum::<usize>(),
    }
}

fn part_weight(part: &Part) -> usize {
    match part {
        Part::Text { text, .. } | Part::Thought { text, .. } => text_weight(text),
        Part::Call(call) => FRAMING + call.name.len() + text_weight(&call.arguments.to_string()),
        Part::Opaque { .. } => FRAMING,
    }
}

pub(crate) fn head_weight(system: &str, surroundings: &str, tools: &[ToolSpec]) -> usize {
    let tool = |tool: &ToolSpec| FRAMING + tool.name.len() + tool.description.len() + tool.parameters.to_string().len();
    3 * FRAMING + text_weight(system) + text_weight(surroundings) + tools.iter().map(tool).sum::<usize>()
}

/// The tokens of this weight, at `rate` tokens for a byte.
pub fn tokens(weight: usize, rate: f64) -> u64 {
    (weight as f64 * rate).ceil() as u64
}

pub(crate) fn request_weight(request: &Request) -> usize {
    let messages: usize = request.messages.iter().map(|message| message_weight(message)).sum();
    head_weight(&request.system, &request.surroundings, &request.tools) + messages
}

pub(crate) fn reply_tokens(parts: &[Part]) -> u64 {
    tokens(parts.iter().map(part_weight).sum(), LOWEST_RATE)
}
