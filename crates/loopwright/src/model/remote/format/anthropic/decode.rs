//! Anthropic's Messages API: the reply.

use std::collections::HashMap;

use loopwright_core::{Finish, Part, Tokens};
use serde_json::{Map, Value, json};

use crate::model::remote::format::draft::{append, call};
use crate::model::remote::format::{Decoder, Flow, count, counted, list, stated_cost, text};
use crate::model::{Deltas, Reply};

#[derive(Default)]
pub(super) struct Blocks {
    blocks: Vec<Map<String, Value>>,
    /// From the index on the wire to the position in `blocks`.
    positions: HashMap<Option<u64>, usize>,
    /// Running totals: a later count replaces an earlier one.
    usage: Map<String, Value>,
    /// A router states it in this format too.
    cost_usd: Option<f64>,
    finish: Finish,
}

impl Decoder for Blocks {
    fn read(&mut self, event: &Value, deltas: &Deltas) -> Result<Flow, Value> {
        match text(&event["type"]) {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" => self.start(event["index"].as_u64(), &event["content_block"], deltas),
            "content_block_delta" => self.extend(event["index"].as_u64(), &event["delta"], deltas)?,
            "message_delta" => self.stop(&event["delta"], &event["usage"], deltas)?,
            "message_stop" => return Ok(Flow::Done),
            "message" => {
                list(&event["content"]).iter().for_each(|block| self.start(None, block, deltas));
                self.stop(event, &event["usage"], deltas)?;
                return Ok(Flow::Done);
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>) -> Reply {
        let usage = Value::Object(self.usage);
        let (cache_read, cache_write) =
            (count(&usage["cache_read_input_tokens"]), count(&usage["cache_creation_input_tokens"]));
        // Here `input_tokens` is only what the cache had no part in.
        let input = count(&usage["input_tokens"]).saturating_add(cache_read).saturating_add(cache_write);
        let tokens =
            Tokens { input, output: count(&usage["output_tokens"]), cache_read, cache_write, estimated: false };
        let parts = self.blocks.into_iter().map(|block| part(block.into())).collect();
        Reply { parts, finish: self.finish, tokens: counted(tokens), cost_usd: self.cost_usd }
    }
}

impl Blocks {
    fn start(&mut self, index: Option<u64>, block: &Value, deltas: &Deltas) {
        let Some(fields) = block.as_object() else { return };
        deltas.text(text(&block["text"]));
        deltas.thought(text(&block["thinking"]));
        self.positions.insert(index, self.blocks.len());
        self.blocks.push(fields.clone());
    }

    fn extend(&mut self, index: Option<u64>, delta: &Value, deltas: &Deltas) -> Result<(), Value> {
        let (source, field) = match text(&delta["type"]) {
            "text_delta" => ("text", "text"),
            "thinking_delta" => ("thinking", "thinking"),
            "signature_delta" => ("signature", "signature"),
            "input_json_delta" => ("partial_json", "input"),
            _ => return Ok(()),
        };
        let &position = self.positions.get(&index).ok_or("it sent a piece of a block that it had not begun")?;
        deltas.text(text(&delta["text"]));
        deltas.thought(text(&delta["thinking"]));
        append(self.blocks[position].entry(field).or_insert(Value::Null), text(&delta[source]));
        Ok(())
    }

    fn stop(&mut self, ending: &Value, usage: &Value, deltas: &Deltas) -> Result<(), Value> {
        self.count(usage);
        self.finish = match text(&ending["stop_reason"]) {
            "" => self.finish,
            "max_tokens" | "model_context_window_exceeded" | "pause_turn" => Finish::CutOff,
            "refusal" => Finish::Refused,
            "schema_enforcement_failed" => return Err("the reply did not fit its schema".into()),
            _ => Finish::Complete,
        };
        if let (Finish::Refused, Some(reason)) = (self.finish, ending["stop_details"]["explanation"].as_str()) {
            self.start(None, &json!({"type": "text", "text": reason}), deltas);
        }
        // A call starts with `{}` in place of its input. If the reply was cut just there, that is not what was meant.
        let last_input = self
            .blocks
            .last_mut()
            .filter(|block| block.get("type").is_some_and(|kind| kind == "tool_use"))
            .and_then(|block| block.get_mut("input"));
        if let Some(input) = last_input.filter(|input| self.finish != Finish::Complete && **input == json!({})) {
            *input = "".into();
        }
        Ok(())
    }

    fn count(&mut self, usage: &Value) {
        self.cost_usd = stated_cost(usage).or(self.cost_usd);
        let counts = usage.as_object().into_iter().flatten().filter(|(_, tokens)| tokens.is_u64());
        self.usage.extend(counts.map(|(name, tokens)| (name.clone(), tokens.clone())));
    }
}

fn part(mut block: Value) -> Part {
    match text(&block["type"]) {
        "text" => Part::text(text(&block["text"])),
        "thinking" => {
            let signature = text(&block["signature"]);
            let vendor = (!signature.is_empty()).then(|| json!({"signature": signature}));
            Part::Thought { text: text(&block["thinking"]).to_owned(), vendor }
        }
        "tool_use" => Part::Call(call(&block["id"], &block["name"], &block["input"])),
        _ => {
            // A tool that the vendor runs itself streams its input as text too.
            if let Ok(input) = serde_json::from_str(text(&block["input"])) {
                block["input"] = input;
            }
            Part::Opaque { vendor: block }
        }
    }
}
