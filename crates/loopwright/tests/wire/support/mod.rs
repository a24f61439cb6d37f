//! What the tests share: a server, each format's way to say a reply, and small requests.

mod server;
mod wire;

use std::sync::Arc;

use loopwright::core::ToolSpec;
use loopwright::model::{Connection, Deltas, Model, Provider, Reply, Request};
use loopwright::{Call, CallStatus, Failure, Message, Part, ToolResult};
use serde_json::{Value, json};

pub use server::{Answer, End, Server};
pub use wire::{Say, WIRES, Wire, chat_stream, sse};

pub const KEY: &str = "canary-123";

/// A connection to `server`, with a key.
pub fn connection(server: &Server) -> Connection {
    Connection { base_url: Some(server.url.clone()), key: Some(KEY.into()), ..Connection::default() }
}

pub fn connect(provider: &str, model: &str, connection: Connection) -> Arc<dyn Model> {
    Provider::find(provider).unwrap().connect(model, connection).unwrap()
}

/// The provider's model `m`, served by `server`.
pub fn model(provider: &str, server: &Server) -> Arc<dyn Model> {
    connect(provider, "m", connection(server))
}

pub async fn ask(model: &dyn Model, request: &Request) -> Result<Reply, Failure> {
    model.reply(request, &Deltas::ignore()).await
}

/// What the adapter makes of one answer.
pub async fn outcome(provider: &str, answer: Answer) -> Result<Reply, Failure> {
    ask(&*model(provider, &Server::start([answer]).await), &hello()).await
}

/// The body that the adapter sends for a request.
pub async fn sent(provider: &str, model: &str, request: &Request) -> Value {
    let server = Server::start([Answer::error(400, "Enough.")]).await;
    ask(&*connect(provider, model, connection(&server)), request).await.unwrap_err();
    server.received()[0].json()
}

pub fn hello() -> Request {
    request([user("Hello")])
}

pub fn request(messages: impl IntoIterator<Item = Message>) -> Request {
    let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    Request {
        system: "Be brief.".into(),
        tools: vec![ToolSpec { name: "read".into(), description: "Returns a file's text.".into(), parameters }],
        messages: messages.into_iter().map(Arc::new).collect(),
        window: 4096,
        max_output_tokens: 100,
        ..Request::default()
    }
}

pub fn user(text: &str) -> Message {
    Message::user(text)
}

pub fn read(id: &str, path: &str) -> Part {
    Part::Call(Call::new(id, "read", json!({"path": path})))
}

/// A reply, and the turn that answers each of its calls with `output`.
pub fn step(model: &str, parts: Vec<Part>, output: &str) -> [Message; 2] {
    let result = |call: &Call| ToolResult {
        images: Vec::new(),
        call: call.id.clone(),
        tool: call.name.clone(),
        status: CallStatus::Ok,
        text: output.into(),
    };
    let results = parts.iter().filter_map(Part::as_call).map(result).collect();
    [
        Message::Assistant { model: model.into(), parts },
        Message::User { results, text: String::new(), images: Vec::new() },
    ]
}

/// A request whose history is a greeting and one step.
pub fn after(model: &str, parts: Vec<Part>) -> Request {
    request([user("Hello")].into_iter().chain(step(model, parts, "done")))
}

#[track_caller]
pub fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{message:?} should hold {words:?}");
    assert!(!message.contains('\n') && !message.contains(KEY), "{message:?} should be one line with no key");
}
