//! OpenAI's Responses API: the request. Nothing is stored on the server, so every item is sent back.

mod decode;

use loopwright_core::{Message, Part};
use serde_json::{Value, json};

use super::turn::{NOTHING, output};
use super::{Decoder, Format, Head, Turn, add_fields, max_output, schema};
use crate::model::remote::catalog::{self, KnownModel};
use crate::model::{Effort, Request};

/// The API refuses a lower cap.
const SMALLEST_CAP: u64 = 16;

pub struct Responses {
    model: String,
    known: KnownModel,
}

impl Responses {
    pub fn new(model: &str, known: KnownModel) -> Self {
        Self { model: model.to_owned(), known }
    }
}

impl Format for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn head(&self, request: &Request) -> Head {
        let cap = max_output(request).max(SMALLEST_CAP);
        let mut fields = json!({"model": self.model, "stream": true, "store": false, "max_output_tokens": cap});
        if let Some(key) = &request.cache_key {
            fields["prompt_cache_key"] = json!(key);
        }
        if !self.known.never_reasons() {
            fields["include"] = json!(["reasoning.encrypted_content"]);
            match request.effort.and_then(|effort| self.known.nearest(effort)) {
                Some(Effort::None) => fields["reasoning"] = json!({"effort": Effort::None}),
                Some(effort) => fields["reasoning"] = json!({"effort": effort, "summary": "auto"}),
                None => {}
            }
        }
        // Other servers enforce a format on every reply, which leaves no way to call a tool.
        let answer_schema = request.answer_schema.as_ref().filter(|_| catalog::is_openai(&self.model));
        if let Some(schema) = answer_schema.filter(|schema| is_plain_object(schema)) {
            fields["text"] =
                json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        }
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                let (name, description, parameters) = (&tool.name, &tool.description, schema::parameters(tool));
                json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
            });
            fields["tools"] = tools.collect();
        }
        // Not `instructions`: some models place those after the input, where no cache reaches.
        Head::with_system_item(fields, "input", request)
    }

    fn items(&self, turn: &Turn) -> Vec<Value> {
        match turn.message {
            Message::User { results, text, .. } => {
                let results = results.iter().map(|result| json!({"type": "function_call_output", "call_id": turn.id(&result.call), "output": output(&result.text)}));
                let image = |url| json!({"type": "input_image", "image_url": url, "detail": "auto"});
                results.chain(turn.user_item(text, "input_text", image)).collect()
            }
            Message::Assistant { .. } if turn.is_blank() => vec![message(NOTHING)],
            Message::Assistant { parts, .. } => {
                let mut items: Vec<Value> = parts.iter().filter_map(|part| item(part, turn)).collect();
                // Reasoning is refused without the item that it led to.
                while items.pop_if(|last| last["type"] == "reasoning").is_some() {}
                items
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Items>::default()
    }
}

/// Even without `strict`, any other root is refused.
fn is_plain_object(schema: &Value) -> bool {
    let has_alternatives =
        ["oneOf", "anyOf", "allOf", "enum", "not"].iter().any(|keyword| schema.get(keyword).is_some());
    schema["type"] == "object" && schema["properties"].is_object() && !has_alternatives
}

fn message(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text, "annotations": []}]})
}

fn item(part: &Part, turn: &Turn) -> Option<Value> {
    let (mut item, vendor) = match part {
        Part::Text { text, vendor } => (message(turn.words(text)?), vendor),
        Part::Call(call) => {
            let (id, arguments) = (turn.id(&call.id), call.arguments.to_string());
            (json!({"type": "function_call", "call_id": id, "name": call.name, "arguments": arguments}), &call.vendor)
        }
        Part::Thought { vendor, .. } => return turn.vendor(vendor).cloned(),
        Part::Opaque { vendor } => return turn.is_own.then(|| vendor.clone()),
    };
    add_fields(&mut item, turn.vendor(vendor));
    Some(item)
}
