use std::sync::{Arc, Mutex};

use loopwright::core::Finish;
use loopwright::model::{Deltas, Model, Profile, Reply, Request};
use loopwright::testing::{self, Scripted};
use loopwright::{Agent, AgentBuilder, Call, Event, Failure, Message, Outcome, Part, Tool, ToolResult, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
pub struct Text {
    pub text: String,
}

#[derive(Deserialize, JsonSchema, serde::Serialize)]
pub struct Read {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub others: Option<Vec<String>>,
}

/// What tools have done, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// `read_notes`, which only reads, logs its arguments as JSON; `send`, which changes things, logs its text.
    pub fn tools(&self) -> [Tool; 2] {
        let (reads, sends) = (self.clone(), self.clone());
        let read = Tool::new("read_notes", "Read.", move |read: Read| {
            reads.push(serde_json::to_string(&read).unwrap());
            async move { Ok(format!("content of {}", read.path)) }
        });
        let send = Tool::new("send", "Send.", move |Text { text }| {
            sends.push(text);
            async { Ok("sent") }
        });
        [read.read_only(), send]
    }
}

pub fn builder(model: &Scripted, log: &Log) -> AgentBuilder {
    Agent::builder(model.clone()).tools(log.tools())
}

/// One task, with the tools of [`Log`].
pub struct Ran {
    pub outcome: Outcome,
    pub log: Vec<String>,
    pub events: Vec<Event>,
    pub results: Vec<ToolResult>,
    pub requests: Vec<Request>,
}

pub async fn run(model: Scripted) -> Ran {
    run_with(model, |builder| builder).await
}

pub async fn run_with(model: Scripted, adjust: impl FnOnce(AgentBuilder) -> AgentBuilder) -> Ran {
    let log = Log::default();
    let agent = adjust(builder(&model, &log)).build().unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    let records = agent.journal().records(&outcome.run).unwrap();
    assert_eq!(agent.replay(&records).divergence, None);
    model.requests().iter().for_each(assert_well_formed);
    let results = testing::results(agent.journal(), &outcome.run).unwrap();
    let events = records.into_iter().map(|record| record.event).collect();
    Ran { outcome, log: log.lines(), events, results, requests: model.requests() }
}

impl Ran {
    pub fn repairs(&self) -> Vec<&String> {
        let repairs = self.events.iter().filter_map(|event| match event {
            Event::ModelReplied { repairs, .. } => Some(repairs),
            _ => None,
        });
        repairs.flatten().collect()
    }

    pub fn reminders(&self) -> Vec<&str> {
        let said = self.events.iter().filter_map(|event| match event {
            Event::Checked { verdict: Verdict::Say { about, .. }, .. } => Some(about.as_str()),
            _ => None,
        });
        said.collect()
    }
}

/// A reply with one call, exactly as a server sent it.
pub fn raw_call(id: &str, name: &str, arguments: Value, finish: Finish) -> Reply {
    Reply { parts: vec![Part::Call(Call::new(id, name, arguments))], finish, ..Reply::default() }
}

/// All that a request says, as one text.
pub fn text_of(request: &Request) -> String {
    request.system_text() + &serde_json::to_string(&(&request.tools, &request.messages)).unwrap()
}

/// What every service demands: turns alternate, none is blank, and each call is followed by its one result.
pub fn assert_well_formed(request: &Request) {
    assert_eq!(request.messages.len() % 2, 1, "a request starts and ends with the user");
    let (mut open, mut ids) = (Vec::new(), std::collections::HashSet::new());
    for (position, message) in request.messages.iter().enumerate() {
        match (position % 2, message.as_ref()) {
            (0, Message::User { results, text, .. }) => {
                assert_eq!(results.iter().map(|result| result.call.as_str()).collect::<Vec<_>>(), open);
                assert!(results.iter().all(|result| !result.text.trim().is_empty()));
                assert!(!results.is_empty() || !text.trim().is_empty());
            }
            (1, Message::Assistant { parts, .. }) => {
                let calls: Vec<&Call> = parts.iter().filter_map(Part::as_call).collect();
                assert!(!calls.is_empty() || !Part::text_of(parts).trim().is_empty());
                for call in &calls {
                    assert!(ids.insert(&call.id) && call.arguments.is_object(), "{call:?}");
                    assert!((1..=64).contains(&call.name.len()));
                    assert!(call.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)));
                }
                open = calls.iter().map(|call| call.id.as_str()).collect();
            }
            _ => panic!("turn {position} is out of order"),
        }
    }
}

/// A runtime whose clock jumps over every wait.
pub fn paused_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

fn said_in(message: &Message) -> String {
    let Message::User { results, text, .. } = message else { return String::new() };
    results
        .iter()
        .map(|result| result.text.as_str())
        .chain([text.as_str()])
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .into()
}

/// The first message of a request's conversation.
pub fn task_of(request: &Request) -> String {
    said_in(&request.messages[0])
}

/// Its last one, with its results.
pub fn news_of(request: &Request) -> String {
    said_in(request.messages.last().unwrap())
}

pub fn step_of(request: &Request) -> usize {
    request.messages.len() / 2
}

pub fn call(tool: &str, arguments: Value) -> Reply {
    testing::calls([(tool, arguments)])
}

/// A model for many agents at once. Each reply takes a second.
#[derive(Clone)]
pub struct Slow(pub Scripted);

impl Slow {
    pub fn new(mut respond: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self(Scripted::new().afterwards(move |request| Ok(respond(request))))
    }
}

#[loopwright::async_trait]
impl Model for Slow {
    fn name(&self) -> &str {
        self.0.name()
    }

    async fn profile(&self) -> Profile {
        self.0.profile().await
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        assert_well_formed(request);
        let reply = self.0.reply(request, deltas).await;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        reply
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Dollars {
    pub dollars: u32,
}

/// A refund that takes two seconds, and logs both of its halves.
pub fn refund(log: &Log) -> Tool {
    let log = log.clone();
    let run = async move |Dollars { dollars }| {
        log.push(format!("debit {dollars}"));
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        log.push(format!("credit {dollars}"));
        Ok(format!("Paid ${dollars}."))
    };
    Tool::new("refund", "Refund.", run).irreversible()
}

pub fn dollars(amount: u32) -> Value {
    serde_json::json!({"dollars": amount})
}

/// The call that a task has paused at.
pub fn waits_for(outcome: loopwright::Result<Outcome>) -> String {
    match outcome.unwrap().ending {
        loopwright::Ending::Waiting { call, .. } => call,
        other => panic!("the task does not wait: {other:?}"),
    }
}

/// The words that a task streams, and its outcome.
pub async fn streamed(mut task: loopwright::Task) -> (String, Outcome) {
    let mut words = String::new();
    while let Some(update) = task.update().await {
        if let loopwright::Update::Delta(loopwright::model::Delta::Text { text }) = update {
            words += &text;
        }
    }
    (words, task.await.unwrap())
}
