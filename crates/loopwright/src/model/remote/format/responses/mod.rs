//! OpenAI's Responses API: the request. Nothing is stored on the server, so every item is sent back.

mod decode;

use loopwright_core::{Message, Part};
use serde_json::{Value, json};

use super::turn::{NOTHING, output};
use super::{Decoder, Format, Head, Turn, add_fields, max_output, schema};
use crate::model::remote::KnownModel;
use crate::model::{Effort, Request, ToolChoice};

/// The API refuses a lower cap.
const SMALLEST_CAP: u64 = 16;
/// A ChatGPT plan takes tools only in a named group.
const NAMESPACE: &str = "loopwright";

pub struct Responses {
    model: String,
    known: KnownModel,
    /// Whether a ChatGPT plan pays, which takes only a part of the API.
    is_on_a_plan: bool,
}

impl Responses {
    pub fn new(model: &str, known: KnownModel, is_on_a_plan: bool) -> Self {
        Self { model: model.to_owned(), known, is_on_a_plan }
    }
}

impl Format for Responses {
    fn head(&self, request: &Request) -> Head {
        let mut fields = json!({"model": self.model, "stream": true, "store": false});
        if !self.is_on_a_plan {
            fields["max_output_tokens"] = max_output(request).max(SMALLEST_CAP).into();
        }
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
        if let Some(schema) = schema::open_answer(request, &self.known).filter(|_| self.known.is_openai(&self.model)) {
            fields["text"] =
                json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        }
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                let (name, description, parameters) = (&tool.name, &tool.description, schema::parameters(tool, request));
                json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
            });
            let tools: Value = tools.collect();
            fields["tools"] = match self.is_on_a_plan {
                true => json!([{"type": "namespace", "name": NAMESPACE, "description": "Your tools.", "tools": tools}]),
                false => tools,
            };
        }
        // Not `instructions`: some models place those after the input, where no cache reaches.
        let mut head = Head::with_system_item(fields, "input", request);
        if let Some(system) = head.system.as_mut().filter(|_| self.is_on_a_plan) {
            system["role"] = "developer".into();
        }
        head
    }

    fn temperature(&self, temperature: f64) -> Value {
        if self.is_on_a_plan { json!({}) } else { json!({"temperature": temperature}) }
    }

    fn tool_choice(&self, choice: &ToolChoice, _: &Value) -> Option<Value> {
        Some(json!({"tool_choice": match choice {
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Tool(name) => json!({"type": "function", "name": name}),
        }}))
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
                for call in items.iter_mut().filter(|item| self.is_on_a_plan && item["type"] == "function_call") {
                    call["namespace"] = NAMESPACE.into();
                }
                items
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Items>::default()
    }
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
