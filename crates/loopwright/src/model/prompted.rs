//! Tools through the prompt, for a model or server that takes none. Repair reads the calls back.

use std::sync::Arc;

use loopwright_core::{Message, Part};
use serde_json::json;

use crate::model::Request;

pub(crate) fn without_tools(request: Request) -> Request {
    let tools: Vec<String> = request.tools.iter().map(|tool| json!(tool).to_string()).collect();
    let how = format!(
        "You can call these tools:\n<tools>\n{}\n</tools>\n\
         To call one, end your reply with a block like this, and wait for its result:\n\
         <tool_call>\n{{\"name\": \"TOOL\", \"arguments\": {{…}}}}\n</tool_call>",
        tools.join("\n")
    );
    Request {
        system: format!("{}\n\n{how}", request.system).trim_start().to_owned(),
        tools: Vec::new(),
        messages: request.messages.iter().map(|message| Arc::new(as_text(message))).collect(),
        // A server would force every reply into the schema, which leaves no way to call a tool.
        answer_schema: None,
        ..request
    }
}

fn as_text(message: &Message) -> Message {
    match message {
        Message::User { results, text, .. } => {
            let results = results.iter().map(|result| format!("<tool_response>\n{}\n</tool_response>\n", result.text));
            let (text, images) = (results.collect::<String>() + text, message.images().cloned().collect());
            Message::User { results: Vec::new(), text, images }
        }
        Message::Assistant { model, parts } => {
            let calls = parts.iter().filter_map(Part::as_call).map(|call| {
                format!("\n<tool_call>\n{}\n</tool_call>", json!({"name": call.name, "arguments": call.arguments}))
            });
            let text = Part::text_of(parts) + &calls.collect::<String>();
            Message::Assistant { model: model.clone(), parts: vec![Part::text(text.trim())] }
        }
    }
}
