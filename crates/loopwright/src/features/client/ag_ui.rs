//! AG-UI's events.
//!
//! A pause is not one of its interrupts: its client sends nothing more until it has answered such a one itself.

use loopwright::{Journal, Status};
use serde_json::{Value, json};

use super::{ClientEvent, apology};

pub(super) struct Encoder {
    thread: String,
    run: String,
    /// The id of the message under way.
    message: Option<String>,
}

impl Encoder {
    pub fn new(thread: &str, run: &str) -> Self {
        Self { thread: thread.to_owned(), run: run.to_owned(), message: None }
    }

    pub fn start(&self) -> Value {
        json!({"type": "RUN_STARTED", "threadId": self.thread, "runId": self.run})
    }

    pub fn encode(&mut self, event: ClientEvent) -> Vec<Value> {
        let end = |id: &String| json!({"type": "TEXT_MESSAGE_END", "messageId": id});
        let custom = |name, value| json!({"type": "CUSTOM", "name": name, "value": value});
        match event {
            ClientEvent::Text { text } => {
                let is_new = self.message.is_none();
                let id = self.message.get_or_insert_with(Journal::new_id);
                let start = is_new.then(|| json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant"}));
                start
                    .into_iter()
                    .chain([json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text})])
                    .collect()
            }
            ClientEvent::TextEnded => self.message.take().iter().map(end).collect(),
            ClientEvent::Retracted => {
                let id = self.message.take();
                id.iter().map(end).chain([custom("retracted", json!({"messageId": id}))]).collect()
            }
            ClientEvent::Partial { value } => vec![json!({"type": "STATE_SNAPSHOT", "snapshot": {"answer": value}})],
            ClientEvent::ToolCalled { call, tool, arguments } => vec![
                json!({"type": "TOOL_CALL_START", "toolCallId": call, "toolCallName": tool}),
                json!({"type": "TOOL_CALL_ARGS", "toolCallId": call, "delta": arguments.to_string()}),
                json!({"type": "TOOL_CALL_END", "toolCallId": call}),
            ],
            ClientEvent::ToolReturned { call, result, .. } => {
                let (id, content) = (Journal::new_id(), result.as_deref().unwrap_or("Not done."));
                vec![json!({"type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "content": content})]
            }
            ClientEvent::Waiting { call, question, options } => {
                vec![custom("waiting", json!({"call": call, "question": question, "options": options}))]
            }
            ClientEvent::Finished { status, cause, error } => vec![match apology(status, cause) {
                Some(message) => {
                    let code = error.map(Value::String).or(cause.map(|cause| json!(cause))).unwrap_or(json!(status));
                    json!({"type": "RUN_ERROR", "message": message, "code": code})
                }
                None => {
                    let outcome = json!({"type": if status == Status::Interrupted { "cancelled" } else { "success" }});
                    json!({"type": "RUN_FINISHED", "threadId": self.thread, "runId": self.run, "outcome": outcome})
                }
            }],
        }
    }
}
