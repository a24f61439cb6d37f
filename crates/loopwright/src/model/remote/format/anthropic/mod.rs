//! Anthropic's Messages API: the request.

mod decode;

use loopwright_core::{CallStatus, Image, Message, Part, ToolResult};
use serde_json::{Value, json};

use super::turn::{NOTHING, output};
use super::{Decoder, Format, Head, Turn, add_fields, at_least_low, has_words, max_output, schema, thinking_budget};
use crate::model::remote::KnownModel;
use crate::model::{Effort, Request, ToolChoice};

const SMALLEST_THINKING_BUDGET: u64 = 1024;

pub struct Anthropic {
    model: String,
    known: KnownModel,
}

impl Anthropic {
    pub fn new(model: &str, known: KnownModel) -> Self {
        Self { model: model.to_owned(), known }
    }
}

/// The fields that ask Claude for an effort.
pub(super) fn reasoning(known: &KnownModel, effort: Effort, max_tokens: u64) -> Value {
    let mut fields = json!({});
    let has_levels = known.efforts.as_ref().is_none_or(|levels| !levels.is_empty());
    if let Some(level) = known.nearest(at_least_low(effort)).filter(|_| has_levels) {
        fields["output_config"] = json!({"effort": level});
    }
    if known.takes_a_budget {
        // Thinking counts toward the cap, so half is left for the answer.
        let budget = thinking_budget(effort).min(max_tokens / 2);
        if budget >= SMALLEST_THINKING_BUDGET {
            fields["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
    } else if has_levels && effort != Effort::None {
        fields["thinking"] = json!({"type": "adaptive", "display": "summarized"});
    }
    fields
}

impl Format for Anthropic {
    fn head(&self, request: &Request) -> Head {
        // A mark at the top level moves along with the last message, while no message's bytes change.
        let cache = json!({"type": "ephemeral"});
        let mut fields =
            json!({"model": self.model, "stream": true, "max_tokens": max_output(request), "cache_control": cache});
        if let Some(effort) = request.effort {
            add_fields(&mut fields, Some(&reasoning(&self.known, effort, max_output(request))));
        }
        if let Some(schema) = schema::closed_answer(request, &self.known) {
            fields["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
        }
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": schema::parameters(tool, request)}));
            fields["tools"] = tools.collect();
        }
        // A second mark, before the facts of this run, lets other runs share the tools and the system prompt.
        let shared =
            has_words(&request.system).then(|| json!({"type": "text", "text": request.system, "cache_control": cache}));
        let surroundings = has_words(&request.surroundings).then(|| text_block(&request.surroundings));
        if shared.is_some() || surroundings.is_some() {
            fields["system"] = shared.into_iter().chain(surroundings).collect();
        }
        Head { required: &["max_tokens"], ..Head::new(fields, "messages") }
    }

    fn tool_choice(&self, choice: &ToolChoice, fields: &Value) -> Option<Value> {
        Some(json!({"tool_choice": match choice {
            ToolChoice::None => json!({"type": "none"}),
            // A model that thinks cannot be forced.
            _ if fields.get("thinking").is_some_and(|thinking| thinking["type"] != "disabled") => return None,
            ToolChoice::Required => json!({"type": "any"}),
            ToolChoice::Tool(name) => json!({"type": "tool", "name": name}),
        }}))
    }

    fn items(&self, turn: &Turn) -> Vec<Value> {
        let (role, blocks): (_, Value) = match turn.message {
            Message::User { results, text, images } => {
                // A failed result may hold only text, so its images follow the results.
                let of_failures =
                    results.iter().filter(|result| result.status != CallStatus::Ok).flat_map(|result| &result.images);
                let images = of_failures.chain(images);
                let results = results.iter().map(|result| result_block(result, turn));
                ("user", results.chain(images.map(image_block)).chain(turn.words(text).map(text_block)).collect())
            }
            Message::Assistant { .. } if turn.is_blank() => ("assistant", json!([text_block(NOTHING)])),
            Message::Assistant { parts, .. } => {
                ("assistant", parts.iter().filter_map(|part| block(part, turn)).collect())
            }
        };
        vec![json!({"role": role, "content": blocks})]
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Blocks>::default()
    }
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image_block(image: &Image) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}})
}

fn result_block(result: &ToolResult, turn: &Turn) -> Value {
    let mut block =
        json!({"type": "tool_result", "tool_use_id": turn.id(&result.call), "content": output(&result.text)});
    if result.status != CallStatus::Ok {
        block["is_error"] = true.into();
    } else if !result.images.is_empty() {
        block["content"] =
            [text_block(output(&result.text))].into_iter().chain(result.images.iter().map(image_block)).collect();
    }
    block
}

fn block(part: &Part, turn: &Turn) -> Option<Value> {
    // A signature covers all that came before it, so in a new epoch it would get the request refused.
    let keeps_thinking = !turn.is_from_earlier_epoch;
    match part {
        Part::Text { text, .. } => turn.words(text).map(text_block),
        Part::Call(call) => {
            Some(json!({"type": "tool_use", "id": turn.id(&call.id), "name": call.name, "input": call.arguments}))
        }
        Part::Thought { text, vendor } => turn.vendor(vendor).filter(|_| keeps_thinking).map(|signature| {
            let mut block = json!({"type": "thinking", "thinking": text});
            add_fields(&mut block, Some(signature));
            block
        }),
        Part::Opaque { vendor } => {
            (turn.is_own && (keeps_thinking || vendor["type"] != "redacted_thinking")).then(|| vendor.clone())
        }
    }
}
