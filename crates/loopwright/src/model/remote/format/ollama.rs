//! Ollama's native API, the only one of its APIs through which the window can be set.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use loopwright_core::{Failure, FailureKind, Finish, Message, Part, Tokens};
use serde_json::{Value, json};

use super::draft::{Draft, call};
use super::turn::output;
use super::{Decoder, Flow, Format, Head, Turn, count, counted, list, low_to_high, max_output, schema, text};
use crate::model::remote::discovery::{self, OLLAMA_WINDOW};
use crate::model::remote::endpoint::Endpoint;
use crate::model::{Deltas, Effort, Profile, Reply, Request, ToolChoice};

/// No Ollama has had a smaller default window, so a shorter prompt was not cut.
const SMALLEST_WINDOW: u64 = 2048;
/// A cut prompt keeps the system text and the last message. A count below this is of something else, such as what no cache held.
const SMALLEST_REMAINDER: u64 = 256;
/// Ordinary text has four letters to a token; no tokenizer averages more than this.
const MOST_LETTERS_PER_TOKEN: usize = 12;

pub struct Ollama {
    model: String,
    /// Learnt with the profile. Asking such a model to think is an error.
    cannot_think: AtomicBool,
}

impl Ollama {
    pub fn new(model: &str) -> Self {
        Self { model: model.to_owned(), cannot_think: AtomicBool::new(false) }
    }
}

#[async_trait]
impl Format for Ollama {
    fn head(&self, request: &Request) -> Head {
        let window = if request.window == 0 { OLLAMA_WINDOW } else { request.window };
        let options = json!({"num_ctx": window, "num_predict": max_output(request)});
        // Left to itself, Ollama makes room by dropping the oldest messages, the task among them, and gives no sign.
        let mut fields =
            json!({"model": self.model, "stream": true, "truncate": false, "shift": false, "options": options});
        if let Some(effort) = request.effort.filter(|_| !self.cannot_think.load(Ordering::Relaxed)) {
            let has_levels = self.model.contains("gpt-oss");
            fields["think"] = if has_levels { json!(low_to_high(effort)) } else { json!(effort != Effort::None) };
        }
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                let mut parameters = schema::parameters(tool, request);
                schema::for_ollama(&mut parameters);
                schema::function(&tool.name, tool, parameters)
            });
            fields["tools"] = tools.collect();
        }
        super::form::for_ollama(&mut fields, request);
        Head::with_system_item(fields, "messages", request)
    }

    fn temperature(&self, temperature: f64) -> Value {
        json!({"options": {"temperature": temperature}})
    }

    fn tool_choice(&self, choice: &ToolChoice, _: &Value) -> Option<Value> {
        (*choice == ToolChoice::None).then(|| json!({"tools": []}))
    }

    fn items(&self, turn: &Turn) -> Vec<Value> {
        match turn.message {
            Message::User { results, text, .. } => {
                let results = results.iter().map(|result| {
                    let (id, content) = (turn.id(&result.call), output(&result.text));
                    json!({"role": "tool", "tool_call_id": id, "tool_name": result.tool, "content": content})
                });
                let images: Vec<&str> = turn.message.images().map(|image| &*image.data).collect();
                let words = turn.words_with_images(text).map(|text| match images.is_empty() {
                    true => json!({"role": "user", "content": text}),
                    false => json!({"role": "user", "content": text, "images": images}),
                });
                results.chain(words).collect()
            }
            Message::Assistant { parts, .. } => vec![assistant(parts, turn)],
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Lines>::default()
    }

    async fn profile(&self, endpoint: &Endpoint) -> Profile {
        let shown = discovery::ollama_show(endpoint).await;
        self.cannot_think.store(discovery::has_capability(&shown, "thinking") == Some(false), Ordering::Relaxed);
        discovery::ollama_profile(endpoint, &shown)
    }

    /// An older server ignores `truncate`. Then the only sign of a cut is a count far too low for the prompt.
    fn check(&self, request: &Request, body_bytes: usize, reply: &Reply) -> Result<(), Failure> {
        let read = reply.tokens.map_or(0, |tokens| tokens.input);
        // The size of the body clears nearly every reply without a pass over the conversation.
        if read < SMALLEST_REMAINDER || read > body_bytes as u64 / 6 {
            return Ok(());
        }
        let sent = fewest_tokens(request);
        if sent <= SMALLEST_WINDOW || sent <= read + read / 4 {
            return Ok(());
        }
        let message = format!(
            "ollama read only {read} tokens of a prompt of at least {sent}, so it dropped the rest; update Ollama, or set a smaller context window"
        );
        Err(Failure::new(FailureKind::Overflow, message))
    }
}

fn assistant(parts: &[Part], turn: &Turn) -> Value {
    let mut message = json!({"role": "assistant", "content": turn.words(&Part::text_of(parts)).unwrap_or_default()});
    let thoughts = turn.own_thoughts(parts);
    if !thoughts.is_empty() {
        message["thinking"] = thoughts.into();
    }
    let calls = parts.iter().filter_map(Part::as_call);
    let calls: Vec<_> = calls
        .map(|call| json!({"id": turn.id(&call.id), "function": {"name": call.name, "arguments": call.arguments}}))
        .collect();
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

/// A lower bound, from the text that every template shows: a word is at least one token.
fn fewest_tokens(request: &Request) -> u64 {
    let in_word = |word: &str| {
        word.chars().filter(|c| c.is_alphanumeric()).map(char::len_utf8).sum::<usize>().div_ceil(MOST_LETTERS_PER_TOKEN)
    };
    let in_text = |text: &str| text.split_whitespace().map(in_word).sum::<usize>() as u64;
    let in_messages = request.messages.iter().map(|message| match &**message {
        Message::User { results, text, .. } => {
            in_text(text) + results.iter().map(|result| in_text(&result.text)).sum::<u64>()
        }
        Message::Assistant { parts, .. } => in_text(&Part::text_of(parts)),
    });
    in_text(&request.system) + in_messages.sum::<u64>()
}

#[derive(Default)]
struct Lines {
    draft: Draft,
    finish: Finish,
    tokens: Option<Tokens>,
}

impl Decoder for Lines {
    fn read(&mut self, line: &Value, deltas: &Deltas) -> Result<Flow, Value> {
        let message = &line["message"];
        self.draft.add_thought(text(&message["thinking"]), deltas);
        self.draft.add_text(text(&message["content"]), deltas);
        for whole in list(&message["tool_calls"]) {
            self.draft.0.push(Part::Call(call(
                &whole["id"],
                &whole["function"]["name"],
                &whole["function"]["arguments"],
            )));
        }
        if line["done"] != true {
            return Ok(Flow::More);
        }
        self.finish = if line["done_reason"] == "length" { Finish::CutOff } else { Finish::Complete };
        self.tokens = counted(Tokens {
            input: count(&line["prompt_eval_count"]),
            output: count(&line["eval_count"]),
            cache_read: count(&line["prompt_eval_cached_count"]),
            ..Tokens::default()
        });
        Ok(Flow::Done)
    }

    fn finish(self: Box<Self>) -> Reply {
        Reply { parts: self.draft.0, finish: self.finish, tokens: self.tokens, cost_usd: None }
    }
}
