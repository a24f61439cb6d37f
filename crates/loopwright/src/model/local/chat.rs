//! How a request is put to a small model.
//!
//! Left free, a small model describes the command and does not run it. So every reply is forced to be one call,
//! answering is one more tool, and each call opens with a thought. The loop sees none of this: the thought comes
//! back as reasoning, and the answer as text.

use loopwright_core::{Call, Finish, Message, Part, Tokens, ToolResult};
use loopwright_local::{self as local, Chat, Constraint};
use serde_json::{Map, Value, json};

use super::examples;
use crate::model::{Effort, Reply, Request};

pub(super) const ANSWER_TOOL: &str = "final_answer";
pub(super) const ANSWER_FIELD: &str = "answer";
const THOUGHT_FIELD: &str = "thought";
/// A thought that runs on is a model that is lost, and each token takes a tenth of a second.
const LONGEST_THOUGHT: usize = 400;
/// The likeliest reply has just failed twice, so the next must be another.
const TEMPERATURE_WHEN_STUCK: f32 = 0.8;

/// One request on its way to the engine, and its reply on the way back.
pub(super) struct Framing<'a> {
    request: &'a Request,
    is_plain: bool,
    is_guided: bool,
}

impl<'a> Framing<'a> {
    pub fn new(request: &'a Request, is_plain: bool) -> Self {
        let leaves_our_names = |tool: &loopwright_core::ToolSpec| {
            tool.name != ANSWER_TOOL && tool.parameters["properties"].get(THOUGHT_FIELD).is_none()
        };
        let is_guided = !is_plain && !request.tools.is_empty() && request.tools.iter().all(leaves_our_names);
        Self { request, is_plain, is_guided }
    }

    pub fn chat(&self) -> Chat {
        let request = self.request;
        let chat = Chat {
            system: request.system.clone(),
            max_tokens: Some(request.max_output_tokens as usize),
            thinking: request.effort.is_some_and(|effort| effort != Effort::None),
            temperature: if self.is_guided && repeats_itself(request) { TEMPERATURE_WHEN_STUCK } else { 0.0 },
            ..Chat::default()
        };
        let mut tools: Vec<local::Tool> = (request.tools.iter().cloned())
            .map(|tool| local::Tool { name: tool.name, description: tool.description, schema: tool.parameters })
            .collect();
        if !self.is_guided {
            let typed = request.answer_schema.clone().filter(|_| tools.is_empty());
            let constraint =
                if self.is_plain { Constraint::Free } else { typed.map_or(Constraint::Auto, Constraint::Json) };
            return Chat { messages: self.turns(""), tools, constraint, ..chat };
        }

        // Listed first, the shell is taken for everything, quoting mistakes included.
        tools.sort_by_key(|tool| tool.name == "bash");
        tools.iter_mut().for_each(|tool| hide_remedies(tool, request));
        tools.push(answer_tool(request.answer_schema.as_ref()));
        tools.iter_mut().for_each(ask_for_a_thought);
        let mut messages =
            if request.answer_schema.is_none() { examples::for_tools(&request.tools) } else { Vec::new() };
        let fixed_messages = messages.len();
        messages.extend(self.turns(if fixed_messages > 0 { examples::NEW_TASK } else { "" }));
        Chat { messages, fixed_messages, tools, constraint: Constraint::Required, ..chat }
    }

    fn turns(&self, opening: &str) -> Vec<local::Message> {
        let request = self.request;
        let mut turns = Vec::new();
        for message in &request.messages {
            match message.as_ref() {
                // The surroundings go here, so that the system text can be cached on disk for every run.
                Message::User { text, .. } if turns.is_empty() => {
                    let before = format!("{opening}{}", request.surroundings);
                    turns.push(local::Message::User(format!("{before}\n\n{text}").trim_start().to_owned()));
                }
                Message::User { results, text, .. } => {
                    turns.extend(results.iter().map(|result| {
                        local::Message::ToolResult(if self.is_guided {
                            with_its_size(result)
                        } else {
                            result.text.clone()
                        })
                    }));
                    turns.extend((!text.is_empty()).then(|| local::Message::User(text.clone())));
                }
                Message::Assistant { parts, .. } => turns.push(self.reply_turn(parts)),
            }
        }
        turns
    }

    fn reply_turn(&self, parts: &[Part]) -> local::Message {
        let request = self.request;
        let (text, calls) = (Part::text_of(parts), parts.iter().filter_map(Part::as_call).collect::<Vec<_>>());
        let thought = parts.iter().rev().find_map(|part| match part {
            Part::Thought { text, .. } => Some(text.as_str()),
            _ => None,
        });
        match (&calls[..], thought.unwrap_or(&text)) {
            ([call], thought) if self.is_guided => guided_turn(thought, &call.name, &call.arguments),
            ([], _) if self.is_guided => {
                let typed = request.answer_schema.as_ref().and_then(|_| serde_json::from_str(&text).ok());
                guided_turn(
                    thought.unwrap_or_default(),
                    ANSWER_TOOL,
                    &json!({ANSWER_FIELD: typed.unwrap_or(json!(text))}),
                )
            }
            _ => {
                let as_written =
                    |call: &&Call| local::Call { name: call.name.clone(), arguments: call.arguments.clone() };
                local::Message::Assistant { calls: calls.iter().map(as_written).collect(), text }
            }
        }
    }

    pub fn reply(&self, reply: local::Reply) -> Reply {
        let request = self.request;
        let mut parts = Vec::new();
        parts.extend((!reply.thinking.is_empty()).then(|| Part::thought(reply.thinking)));
        parts.extend((!reply.text.is_empty()).then(|| Part::text(reply.text)));
        for local::Call { name, mut arguments } in reply.calls {
            let own = arguments.as_object_mut().filter(|_| self.is_guided);
            let thought = own.and_then(|arguments| arguments.shift_remove(THOUGHT_FIELD));
            parts.extend(thought.as_ref().and_then(Value::as_str).map(Part::thought));
            parts.push(match &arguments[ANSWER_FIELD] {
                _ if name != ANSWER_TOOL || !self.is_guided => Part::Call(Call::new("", name, arguments)),
                Value::String(words) if request.answer_schema.is_none() => Part::text(words),
                typed => Part::text(typed.to_string()),
            });
        }
        let local::Usage { prompt, cached, output } = reply.usage;
        Reply {
            parts,
            finish: if reply.finish == local::Finish::Stop { Finish::Complete } else { Finish::CutOff },
            tokens: Some(Tokens {
                input: prompt as u64,
                output: output as u64,
                cache_read: cached as u64,
                ..Tokens::default()
            }),
            ..Reply::default()
        }
    }
}

fn repeats_itself(request: &Request) -> bool {
    let mut replies = request.messages.iter().rev().filter_map(|message| match message.as_ref() {
        Message::Assistant { parts, .. } => Some(parts.iter().find_map(Part::as_call)),
        Message::User { .. } => None,
    });
    let latest = replies.next().flatten().zip(replies.next().flatten());
    latest.is_some_and(|(last, before)| last.name == before.name && last.arguments == before.arguments)
}

fn answer_tool(answer_schema: Option<&Value>) -> local::Tool {
    let mut answer = answer_schema.cloned().unwrap_or(json!({"type": "string"}));
    let mut schema = json!({"type": "object", "properties": {}, "required": [ANSWER_FIELD]});
    // References count from the root, which the answer's schema no longer is.
    for definitions in ["$defs", "definitions"] {
        if let Some(moved) = answer.as_object_mut().and_then(|answer| answer.shift_remove(definitions)) {
            schema[definitions] = moved;
        }
    }
    schema["properties"][ANSWER_FIELD] = answer;
    let description = "Reply to the user. Call it only when every part of the task is done.".to_owned();
    local::Tool { name: ANSWER_TOOL.to_owned(), description, schema }
}

/// A small model fills in every argument that it sees. So one that is "Only after" some failure stays hidden until a
/// result has named it, as do those with which a command asks the user for more.
fn hide_remedies(tool: &mut local::Tool, request: &Request) {
    let was_named = |name: &str| {
        let names_it = |result: &ToolResult| result.text.contains(&format!("call again with \"{name}\""));
        request
            .messages
            .iter()
            .any(|message| matches!(&**message, Message::User { results, .. } if results.iter().any(names_it)))
    };
    let is_shell = tool.name == "bash";
    let is_a_remedy = |name: &str, schema: &Value| {
        schema["description"].as_str().is_some_and(|about| about.starts_with("Only after"))
            || (is_shell && ["network", "folder", "secrets", "unsandboxed", "reason"].contains(&name))
    };
    if let Some(arguments) = tool.schema.get_mut("properties").and_then(Value::as_object_mut) {
        arguments.retain(|name, schema| !is_a_remedy(name, schema) || was_named(name));
    }
}

fn ask_for_a_thought(tool: &mut local::Tool) {
    let thought = json!({"type": "string", "maxLength": LONGEST_THOUGHT});
    tool.schema["properties"] = with_first(THOUGHT_FIELD, thought, &tool.schema["properties"]);
    let required = tool.schema["required"].as_array().cloned().unwrap_or_default();
    tool.schema["required"] = [vec![json!(THOUGHT_FIELD)], required].concat().into();
}

fn with_first(name: &str, value: Value, object: &Value) -> Value {
    let rest = object.as_object().cloned().unwrap_or_default();
    std::iter::once((name.to_owned(), value)).chain(rest).collect::<Map<_, _>>().into()
}

/// A reply as a guided model writes it.
pub(super) fn guided_turn(thought: &str, tool: &str, arguments: &Value) -> local::Message {
    let call = local::Call { name: tool.to_owned(), arguments: with_first(THOUGHT_FIELD, json!(thought), arguments) };
    local::Message::Assistant { text: String::new(), calls: vec![call] }
}

/// A small model cannot tell the size of a long text by looking at it, and makes one up.
fn with_its_size(result: &ToolResult) -> String {
    let is_whole_text = result.tool != "bash" && !result.text.ends_with(']');
    match result.text.lines().count() {
        lines @ 5.. if is_whole_text => format!("{}\n[{lines} lines]", result.text.trim_end()),
        _ => result.text.clone(),
    }
}
