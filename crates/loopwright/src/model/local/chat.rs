//! A request as the engine's chat, and the engine's reply as ours.

use loopwright_core::{Call, Finish, Message, Part, Tokens};
use loopwright_local::{self as local, Chat, Constraint};

use crate::model::{Effort, Form, Reply, Request};

/// With `is_free`, nothing holds the model to a form.
pub(super) fn chat(request: &Request, is_free: bool) -> Chat {
    let tools = request.tools.iter().cloned();
    let constraint = match (&request.form, &request.answer_schema) {
        _ if is_free => Constraint::Free,
        (Some(Form::Pattern(pattern)), _) => Constraint::Lark(format!("start: /{}/", pattern.replace('/', r"\/"))),
        (Some(Form::Json(schema)), _) => Constraint::Json(schema.clone()),
        (None, Some(schema)) if request.tools.is_empty() => Constraint::Json(schema.clone()),
        (None, _) => Constraint::Auto,
    };
    Chat {
        system: request.system.clone(),
        messages: turns(request),
        fixed_messages: request.fixed_messages,
        tools: tools
            .map(|tool| local::Tool { name: tool.name, description: tool.description, schema: tool.parameters })
            .collect(),
        constraint,
        max_tokens: Some(request.max_output_tokens as usize),
        thinking: request.effort.is_some_and(|effort| effort != Effort::None),
        temperature: request.options.temperature.unwrap_or_default() as f32,
        ..Chat::default()
    }
}

fn turns(request: &Request) -> Vec<local::Message> {
    let mut turns = Vec::new();
    for message in &request.messages {
        match message.as_ref() {
            // The surroundings go here, so that the system text can be cached on disk for every run.
            Message::User { text, .. } if turns.is_empty() => {
                turns.push(local::Message::User(format!("{}\n\n{text}", request.surroundings).trim_start().to_owned()));
            }
            Message::User { results, text, .. } => {
                turns.extend(results.iter().map(|result| local::Message::ToolResult(result.text.clone())));
                turns.extend((!text.is_empty()).then(|| local::Message::User(text.clone())));
            }
            Message::Assistant { parts, .. } => {
                let calls = parts.iter().filter_map(Part::as_call).cloned();
                let calls = calls.map(|call| local::Call { name: call.name, arguments: call.arguments }).collect();
                turns.push(local::Message::Assistant { text: Part::text_of(parts), calls });
            }
        }
    }
    turns
}

pub(super) fn reply(reply: local::Reply) -> Reply {
    let mut parts = Vec::new();
    parts.extend((!reply.thinking.is_empty()).then(|| Part::thought(reply.thinking)));
    parts.extend((!reply.text.is_empty()).then(|| Part::text(reply.text)));
    parts.extend(reply.calls.into_iter().map(|call| Part::Call(Call::new("", call.name, call.arguments))));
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
