//! The chunks of the Vercel AI SDK's UI message stream. Each message is a step, because a step can be taken back.

use loopwright::{Journal, Status};
use serde_json::{Value, json};

use super::{ClientEvent, apology};

#[derive(Default)]
pub(super) struct Encoder {
    /// The id of the text under way.
    text: Option<String>,
    /// The client fails on a result whose call it has not had in the same message.
    calls: Vec<String>,
}

pub(super) fn start() -> Value {
    json!({"type": "start", "messageId": Journal::new_id()})
}

impl Encoder {
    pub fn encode(&mut self, event: ClientEvent) -> Vec<Value> {
        let end = |id| [json!({"type": "text-end", "id": id}), json!({"type": "finish-step"})];
        match event {
            ClientEvent::Text { text } => {
                let is_new = self.text.is_none();
                let id = self.text.get_or_insert_with(Journal::new_id);
                let start = is_new.then(|| [json!({"type": "start-step"}), json!({"type": "text-start", "id": id})]);
                start.into_iter().flatten().chain([json!({"type": "text-delta", "id": id, "delta": text})]).collect()
            }
            ClientEvent::TextEnded => self.text.take().into_iter().flat_map(end).collect(),
            ClientEvent::Retracted => match self.text.take() {
                Some(_) => vec![json!({"type": "reset-step"}), json!({"type": "finish-step"})],
                None => vec![json!({"type": "data-answer", "id": "answer", "data": null})],
            },
            ClientEvent::Partial { value } => vec![json!({"type": "data-answer", "id": "answer", "data": value})],
            ClientEvent::ToolCalled { call, tool, arguments } => {
                self.calls.push(call.clone());
                vec![json!({
                    "type": "tool-input-available", "toolCallId": call, "toolName": tool, "input": arguments,
                    "providerExecuted": true,
                })]
            }
            ClientEvent::ToolReturned { call, tool, result } => vec![match result {
                _ if !self.calls.contains(&call) => {
                    json!({"type": "data-result", "data": {"call": call, "tool": tool, "result": result}})
                }
                Some(output) => json!({"type": "tool-output-available", "toolCallId": call, "output": output}),
                None => json!({"type": "tool-output-error", "toolCallId": call, "errorText": "Not done."}),
            }],
            ClientEvent::Waiting { call, question, options } => {
                vec![json!({"type": "data-waiting", "data": {"call": call, "question": question, "options": options}})]
            }
            ClientEvent::Finished { status, cause, .. } => vec![match apology(status, cause) {
                Some(message) => json!({"type": "error", "errorText": message}),
                None if status == Status::Interrupted => json!({"type": "abort"}),
                None => json!({"type": "finish", "finishReason": "stop"}),
            }],
        }
    }
}
