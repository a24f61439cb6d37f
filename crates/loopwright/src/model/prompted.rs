//! Tools through the prompt, for a model or server that takes none.

use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Failure, Message, Part};
use serde_json::json;

use super::{Deltas, Model, Profile, Reply, Request};

/// A wrapper that describes the tools in the prompt once the model has refused them. A [`Repair`](super::Repair)
/// around it reads the calls back.
pub struct PromptedTools<M>(pub M);

#[async_trait]
impl<M: Model> Model for PromptedTools<M> {
    fn name(&self) -> &str {
        self.0.name()
    }

    async fn profile(&self) -> Profile {
        self.0.profile().await
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        let rewritten = request.refuses_tools.then(|| without_tools(request));
        self.0.reply(rewritten.as_ref().unwrap_or(request), deltas).await
    }

    fn secrets(&self) -> Vec<String> {
        self.0.secrets()
    }
}

/// Each message with its text form, which is kept so that the adapter need not encode it again.
type Rewritten = Vec<(Arc<Message>, Arc<Message>)>;

fn without_tools(request: &Request) -> Request {
    let messages = request.scratch.with(|known: &mut Rewritten| {
        let unchanged = known.iter().zip(&request.messages).take_while(|((old, _), new)| Arc::ptr_eq(old, new)).count();
        known.truncate(unchanged);
        known.extend(request.messages[unchanged..].iter().map(|new| (new.clone(), Arc::new(as_text(new)))));
        known.iter().map(|(_, text)| text.clone()).collect()
    });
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
        messages,
        // A server would force every reply into the schema, which leaves no way to call a tool.
        answer_schema: None,
        ..request.clone()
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
