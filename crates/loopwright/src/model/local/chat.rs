//! How a request is put to a small model.
//!
//! Left free, a small model describes the command and does not run it. So every reply is forced to be
//! one call, and answering is one more tool. The loop never sees that tool: its call comes back as text.

use loopwright_core::{Call, Finish, Message, Part, Tokens};
use loopwright_local::{self as local, Chat, Constraint};
use serde_json::{Value, json};

use crate::model::{Effort, Reply, Request};

const ANSWER_TOOL: &str = "final_answer";
const ANSWER_FIELD: &str = "answer";

pub(super) fn from_request(request: &Request) -> Chat {
    let mut tools: Vec<local::Tool> = (request.tools.iter().cloned())
        .map(|tool| local::Tool { name: tool.name, description: tool.description, schema: tool.parameters })
        .collect();
    let constraint = match &request.answer_schema {
        _ if answers_by_call(request) => Constraint::Required,
        Some(schema) if tools.is_empty() => Constraint::Json(schema.clone()),
        _ => Constraint::Auto,
    };
    if answers_by_call(request) {
        tools.push(answer_tool(request.answer_schema.as_ref()));
    }
    Chat {
        system: request.system.clone(),
        messages: turns(request),
        tools,
        constraint,
        max_tokens: Some(request.max_output_tokens as usize),
        thinking: request.effort.is_some_and(|effort| effort != Effort::None),
        ..Chat::default()
    }
}

fn answers_by_call(request: &Request) -> bool {
    !request.tools.is_empty() && request.tools.iter().all(|tool| tool.name != ANSWER_TOOL)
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

fn turns(request: &Request) -> Vec<local::Message> {
    let mut turns = Vec::new();
    for message in &request.messages {
        match message.as_ref() {
            // The surroundings go here, so that the system text can be cached on disk for every run.
            Message::User { text, .. } if turns.is_empty() && !request.surroundings.is_empty() => {
                turns.push(local::Message::User(format!("{}\n\n{text}", request.surroundings)));
            }
            Message::User { results, text } => {
                turns.extend(results.iter().map(|result| local::Message::ToolResult(result.text.clone())));
                turns.extend((!text.is_empty()).then(|| local::Message::User(text.clone())));
            }
            Message::Assistant { parts, .. } => turns.push(reply_turn(parts, request)),
        }
    }
    turns
}

fn reply_turn(parts: &[Part], request: &Request) -> local::Message {
    let calls = parts.iter().filter_map(Part::as_call);
    let calls: Vec<_> =
        calls.map(|call| local::Call { name: call.name.clone(), arguments: call.arguments.clone() }).collect();
    let text = Part::text_of(parts);
    if !calls.is_empty() || !answers_by_call(request) {
        return local::Message::Assistant { text, calls };
    }
    let typed = request.answer_schema.as_ref().and_then(|_| serde_json::from_str(&text).ok());
    let call =
        local::Call { name: ANSWER_TOOL.to_owned(), arguments: json!({ANSWER_FIELD: typed.unwrap_or(json!(text))}) };
    local::Message::Assistant { text: String::new(), calls: vec![call] }
}

pub(super) fn to_reply(reply: local::Reply, request: &Request) -> Reply {
    let mut parts = Vec::new();
    parts.extend((!reply.thinking.is_empty()).then(|| Part::thought(reply.thinking)));
    parts.extend((!reply.text.is_empty()).then(|| Part::text(reply.text)));
    parts.extend(reply.calls.into_iter().map(|call| match &call.arguments[ANSWER_FIELD] {
        _ if call.name != ANSWER_TOOL || !answers_by_call(request) => {
            Part::Call(Call::new("", call.name, call.arguments))
        }
        Value::String(words) if request.answer_schema.is_none() => Part::text(words),
        typed => Part::text(typed.to_string()),
    }));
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
        cost_usd: None,
    }
}
