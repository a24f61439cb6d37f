//! Google's `generateContent`: the reply. Each event is a whole response that holds only what is new.

use loopwright_core::{Call, Finish, Part, Tokens};
use serde_json::{Value, json};

use crate::model::remote::format::draft::{Draft, call};
use crate::model::remote::format::{Decoder, Flow, count, counted, list, text};
use crate::model::{Deltas, Reply};

#[derive(Default)]
pub(super) struct Candidates {
    draft: Draft,
    finish: Option<Finish>,
    tokens: Option<Tokens>,
}

impl Decoder for Candidates {
    fn read(&mut self, event: &Value, deltas: &Deltas) -> Result<Flow, Value> {
        // A server that ignores `alt=sse` sends all events as one array.
        if let Value::Array(events) = event {
            return events.iter().try_fold(Flow::More, |_, event| self.read(event, deltas));
        }
        if event["error"].is_object() {
            return Err(event.clone());
        }
        let candidate = &event["candidates"][0];
        self.tokens = tokens(&event["usageMetadata"]).or(self.tokens);
        list(&candidate["content"]["parts"]).iter().for_each(|part| self.add(part, deltas));
        let blocked = text(&event["promptFeedback"]["blockReason"]);
        match text(&candidate["finishReason"]) {
            "" if !blocked.is_empty() => self.refuse(&format!("The prompt was blocked ({blocked})."), deltas),
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            "STOP" => self.finish = Some(Finish::Complete),
            "MAX_TOKENS" | "CONTINUATION" => self.finish = Some(Finish::CutOff),
            "MISSING_THOUGHT_SIGNATURE" => {
                return Err(json!({"code": 400, "message": "a thought signature is missing"}));
            }
            reason @ ("MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "UNEXPECTED_TOOL_CALL"
            | "TOO_MANY_TOOL_CALLS"
            | "OTHER") => return Err(format!("the reply ended with the reason {reason}").into()),
            filter => self.refuse(&format!("The reply was stopped ({filter})."), deltas),
        }
        Ok(if self.finish.is_some() { Flow::UsageMayFollow } else { Flow::More })
    }

    fn finish(self: Box<Self>) -> Reply {
        Reply { parts: self.draft.0, finish: self.finish.unwrap_or_default(), tokens: self.tokens, cost_usd: None }
    }
}

impl Candidates {
    fn add(&mut self, part: &Value, deltas: &Deltas) {
        let signature = part["thoughtSignature"].as_str().map(|signature| json!({"thoughtSignature": signature}));
        let is_thought = part["thought"] == true;
        match (&part["functionCall"], part["text"].as_str()) {
            (function @ Value::Object(_), _) => {
                let call = call(&function["id"], &function["name"], &function["args"]);
                return self.draft.0.push(Part::Call(Call { vendor: signature, ..call }));
            }
            (_, Some(piece)) if is_thought => self.draft.add_thought(piece, deltas),
            (_, Some(piece)) => self.draft.add_text(piece, deltas),
            _ if part.as_object().is_none_or(|fields| fields.is_empty()) => return,
            _ => return self.draft.0.push(Part::Opaque { vendor: part.clone() }),
        }
        // The signature of a text comes with its last piece, which may be empty.
        match self.draft.0.last_mut() {
            _ if signature.is_none() => {}
            Some(Part::Thought { vendor, .. }) if is_thought => *vendor = signature,
            Some(Part::Text { vendor, .. }) if !is_thought => *vendor = signature,
            _ => self.draft.0.push(Part::Opaque { vendor: part.clone() }),
        }
    }

    fn refuse(&mut self, reason: &str, deltas: &Deltas) {
        self.finish = Some(Finish::Refused);
        if Part::text_of(&self.draft.0).is_empty() {
            self.draft.add_text(reason, deltas);
        }
    }
}

/// Thinking is billed as output, and counted apart from it.
fn tokens(usage: &Value) -> Option<Tokens> {
    let sum = |one: &str, other: &str| count(&usage[one]).saturating_add(count(&usage[other]));
    counted(Tokens {
        input: sum("promptTokenCount", "toolUsePromptTokenCount"),
        output: sum("candidatesTokenCount", "thoughtsTokenCount"),
        cache_read: count(&usage["cachedContentTokenCount"]),
        ..Tokens::default()
    })
}
