//! Amazon Bedrock's Converse API: the request. One shape serves many makers' models, and each takes a part of it.

mod decode;

use loopwright_core::{CallStatus, Image, Message, Part, ToolResult, ToolSpec};
use serde_json::{Value, json};

use super::turn::{NOTHING, output};
use super::{Decoder, Format, Head, Turn, anthropic, has_words, low_to_high, max_output, schema};
use crate::model::remote::KnownModel;
use crate::model::{Effort, Request, ToolChoice};

/// These makers' models refuse a turn that has both results and anything else.
const WANT_RESULTS_ALONE: [&str; 3] = ["meta.", "mistral.", "writer."];

pub struct Converse {
    /// The model's id, and the catalogue's name for it if that is another.
    names: String,
    known: KnownModel,
}

impl Converse {
    pub fn new(model: &str, known: KnownModel) -> Self {
        Self { names: format!("{model} {}", known.name), known }
    }

    fn is_claude(&self) -> bool {
        self.names.contains("claude")
    }

    /// Only these take cache points, and a status on a result.
    fn is_claude_or_nova(&self) -> bool {
        self.is_claude() || self.names.contains("amazon.nova")
    }

    /// Each maker's own fields for the effort.
    fn reasoning(&self, effort: Effort, cap: u64) -> Value {
        match self.known.nearest(effort) {
            _ if self.is_claude() => anthropic::reasoning(&self.known, effort, cap),
            None => json!({}),
            Some(Effort::None) if self.is_claude_or_nova() => json!({}),
            Some(level) if self.is_claude_or_nova() => {
                json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": low_to_high(level)}})
            }
            Some(level) if self.known.efforts.is_some() => json!({"reasoning_effort": level}),
            Some(level) => json!({"reasoning_effort": low_to_high(level)}),
        }
    }

    fn result(&self, result: &ToolResult, turn: &Turn) -> Value {
        let mut block = json!({"toolUseId": turn.id(&result.call), "content": [{"text": output(&result.text)}]});
        if result.status != CallStatus::Ok && self.is_claude_or_nova() {
            block["status"] = "error".into();
        }
        json!({"toolResult": block})
    }
}

impl Format for Converse {
    fn head(&self, request: &Request) -> Head {
        let mut fields = json!({"inferenceConfig": {"maxTokens": max_output(request)}});
        let reasoning = request.effort.map(|effort| self.reasoning(effort, max_output(request)));
        if let Some(reasoning) = reasoning.filter(|fields| *fields != json!({})) {
            fields["additionalModelRequestFields"] = reasoning;
        }
        if let Some(schema) = schema::closed_answer(request, &self.known) {
            let structure = json!({"jsonSchema": {"name": "answer", "schema": schema.to_string()}});
            fields["outputConfig"] = json!({"textFormat": {"type": "json_schema", "structure": structure}});
        }
        if !request.tools.is_empty() {
            fields["toolConfig"] =
                json!({"tools": request.tools.iter().map(|one| tool(one, request)).collect::<Value>()});
        } else if request.messages.iter().any(|message| has_results(message)) {
            // Calls are refused in a request that offers no tool.
            let (name, description) = ("none".into(), "No tool is on offer now. Do not call this.".into());
            fields["toolConfig"] =
                json!({"tools": [tool(&ToolSpec { name, description, parameters: json!({}) }, request)]});
        }
        let caches = self.is_claude_or_nova() && !request.has_refused("cachePoint");
        let cache_point = caches.then(|| json!({"cachePoint": {"type": "default"}}));
        let mut system = Vec::new();
        if has_words(&request.system) {
            system.push(json!({"text": request.system}));
            system.extend(cache_point.clone());
        }
        system.extend(has_words(&request.surroundings).then(|| json!({"text": request.surroundings})));
        if !system.is_empty() {
            fields["system"] = system.into();
        }
        Head { last_block: cache_point, ..Head::new(fields, "messages") }
    }

    fn temperature(&self, temperature: f64) -> Value {
        json!({"inferenceConfig": {"temperature": temperature}})
    }

    fn tool_choice(&self, choice: &ToolChoice, fields: &Value) -> Option<Value> {
        let can_be_forced = self.is_claude_or_nova() && fields.get("additionalModelRequestFields").is_none();
        Some(json!({"toolConfig": {"toolChoice": match choice {
            ToolChoice::Required if can_be_forced => json!({"any": {}}),
            ToolChoice::Tool(name) if can_be_forced => json!({"tool": {"name": name}}),
            _ => return None,
        }}}))
    }

    fn items(&self, turn: &Turn) -> Vec<Value> {
        let message = |role: &str, content: Vec<Value>| json!({"role": role, "content": content});
        match turn.message {
            Message::User { results, text, .. } => {
                let results: Vec<Value> = results.iter().map(|result| self.result(result, turn)).collect();
                let words = turn.words_with_images(text).map(|text| json!({"text": text}));
                let rest: Vec<Value> = words.into_iter().chain(turn.message.images().map(image)).collect();
                let wants_them_apart = WANT_RESULTS_ALONE.iter().any(|maker| self.names.contains(maker));
                if wants_them_apart && !results.is_empty() && !rest.is_empty() {
                    let bridge = message("assistant", vec![json!({"text": "Noted."})]);
                    return vec![message("user", results), bridge, message("user", rest)];
                }
                vec![message("user", [results, rest].concat())]
            }
            Message::Assistant { .. } if turn.is_blank() => vec![message("assistant", vec![json!({"text": NOTHING})])],
            Message::Assistant { parts, .. } => {
                vec![message("assistant", parts.iter().filter_map(|part| block(part, turn)).collect())]
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Blocks>::default()
    }
}

fn has_results(message: &Message) -> bool {
    matches!(message, Message::User { results, .. } if !results.is_empty())
}

fn tool(tool: &ToolSpec, request: &Request) -> Value {
    let mut spec = json!({"name": tool.name, "inputSchema": {"json": schema::parameters(tool, request)}});
    // An empty description is refused.
    if has_words(&tool.description) {
        spec["description"] = json!(tool.description);
    }
    json!({"toolSpec": spec})
}

fn image(image: &Image) -> Value {
    json!({"image": {"format": image.media_type.trim_start_matches("image/"), "source": {"bytes": image.data}}})
}

/// Only signed reasoning goes back, and a signature holds only within its epoch.
fn block(part: &Part, turn: &Turn) -> Option<Value> {
    match part {
        Part::Text { text, .. } => turn.words(text).map(|text| json!({"text": text})),
        Part::Call(call) => {
            Some(json!({"toolUse": {"toolUseId": turn.id(&call.id), "name": call.name, "input": call.arguments}}))
        }
        _ if turn.is_from_earlier_epoch => None,
        Part::Thought { text, vendor } => turn.vendor(vendor).map(
            |vendor| json!({"reasoningContent": {"reasoningText": {"text": text, "signature": vendor["signature"]}}}),
        ),
        Part::Opaque { vendor } => turn.is_own.then(|| vendor.clone()),
    }
}
