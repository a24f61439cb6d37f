//! OpenAI's Chat Completions, and the many services that speak it: the reply.

use loopwright_core::{Finish, Part, Tokens};
use serde_json::{Map, Value, json};

use super::USUAL_REASONING_FIELD;
use super::calls::Calls;
use crate::model::remote::format::draft::append;
use crate::model::remote::format::{Decoder, Flow, list, openai_tokens, stated_cost, text};
use crate::model::{Deltas, Reply};

#[derive(Default)]
pub(super) struct Chunks {
    thought: String,
    /// Names the field that the reasoning came in, if that is not the usual one.
    thought_vendor: Option<Value>,
    /// OpenRouter's signed or encrypted reasoning.
    reasoning_details: Vec<Value>,
    /// Gemini's signature on a reply without calls.
    extra_content: Option<Value>,
    text: String,
    calls: Calls,
    has_refusal: bool,
    finish: Option<Finish>,
    tokens: Option<Tokens>,
    cost_usd: Option<f64>,
}

impl Decoder for Chunks {
    fn read(&mut self, event: &Value, deltas: &Deltas) -> Result<Flow, Value> {
        let choice = &event["choices"][0];
        let is_whole = choice["message"].is_object() && !choice["delta"].is_object();
        self.add(&choice[if is_whole { "message" } else { "delta" }], is_whole, deltas);
        self.finish = match text(&choice["finish_reason"]) {
            _ if choice["error"].is_object() => return Err(choice["error"].clone()),
            "" => self.finish,
            // Z.ai's way to refuse a prompt that does not fit.
            reason @ "model_context_window_exceeded" if !self.may_end_unannounced() => return Err(reason.into()),
            "length" | "max_tokens" | "model_length" | "model_context_window_exceeded" => Some(Finish::CutOff),
            "content_filter" | "sensitive" => Some(Finish::Refused),
            reason @ ("error" | "abort" | "network_error" | "insufficient_system_resource") => {
                return Err(format!("the reply ended with the reason {reason:?}").into());
            }
            _ => Some(Finish::Complete),
        };
        // Groq and Moonshot each have a place of their own for the counts.
        for usage in [&event["x_groq"]["usage"], &choice["usage"], &event["usage"]] {
            self.tokens = openai_tokens(usage, "prompt_tokens", "completion_tokens").or(self.tokens);
            self.cost_usd = stated_cost(usage).or(self.cost_usd);
        }
        // Venice states its cost beside the counts.
        self.cost_usd = event["cost"]["usd"].as_f64().filter(|cost| *cost >= 0.0).or(self.cost_usd);
        Ok(match self.finish {
            _ if is_whole => Flow::Done,
            Some(_) => Flow::UsageMayFollow,
            None => Flow::More,
        })
    }

    /// Some servers never give a `finish_reason`.
    fn may_end_unannounced(&self) -> bool {
        !self.text.is_empty() || !self.calls.is_empty()
    }

    fn finish(self: Box<Self>) -> Reply {
        let mut echoed = Map::new();
        if !self.reasoning_details.is_empty() {
            echoed.insert("reasoning_details".into(), self.reasoning_details.into());
        }
        echoed.extend(self.extra_content.map(|content| ("extra_content".into(), content)));
        let parts = [Part::Thought { text: self.thought, vendor: self.thought_vendor }]
            .into_iter()
            .chain((!echoed.is_empty()).then(|| Part::Opaque { vendor: echoed.into() }))
            .chain([Part::text(self.text)])
            .chain(self.calls.finish().map(Part::Call));
        let finish = if self.has_refusal { Finish::Refused } else { self.finish.unwrap_or_default() };
        Reply { parts: parts.collect(), finish, tokens: self.tokens, cost_usd: self.cost_usd }
    }
}

impl Chunks {
    fn add(&mut self, delta: &Value, is_whole: bool, deltas: &Deltas) {
        // A server that is moving from one name to the other sends the same text under both.
        if let Some(field) =
            [USUAL_REASONING_FIELD, "reasoning"].into_iter().find(|field| !text(&delta[field]).is_empty())
        {
            self.add_thought(text(&delta[field]), deltas);
            self.thought_vendor = (field != USUAL_REASONING_FIELD).then(|| json!({"field": field}));
        }
        for detail in list(&delta["reasoning_details"]) {
            if is_whole || !self.reasoning_details.last_mut().is_some_and(|last| join_details(last, detail)) {
                self.reasoning_details.push(detail.clone());
            }
        }
        if delta["extra_content"].is_object() {
            self.extra_content = Some(delta["extra_content"].clone());
        }
        self.add_text(text(&delta["content"]), deltas);
        // Mistral's content can be a list of typed pieces.
        for piece in list(&delta["content"]) {
            list(&piece["thinking"]).iter().for_each(|thought| self.add_thought(text(&thought["text"]), deltas));
            self.add_text(text(&piece["text"]), deltas);
        }
        self.has_refusal |= !text(&delta["refusal"]).is_empty();
        self.add_text(text(&delta["refusal"]), deltas);
        list(&delta["tool_calls"]).iter().filter(|piece| piece.is_object()).for_each(|piece| self.calls.add(piece));
        if !text(&delta["function_call"]["name"]).is_empty() || !text(&delta["function_call"]["arguments"]).is_empty() {
            self.calls.add(&json!({"function": delta["function_call"]}));
        }
    }

    fn add_text(&mut self, piece: &str, deltas: &Deltas) {
        deltas.text(piece);
        self.text += piece;
    }

    fn add_thought(&mut self, piece: &str, deltas: &Deltas) {
        deltas.thought(piece);
        self.thought += piece;
    }
}

/// A detail streams as fragments with its signature in the last, and is valid only as a whole.
/// Returns false if `next` is a detail of its own.
fn join_details(detail: &mut Value, next: &Value) -> bool {
    let field = match text(&next["type"]) {
        "reasoning.text" => "text",
        "reasoning.summary" => "summary",
        _ => return false,
    };
    if detail["type"] != next["type"] || detail["index"] != next["index"] || !text(&detail["signature"]).is_empty() {
        return false;
    }
    for (name, value) in next.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        if name == field {
            append(&mut detail[field], text(value));
        } else {
            detail[name] = value.clone();
        }
    }
    true
}
