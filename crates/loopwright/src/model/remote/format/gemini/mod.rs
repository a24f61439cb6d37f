//! Google's `generateContent`, on the Gemini API and on Vertex AI: the request.

mod decode;

use std::borrow::Cow;

use loopwright_core::{CallStatus, Image, Message, Part, ToolResult};
use serde_json::{Value, json};

use super::turn::{NOTHING, output};
use super::{Decoder, Format, Head, Turn, add_fields, has_words, low_to_high, max_output, schema, thinking_budget};
use crate::model::remote::KnownModel;
use crate::model::{Effort, Request, ToolChoice};

/// What Gemini takes in place of a signature, for a call that it did not make.
pub(super) const UNSIGNED: &str = "skip_thought_signature_validator";
/// The Pro models that take a budget cannot stop thinking.
const SMALLEST_BUDGET_OF_PRO: u64 = 128;

pub struct Gemini {
    known: KnownModel,
}

impl Gemini {
    pub fn new(known: KnownModel) -> Self {
        Self { known }
    }

    fn thinking(&self, effort: Effort, cap: u64) -> Option<Value> {
        let level = self.known.nearest(effort)?;
        if self.known.takes_a_budget {
            let smallest = if self.known.name.contains("pro") { SMALLEST_BUDGET_OF_PRO } else { 0 };
            let budget = thinking_budget(effort).min(cap / 2).max(smallest);
            return Some(json!({"includeThoughts": budget > 0, "thinkingBudget": budget}));
        }
        let level = if self.known.efforts.is_some() { level } else { low_to_high(level) };
        Some(json!({"includeThoughts": true, "thinkingLevel": format!("{level:?}").to_uppercase()}))
    }
}

impl Format for Gemini {
    fn head(&self, request: &Request) -> Head {
        let mut config = json!({"maxOutputTokens": max_output(request)});
        if let Some(thinking) = request.effort.and_then(|effort| self.thinking(effort, max_output(request))) {
            config["thinkingConfig"] = thinking;
        }
        // The type goes with the schema, also where that has been refused.
        let is_refused = request.has_refused("generationConfig.responseJsonSchema");
        if let Some(schema) = schema::closed_answer(request, &self.known).filter(|_| !is_refused) {
            (config["responseMimeType"], config["responseJsonSchema"]) = (json!("application/json"), schema);
        }
        let mut fields = json!({"generationConfig": config});
        if !request.tools.is_empty() {
            // Unlike `parameters`, this field takes JSON Schema as it is.
            let declarations = request.tools.iter().map(|tool| json!({"name": tool_name(&tool.name), "description": tool.description, "parametersJsonSchema": schema::parameters(tool, request)}));
            fields["tools"] = json!([{"functionDeclarations": declarations.collect::<Value>()}]);
        }
        let system = request.system_text();
        if has_words(&system) {
            fields["systemInstruction"] = json!({"parts": [{"text": system}]});
        }
        Head::new(fields, "contents")
    }

    fn temperature(&self, temperature: f64) -> Value {
        json!({"generationConfig": {"temperature": temperature}})
    }

    fn tool_choice(&self, choice: &ToolChoice, _: &Value) -> Option<Value> {
        Some(json!({"toolConfig": {"functionCallingConfig": match choice {
            ToolChoice::None => json!({"mode": "NONE"}),
            ToolChoice::Required => json!({"mode": "ANY"}),
            ToolChoice::Tool(name) => json!({"mode": "ANY", "allowedFunctionNames": [tool_name(name)]}),
        }}}))
    }

    fn items(&self, turn: &Turn) -> Vec<Value> {
        match turn.message {
            Message::User { results, text, .. } => {
                // A turn that answers calls must have one part for each, and no other.
                let responses = results.iter().map(|result| response(result, turn)).collect();
                let words = turn.words_with_images(text).map(|text| json!({"text": text}));
                let rest = words.into_iter().chain(turn.message.images().map(inline)).collect();
                let turns: [Vec<Value>; 2] = [responses, rest];
                let turns = turns.into_iter().filter(|parts| !parts.is_empty());
                turns.map(|parts| json!({"role": "user", "parts": parts})).collect()
            }
            Message::Assistant { .. } if turn.is_blank() => {
                vec![json!({"role": "model", "parts": [{"text": NOTHING}]})]
            }
            Message::Assistant { parts, .. } => {
                let mut parts: Vec<Value> = parts.iter().filter_map(|part| wire_part(part, turn)).collect();
                let first_call = parts.iter_mut().find(|part| part.get("functionCall").is_some());
                if let Some(call) = first_call.filter(|call| call.get("thoughtSignature").is_none()) {
                    call["thoughtSignature"] = UNSIGNED.into();
                }
                vec![json!({"role": "model", "parts": parts})]
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Candidates>::default()
    }
}

/// Gemini refuses a name that starts with a digit or a dash, as an MCP server's can.
pub(super) fn tool_name(name: &str) -> Cow<'_, str> {
    if name.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
        format!("_{name}").into()
    } else {
        name.into()
    }
}

/// Undoes [`tool_name`] in a reply's calls.
pub fn restore_tool_names(parts: &mut [Part], request: &Request) {
    for part in parts {
        if let Part::Call(call) = part
            && let Some(tool) =
                request.tools.iter().find(|tool| call.name.starts_with('_') && tool_name(&tool.name) == call.name)
        {
            call.name.clone_from(&tool.name);
        }
    }
}

fn inline(image: &Image) -> Value {
    json!({"inlineData": {"mimeType": image.media_type, "data": image.data}})
}

fn response(result: &ToolResult, turn: &Turn) -> Value {
    let field = if result.status == CallStatus::Ok { "output" } else { "error" };
    let (id, response) = (turn.id(&result.call), json!({field: output(&result.text)}));
    json!({"functionResponse": {"id": id, "name": tool_name(&result.tool), "response": response}})
}

/// A signature goes back on the part that it came on.
fn wire_part(part: &Part, turn: &Turn) -> Option<Value> {
    let (mut wire, vendor) = match part {
        Part::Text { text, vendor } => (json!({"text": turn.words(text)?}), vendor),
        Part::Call(call) => {
            let function = json!({"id": turn.id(&call.id), "name": tool_name(&call.name), "args": call.arguments});
            (json!({"functionCall": function}), &call.vendor)
        }
        Part::Thought { text, vendor } => {
            (turn.vendor(vendor).map(|_| json!({"text": text, "thought": true}))?, vendor)
        }
        Part::Opaque { vendor } => return turn.is_own.then(|| vendor.clone()),
    };
    add_fields(&mut wire, turn.vendor(vendor));
    Some(wire)
}
