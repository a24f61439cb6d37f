//! Our events in the words of the GenAI conventions. Those are still changing, so the names are plain strings.

use loopwright_core::{Charge, Epoch, Finish, Part, ToolResult};
use opentelemetry::{KeyValue, StringValue};
use serde_json::{Value, json};

use crate::model::Exchange;

pub(super) fn gen_ai(name: &str, value: impl Into<opentelemetry::Value>) -> KeyValue {
    KeyValue::new(format!("gen_ai.{name}"), value)
}

pub(super) fn text(name: &str, value: &str) -> KeyValue {
    gen_ai(name, value.to_owned())
}

/// The provider and the name of a `provider:name`.
pub(super) fn model(model: &str) -> [KeyValue; 2] {
    let (provider, name) = model.split_once(':').unwrap_or(("", model));
    let provider = match provider {
        "openai-chat" | "chatgpt" => "openai",
        "gemini" | "google" => "gcp.gemini",
        "vertex" => "gcp.vertex_ai",
        "bedrock" => "aws.bedrock",
        "xai" => "x_ai",
        "mistral" => "mistral_ai",
        "azure" => "azure.ai.openai",
        same => same,
    };
    [text("provider.name", provider), text("request.model", name)]
}

pub(super) fn exchange(exchange: Exchange) -> Vec<KeyValue> {
    let mut all = vec![gen_ai("request.max_tokens", exchange.max_tokens.cast_signed()), gen_ai("request.stream", true)];
    if let Some((host, port)) = exchange.server {
        all.extend([KeyValue::new("server.address", host), KeyValue::new("server.port", i64::from(port))]);
    }
    all.extend(exchange.sampling.into_iter().map(|(name, value)| match name {
        "seed" | "top_k" => gen_ai(&format!("request.{name}"), value as i64),
        _ => gen_ai(&format!("request.{name}"), value),
    }));
    all.extend(json!(exchange.effort).as_str().map(|level| text("request.reasoning.level", level)));
    all.extend(exchange.response_id.map(|id| gen_ai("response.id", id)));
    all.extend(exchange.response_model.map(|model| gen_ai("response.model", model)));
    all.extend(exchange.time_to_first_chunk.map(|time| gen_ai("response.time_to_first_chunk", time.as_secs_f64())));
    let reasoning = exchange.reasoning_tokens.filter(|count| *count > 0);
    all.extend(reasoning.map(|count| gen_ai("usage.reasoning.output_tokens", count.cast_signed())));
    all
}

pub(super) fn usage(Charge { tokens, .. }: &Charge) -> [KeyValue; 5] {
    let counts = [
        ("input", tokens.input),
        ("output", tokens.output),
        ("cache_read.input", tokens.cache_read),
        ("cache_write.input", tokens.cache_write),
        // Its name before the conventions moved, which many backends still read.
        ("cache_creation.input", tokens.cache_write),
    ];
    counts.map(|(name, count)| gen_ai(&format!("usage.{name}_tokens"), count.cast_signed()))
}

fn finish_reason(parts: &[Part], finish: Finish) -> &'static str {
    match finish {
        Finish::CutOff => "length",
        Finish::Refused => "content_filter",
        Finish::Complete if parts.iter().any(|part| part.as_call().is_some()) => "tool_call",
        Finish::Complete => "stop",
    }
}

pub(super) fn finish_reasons(parts: &[Part], finish: Finish) -> KeyValue {
    let reasons = vec![StringValue::from(finish_reason(parts, finish))];
    gen_ai("response.finish_reasons", opentelemetry::Value::Array(reasons.into()))
}

/// The system prompt and the tools.
pub(super) fn head(epoch: &Epoch) -> [KeyValue; 2] {
    let sections = [&epoch.system, &epoch.surroundings, &epoch.instructions];
    let sections = sections.into_iter().filter(|section| !section.is_empty()).map(|section| text_part(section));
    let tools = epoch.tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters})
    });
    [("system_instructions", Value::from_iter(sections)), ("tool.definitions", Value::from_iter(tools))]
        .map(|(name, list)| gen_ai(name, list.to_string()))
}

pub(super) fn output_messages(parts: &[Part], finish: Finish) -> KeyValue {
    let shown = Value::from_iter(parts.iter().filter_map(|part| match part {
        Part::Text { text, .. } => Some(text_part(text)),
        Part::Thought { text, .. } if !text.is_empty() => Some(json!({"type": "reasoning", "content": text})),
        Part::Call(call) => {
            Some(json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}))
        }
        _ => None,
    }));
    let reply = json!([{"role": "assistant", "parts": shown, "finish_reason": finish_reason(parts, finish)}]);
    gen_ai("output.messages", reply.to_string())
}

pub(super) fn user_message(text: &str) -> Value {
    json!({"role": "user", "parts": [text_part(text)]})
}

pub(super) fn tool_message(result: &ToolResult) -> Value {
    json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": result.call, "response": result.text}]})
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "content": text})
}
