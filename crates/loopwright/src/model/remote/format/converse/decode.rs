//! Amazon Bedrock's Converse API: the reply. Each event is an object with one field, which is named for its type.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use loopwright_core::{Finish, Part, Tokens};
use serde_json::{Value, json};

use crate::model::remote::format::draft::{append, call};
use crate::model::remote::format::{Decoder, Flow, count, counted, list, text};
use crate::model::{Deltas, Reply};

#[derive(Default)]
pub(super) struct Blocks {
    /// By their index. Only a call has an event for its start.
    blocks: BTreeMap<u64, Block>,
    finish: Option<Finish>,
    tokens: Option<Tokens>,
}

#[derive(Default)]
struct Block {
    text: String,
    thought: String,
    signature: String,
    redacted: Vec<u8>,
    /// Null unless it is a call.
    tool_use: Value,
    input: Value,
}

impl Decoder for Blocks {
    fn read(&mut self, event: &Value, deltas: &Deltas) -> Result<Flow, Value> {
        for (name, piece) in [("contentBlockStart", "start"), ("contentBlockDelta", "delta")] {
            if let Some(index) = event[name]["contentBlockIndex"].as_u64() {
                self.blocks.entry(index).or_default().add(&event[name][piece], deltas);
            }
        }
        // A server that does not stream sends the blocks, the reason and the counts together.
        for (index, whole) in (0..).zip(list(&event["output"]["message"]["content"])) {
            self.blocks.entry(index).or_default().add(whole, deltas);
        }
        let usage = &event.get("metadata").unwrap_or(event)["usage"];
        self.tokens = tokens(usage).or(self.tokens);
        self.finish = match text(&event.get("messageStop").unwrap_or(event)["stopReason"]) {
            "" => self.finish,
            "max_tokens" | "model_context_window_exceeded" => Some(Finish::CutOff),
            "guardrail_intervened" | "content_filtered" | "refusal" => Some(Finish::Refused),
            reason @ ("malformed_model_output" | "malformed_tool_use") => {
                return Err(format!("the reply ended with the reason {reason}").into());
            }
            _ => Some(Finish::Complete),
        };
        Ok(match self.finish {
            Some(_) if usage.is_object() => Flow::Done,
            Some(_) => Flow::UsageMayFollow,
            None => Flow::More,
        })
    }

    fn finish(self: Box<Self>) -> Reply {
        let parts = self.blocks.into_values().flat_map(Block::into_parts).collect();
        Reply { parts, finish: self.finish.unwrap_or_default(), tokens: self.tokens, cost_usd: None }
    }
}

impl Block {
    fn add(&mut self, piece: &Value, deltas: &Deltas) {
        let (reasoning, tool_use) = (&piece["reasoningContent"], &piece["toolUse"]);
        let thought = reasoning.get("reasoningText").unwrap_or(reasoning);
        deltas.text(text(&piece["text"]));
        deltas.thought(text(&thought["text"]));
        self.text += text(&piece["text"]);
        self.thought += text(&thought["text"]);
        self.signature += text(&thought["signature"]);
        self.redacted.extend(BASE64_STANDARD.decode(text(&reasoning["redactedContent"])).unwrap_or_default());
        if tool_use["name"].is_string() {
            self.tool_use = tool_use.clone();
        }
        match &tool_use["input"] {
            whole @ Value::Object(_) => self.input = whole.clone(),
            more => append(&mut self.input, text(more)),
        }
    }

    /// Those that stay empty are dropped later.
    fn into_parts(self) -> impl Iterator<Item = Part> {
        let vendor = (!self.signature.is_empty()).then(|| json!({"signature": self.signature}));
        let redacted = (!self.redacted.is_empty()).then(|| BASE64_STANDARD.encode(self.redacted));
        let redacted =
            redacted.map(|data| Part::Opaque { vendor: json!({"reasoningContent": {"redactedContent": data}}) });
        let call =
            self.tool_use.is_object().then(|| call(&self.tool_use["toolUseId"], &self.tool_use["name"], &self.input));
        [Part::Thought { text: self.thought, vendor }, Part::text(self.text)]
            .into_iter()
            .chain(redacted)
            .chain(call.map(Part::Call))
    }
}

/// `inputTokens` is only what the cache had no part in.
fn tokens(usage: &Value) -> Option<Tokens> {
    let (cache_read, cache_write) = (count(&usage["cacheReadInputTokens"]), count(&usage["cacheWriteInputTokens"]));
    let input = count(&usage["inputTokens"]).saturating_add(cache_read).saturating_add(cache_write);
    counted(Tokens { input, output: count(&usage["outputTokens"]), cache_read, cache_write, estimated: false })
}
