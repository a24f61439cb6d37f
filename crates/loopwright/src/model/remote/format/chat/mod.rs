//! OpenAI's Chat Completions, and the many services that speak it: the request.

mod calls;
mod decode;
mod quirks;

use std::borrow::Cow;

use loopwright_core::{Call, Message, Part, ToolSpec};
use serde_json::{Value, json};

pub use quirks::{EffortField, Quirks, ReasoningEcho};

use super::gemini::{self, UNSIGNED};
use super::turn::output;
use super::{Decoder, Format, Head, Turn, add_fields, low_to_high, max_output, schema};
use crate::model::remote::KnownModel;
use crate::model::{Effort, Request};

/// Where most servers put reasoning. A thought's vendor data names the field only if it is another.
const USUAL_REASONING_FIELD: &str = "reasoning_content";

pub struct Chat {
    model: String,
    known: KnownModel,
    quirks: Quirks,
}

impl Format for Chat {
    fn head(&self, request: &Request) -> Head {
        // OpenAI's newer models refuse the old name, and other servers ignore the new one.
        let cap =
            if self.is_openai() || request.has_refused("max_tokens") { "max_completion_tokens" } else { "max_tokens" };
        let mut fields = json!({"model": self.model, "stream": true, cap: max_output(request)});
        if self.quirks.asks_for_usage {
            fields["stream_options"] = json!({"include_usage": true});
        }
        if self.quirks.cache_mark_for.is_some_and(|prefix| self.model.starts_with(prefix)) {
            fields["cache_control"] = json!({"type": "ephemeral"});
        }
        let key_field = self.quirks.cache_key_field.or(self.is_openai().then_some("prompt_cache_key"));
        if let Some((field, key)) = key_field.zip(request.cache_key.as_ref()) {
            fields[field] = json!(key);
        }
        let may_switch_off = self.quirks.has_a_thinking_switch && !request.has_refused("thinking");
        match (self.effort(request), self.quirks.effort) {
            (None, _) => {}
            _ if may_switch_off && request.effort == Some(Effort::None) => {
                fields["thinking"] = json!({"type": "disabled"})
            }
            (Some(effort), EffortField::LowToHigh) if self.known.efforts.is_some() => {
                fields["reasoning_effort"] = json!(effort)
            }
            (Some(effort), EffortField::Level) => fields["reasoning_effort"] = json!(effort),
            (Some(effort), EffortField::LowToHigh) => fields["reasoning_effort"] = json!(low_to_high(effort)),
            (Some(effort), EffortField::Nested) => fields["reasoning"] = json!({"effort": effort}),
            (Some(effort), EffortField::Switch) => fields["enable_thinking"] = json!(effort != Effort::None),
        }
        let answer_schema = match self.is_openai() {
            true => schema::open_answer(request, &self.known),
            false => schema::closed_answer(request, &self.known).filter(|_| self.quirks.takes_answer_schema),
        };
        if let Some(schema) = answer_schema {
            let json_schema = json!({"name": "answer", "schema": schema, "strict": false});
            fields["response_format"] = json!({"type": "json_schema", "json_schema": json_schema});
        }
        if !request.tools.is_empty() {
            let function =
                |tool: &ToolSpec| schema::function(&self.name(&tool.name), tool, schema::parameters(tool, request));
            fields["tools"] = request.tools.iter().map(function).collect();
        }
        super::form::for_chat(&mut fields, request, self.quirks.pattern);
        Head::with_system_item(fields, "messages", request)
    }

    fn items(&self, turn: &Turn) -> Vec<Value> {
        match turn.message {
            Message::Assistant { parts, .. } => vec![self.assistant(parts, turn)],
            Message::User { results, text, .. } => {
                let answers = results.iter().map(|result| json!({"role": "tool", "tool_call_id": self.id(&result.call, turn), "content": output(&result.text)}));
                let words = turn.user_item(text, "text", |url| json!({"type": "image_url", "image_url": {"url": url}}));
                let needs_bridge = !self.quirks.user_may_follow_tool && !results.is_empty() && words.is_some();
                answers
                    .chain(needs_bridge.then(|| json!({"role": "assistant", "content": "Noted."})))
                    .chain(words)
                    .collect()
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Chunks>::default()
    }
}

impl Chat {
    pub fn new(model: &str, known: KnownModel, quirks: Quirks) -> Self {
        Self { model: model.to_owned(), known, quirks }
    }

    fn is_openai(&self) -> bool {
        self.known.is_openai(&self.model)
    }

    fn effort(&self, request: &Request) -> Option<Effort> {
        // Through this API, OpenAI's newer models take tools only with reasoning off.
        let can_stop = self.known.efforts.iter().flatten().any(|level| *level == Effort::None);
        let must_stop = can_stop && self.is_openai() && !request.tools.is_empty();
        self.known.nearest(request.effort.or(must_stop.then_some(Effort::None))?)
    }

    fn assistant(&self, parts: &[Part], turn: &Turn) -> Value {
        let mut message = json!({"role": "assistant", "content": turn.words(&Part::text_of(parts))});
        let mut reasoning_field = USUAL_REASONING_FIELD;
        // Claude's signature covers all that came before it, whichever router it went through.
        let is_stale =
            turn.is_from_earlier_epoch && (self.model.contains("claude") || self.known.name.contains("claude"));
        for part in parts.iter().filter(|_| turn.is_own && !is_stale && !turn.refuses_reasoning) {
            match part {
                Part::Thought { vendor: Some(vendor), .. } => {
                    reasoning_field = vendor["field"].as_str().unwrap_or(reasoning_field)
                }
                Part::Opaque { vendor } => add_fields(&mut message, Some(vendor)),
                _ => {}
            }
        }
        let thoughts = turn.own_thoughts(parts);
        match self.quirks.echo {
            _ if turn.refuses_reasoning => {}
            ReasoningEcho::Always => message[USUAL_REASONING_FIELD] = thoughts.into(),
            ReasoningEcho::AsReceived if !thoughts.is_empty() && !is_stale => {
                message[reasoning_field] = thoughts.into()
            }
            ReasoningEcho::InContent if !thoughts.is_empty() => {
                let piece = |text: &str| json!({"type": "text", "text": text});
                let thinking = json!({"type": "thinking", "thinking": [piece(&thoughts)]});
                message["content"] = [thinking].into_iter().chain(message["content"].as_str().map(piece)).collect();
            }
            _ => {}
        }
        let mut calls: Vec<Value> = parts.iter().filter_map(Part::as_call).map(|call| self.call(call, turn)).collect();
        if let Some(first) = calls.first_mut() {
            if self.quirks.is_gemini && first["extra_content"].is_null() {
                first["extra_content"] = json!({"google": {"thought_signature": UNSIGNED}});
            }
            message["tool_calls"] = calls.into();
        }
        message
    }

    fn call(&self, call: &Call, turn: &Turn) -> Value {
        let function = json!({"name": self.name(&call.name), "arguments": call.arguments.to_string()});
        let mut item = json!({"id": self.id(&call.id, turn), "type": "function", "function": function});
        add_fields(&mut item, turn.vendor(&call.vendor));
        item
    }

    fn name<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.quirks.is_gemini { gemini::tool_name(name) } else { name.into() }
    }

    fn id<'i>(&self, id: &'i str, turn: &Turn) -> Cow<'i, str> {
        const ALPHABET: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        if !self.quirks.nine_character_ids || (id.len() == 9 && id.bytes().all(|byte| ALPHABET.contains(&byte))) {
            return turn.id(id);
        }
        let hash = blake3::hash(id.as_bytes());
        hash.as_bytes()[..9].iter().map(|&byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()])).collect()
    }
}
