//! A task as a customer may see it: its own events, [AG-UI](https://docs.ag-ui.com), or the Vercel AI SDK's protocol.
//!
//! A task's [`Update`]s hold the system prompt, reasoning, every call and result, and services'
//! errors. A [`ClientStream`] holds only what is listed in [`ClientEvent`].

mod ag_ui;
mod filter;
mod partial;
mod request;
mod vercel;

use std::ops::ControlFlow;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use loopwright::{Cause, Outcome, Result, Status, Task, Update};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use partial::partial_json;
pub use request::ChatRequest;

use filter::Filter;

/// The headers of a response that carries any of the three streams.
pub const HEADERS: [(&str, &str); 4] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache"),
    ("x-accel-buffering", "no"),
    ("x-vercel-ai-ui-message-stream", "v1"),
];

/// All that a client is told.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClientEvent {
    /// More words of a message.
    Text {
        /// The new ones.
        text: String,
    },
    /// The message is whole.
    TextEnded,
    /// The message under way does not count: its stream broke, or it was sent back to the model.
    Retracted,
    /// A typed answer, as far as it has come.
    Partial {
        /// Its fields so far. The last may be unfinished.
        value: Value,
    },
    /// The model calls a tool that is [shown](ClientStream::show_tool).
    ToolCalled {
        /// The call's id.
        call: String,
        /// The tool.
        tool: String,
        /// The arguments, as the model gave them.
        arguments: Value,
    },
    /// Such a call has ended.
    ToolReturned {
        /// The call's id.
        call: String,
        /// The tool.
        tool: String,
        /// Its result, if it did its work. No error is shown.
        result: Option<String>,
    },
    /// The task has paused.
    Waiting {
        /// What an answer must name.
        call: String,
        /// What is asked, if the question is for the user in words, or is about a tool that is shown.
        question: Option<String>,
        /// Answers to choose from.
        options: Vec<String>,
    },
    /// The last event.
    Finished {
        /// How the task ended.
        status: Status,
        /// Why it failed, where that is known.
        cause: Option<Cause>,
        /// If it could not start or be recorded, the [kind](loopwright::Error::kind) of the error.
        error: Option<String>,
    },
}

/// What a [`ClientStream`] is made from: a task's updates, and then its end.
pub type Fed = ControlFlow<Result<Outcome>, Update>;

/// Makes a task's [`ClientEvent`]s. See [`Task::for_client`].
#[must_use]
pub struct ClientStream {
    feed: BoxStream<'static, Fed>,
    filter: Filter,
}

impl ClientStream {
    /// The same as [`Task::for_client`].
    pub fn new(task: Task) -> Self {
        let next = |task: Option<Task>| async {
            let mut task = task?;
            Some(match task.update().await {
                Some(update) => (Fed::Continue(update), Some(task)),
                None => (Fed::Break(task.await), None),
            })
        };
        Self::of(stream::unfold(Some(task.detached()), next))
    }

    /// The same for a program that follows the task itself, and passes on what it gets.
    pub fn of(feed: impl Stream<Item = Fed> + Send + 'static) -> Self {
        Self { feed: feed.boxed(), filter: Filter::default() }
    }

    /// Shows a tool's calls, with their arguments, questions and results. No other tool is even named.
    pub fn show_tool(mut self, name: impl Into<String>) -> Self {
        self.filter.shown_tools.push(name.into());
        self
    }

    /// For a typed answer: gives [`ClientEvent::Partial`]s in place of its text.
    pub fn typed(mut self) -> Self {
        self.filter.is_typed = true;
        self
    }

    /// The events.
    pub fn events(self) -> BoxStream<'static, ClientEvent> {
        let Self { feed, mut filter } = self;
        let told = move |fed| match fed {
            Fed::Continue(update) => filter.update(&update),
            Fed::Break(ended) => filter.end(ended),
        };
        feed.map(told).flat_map(stream::iter).boxed()
    }

    /// The events as JSON, in the frames of a response with server-sent events.
    pub fn sse(self) -> BoxStream<'static, String> {
        frames(self.events()).boxed()
    }

    /// The same in AG-UI's events. `thread` and `run` are those that the client has sent.
    pub fn ag_ui(self, thread: &str, run: &str) -> BoxStream<'static, String> {
        let mut encoder = ag_ui::Encoder::new(thread, run);
        frames(
            stream::iter([encoder.start()])
                .chain(self.events().flat_map(move |event| stream::iter(encoder.encode(event)))),
        )
        .boxed()
    }

    /// The same as a UI message stream, which the Vercel AI SDK's `useChat` reads.
    pub fn vercel(self) -> BoxStream<'static, String> {
        let mut encoder = vercel::Encoder::default();
        let chunks = stream::iter([vercel::start()])
            .chain(self.events().flat_map(move |event| stream::iter(encoder.encode(event))));
        frames(chunks).chain(stream::iter(["data: [DONE]\n\n".to_owned()])).boxed()
    }
}

fn frames(events: impl Stream<Item = impl Serialize>) -> impl Stream<Item = String> {
    events.map(|event| format!("data: {}\n\n", serde_json::json!(event)))
}

/// What a client may be told of a task that has no answer.
fn apology(status: Status, cause: Option<Cause>) -> Option<&'static str> {
    match (status, cause) {
        (Status::Answered | Status::Waiting | Status::Interrupted, _) => None,
        (Status::Limit, _) => Some("The task reached a limit before it had an answer."),
        (_, Some(Cause::Refusal | Cause::Guardrail)) => Some("That cannot be answered."),
        (_, Some(Cause::RateLimit | Cause::Unavailable)) => Some("The service is busy. Try again shortly."),
        _ => Some("Something went wrong. Try again."),
    }
}
