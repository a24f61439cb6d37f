//! One scripted reply, as each of the four formats sends it.

use loopwright::core::{Finish, Tokens};
use loopwright::model::Reply;
use loopwright::{Call, Part};
use serde_json::{Value, json};

use super::Answer;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Anthropic,
    Responses,
    Chat,
    Ollama,
}

pub const WIRES: [Wire; 4] = [Wire::Anthropic, Wire::Responses, Wire::Chat, Wire::Ollama];

/// What a model says. It always counts 30 tokens in, 10 of them cached, and 5 out.
#[derive(Clone, Default)]
pub struct Say {
    pub thought: &'static str,
    pub text: String,
    /// The id and the `path` of each call to `read`.
    pub reads: Vec<(&'static str, &'static str)>,
    pub cut_off: bool,
}

impl Say {
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Some of everything, with characters of every length.
    pub fn everything() -> Self {
        Self {
            thought: "Hm, é中🦀.", reads: vec![("a", "é中🦀.txt"), ("b", "y")], ..Self::text("I will look: é中🦀")
        }
    }

    /// What every adapter should make of it.
    pub fn reply(&self) -> Reply {
        let thought = (!self.thought.is_empty()).then(|| Part::thought(self.thought));
        let text = (!self.text.is_empty()).then(|| Part::text(&self.text));
        let calls = self.calls().map(|(id, arguments)| Part::Call(Call::new(id, "read", arguments)));
        Reply {
            parts: thought.into_iter().chain(text).chain(calls).collect(),
            finish: self.ending(Finish::Complete, Finish::CutOff),
            tokens: Some(Tokens { input: 30, output: 5, cache_read: 10, ..Tokens::default() }),
            cost_usd: None,
        }
    }

    fn calls(&self) -> impl Iterator<Item = (&'static str, Value)> {
        self.reads.iter().map(|&(id, path)| (id, json!({"path": path})))
    }

    fn ending<T>(&self, complete: T, cut_off: T) -> T {
        if self.cut_off { cut_off } else { complete }
    }
}

impl Wire {
    pub fn provider(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Responses => "openai",
            Self::Chat => "openai-chat",
            Self::Ollama => "ollama",
        }
    }

    /// The reply as a stream, one chunk an event.
    pub fn stream(self, say: &Say) -> Answer {
        let mut events = self.render(say).0.into_iter().map(|event| self.event(&event)).collect::<Vec<_>>();
        events.extend((self == Self::Chat).then(|| "data: [DONE]\n\n".into()));
        Answer::ok(events)
    }

    /// The reply from a server that does not stream.
    pub fn whole(self, say: &Say) -> Value {
        self.render(say).1
    }

    /// A stream that stops just after the second half of `text`.
    pub fn unfinished(self, text: &str) -> Answer {
        let mut answer = self.stream(&Say::text(text));
        let holds_end = |chunk: &Vec<u8>| String::from_utf8_lossy(chunk).contains(&json!(halves(text)[1]).to_string());
        answer.chunks.truncate(answer.chunks.iter().rposition(holds_end).unwrap() + 1);
        answer
    }

    pub fn event(self, event: &Value) -> String {
        if self == Self::Ollama { format!("{event}\n") } else { sse(event) }
    }

    fn render(self, say: &Say) -> (Vec<Value>, Value) {
        match self {
            Self::Anthropic => anthropic(say),
            Self::Responses => responses(say),
            Self::Chat => chat(say),
            Self::Ollama => ollama(say),
        }
    }
}

pub fn sse(event: &Value) -> String {
    let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {event}\n\n")
}

/// A Chat Completions stream of these deltas.
pub fn chat_stream(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Answer {
    let choices =
        deltas.into_iter().map(|delta| json!({"delta": delta})).chain([json!({"finish_reason": finish_reason})]);
    Answer::ok(choices.map(|choice| sse(&json!({"choices": [choice]}))).chain(["data: [DONE]\n\n".into()]))
}

fn halves(text: &str) -> Vec<&str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    if text.is_empty() { Vec::new() } else { vec![first, second] }
}

fn anthropic(say: &Say) -> (Vec<Value>, Value) {
    let usage = json!({"input_tokens": 20, "cache_read_input_tokens": 10, "cache_creation_input_tokens": null, "output_tokens": 5});
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    let mut content = Vec::new();
    let mut block = |start: Value, field: &str, whole: Value, kind: &str, source: &str| {
        let index = content.len();
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for piece in halves(&whole.as_str().map_or(whole.to_string(), str::to_owned)) {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, source: piece}}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
        content.push(start);
        content[index][field] = whole;
    };
    block(json!({"type": "thinking", "thinking": ""}), "thinking", say.thought.into(), "thinking_delta", "thinking");
    block(json!({"type": "text", "text": ""}), "text", json!(say.text), "text_delta", "text");
    for (id, input) in say.calls() {
        block(
            json!({"type": "tool_use", "id": id, "name": "read", "input": {}}),
            "input",
            input,
            "input_json_delta",
            "partial_json",
        );
    }
    let reason = say.ending("end_turn", "max_tokens");
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}));
    events.push(json!({"type": "message_stop"}));
    (events, json!({"type": "message", "content": content, "stop_reason": reason, "usage": usage}))
}

fn responses(say: &Say) -> (Vec<Value>, Value) {
    let mut events = vec![json!({"type": "response.created", "response": {"error": null}})];
    let mut output = Vec::new();
    let mut item = |item: Value, kind: &str, text: &str| {
        events
            .extend(halves(text).iter().map(|piece| json!({"type": format!("response.{kind}.delta"), "delta": piece})));
        events.push(json!({"type": "response.output_item.done", "item": item}));
        output.push(item);
    };
    item(
        json!({"type": "reasoning", "id": "rs_1", "summary": [{"text": say.thought}]}),
        "reasoning_summary_text",
        say.thought,
    );
    item(
        json!({"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": say.text}]}),
        "output_text",
        &say.text,
    );
    for (id, arguments) in say.calls().map(|(id, arguments)| (id, arguments.to_string())) {
        let call =
            json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": "read", "arguments": arguments});
        item(call, "function_call_arguments", &arguments);
    }
    let status = say.ending("completed", "incomplete");
    let usage = json!({"input_tokens": 30, "input_tokens_details": {"cached_tokens": 10}, "output_tokens": 5});
    let whole = json!({"status": status, "error": null, "output": output, "usage": usage});
    events.push(json!({"type": format!("response.{status}"), "response": whole}));
    (events, whole)
}

fn chat(say: &Say) -> (Vec<Value>, Value) {
    let mut deltas: Vec<_> = halves(say.thought).iter().map(|piece| json!({"reasoning_content": piece})).collect();
    deltas.extend(halves(&say.text).iter().map(|piece| json!({"content": piece})));
    let mut calls = Vec::new();
    for (index, (id, arguments)) in say.calls().map(|(id, arguments)| (id, arguments.to_string())).enumerate() {
        deltas.push(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": "read", "arguments": ""}}]}));
        deltas.extend(
            halves(&arguments)
                .iter()
                .map(|piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})),
        );
        calls.push(json!({"id": id, "function": {"name": "read", "arguments": arguments}}));
    }
    let reason = say.ending("stop", "length");
    let usage = json!({"prompt_tokens": 30, "prompt_tokens_details": {"cached_tokens": 10}, "completion_tokens": 5});
    let mut events: Vec<_> =
        deltas.iter().map(|delta| json!({"choices": [{"delta": delta, "finish_reason": null}]})).collect();
    events
        .extend([json!({"choices": [{"delta": {}, "finish_reason": reason}]}), json!({"choices": [], "usage": usage})]);
    let message = json!({"reasoning_content": say.thought, "content": say.text, "tool_calls": calls});
    (events, json!({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}))
}

fn ollama(say: &Say) -> (Vec<Value>, Value) {
    let calls: Vec<_> = say
        .calls()
        .map(|(id, arguments)| json!({"id": id, "function": {"name": "read", "arguments": arguments}}))
        .collect();
    let mut messages: Vec<_> = halves(say.thought).iter().map(|piece| json!({"thinking": piece})).collect();
    messages.extend(halves(&say.text).iter().map(|piece| json!({"content": piece})));
    messages.extend(calls.iter().map(|call| json!({"tool_calls": [call]})));
    let last = |message: Value| json!({"message": message, "done": true, "done_reason": say.ending("stop", "length"), "prompt_eval_count": 30, "prompt_eval_cached_count": 10, "eval_count": 5});
    let events = messages.iter().map(|message| json!({"message": message, "done": false})).chain([last(json!({}))]);
    (events.collect(), last(json!({"thinking": say.thought, "content": say.text, "tool_calls": calls})))
}
