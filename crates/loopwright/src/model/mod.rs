//! Models: the [`Model`] trait, and adapters for the services that speak one of six wire formats.

pub(crate) mod estimate;
mod exchange;
#[cfg(feature = "local")]
mod local;
mod named;
mod price;
mod prompted;
mod remote;
pub(crate) mod repair;
mod request;

use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Failure, Finish, Part, Tokens};
use serde::Serialize;

pub use exchange::Exchange;
#[cfg(feature = "local")]
pub use local::Local;
pub use named::{Name, from_env};
pub use price::{LongPrompt, Price};
pub use prompted::PromptedTools;
pub use remote::*;
pub use repair::Repair;
pub use request::{Effort, Form, Request, RequestOptions, Scratch, ToolChoice, WireRequest};

/// Something that replies to a conversation. Wrap one in another to change what goes in or comes out.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// `provider:name`, as it appears in the journal and on the bill.
    fn name(&self) -> &str;

    /// What is known of the model. Asked once before each task; where a server cannot tell, assume.
    async fn profile(&self) -> Profile {
        Profile::default()
    }

    /// Makes one attempt, with no retry. Dropping the future cancels it.
    ///
    /// A reply that did not reach its end is a [`Failure`], never a short [`Reply`].
    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure>;

    /// What [`reply`](Self::reply) would send to a server, if it would.
    fn encode(&self, _request: &Request) -> Option<WireRequest> {
        None
    }

    /// Keys that must never show in a result, an error or the journal.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    fn name(&self) -> &str {
        (**self).name()
    }

    async fn profile(&self) -> Profile {
        (**self).profile().await
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        (**self).reply(request, deltas).await
    }

    fn encode(&self, request: &Request) -> Option<WireRequest> {
        (**self).encode(request)
    }

    fn secrets(&self) -> Vec<String> {
        (**self).secrets()
    }
}

/// Stands in where an agent is built only for its tools. Every request to it fails.
pub struct Absent;

#[async_trait]
impl Model for Absent {
    fn name(&self) -> &str {
        "none"
    }

    async fn reply(&self, _: &Request, _: &Deltas) -> Result<Reply, Failure> {
        Err(Failure::new(loopwright_core::FailureKind::Permanent, "no model is set up; name one"))
    }
}

/// What is known of a model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Profile {
    /// The tokens that a request and its reply may hold together.
    pub window: u64,
    /// The default cap on the tokens of one reply.
    pub max_output: u64,
    /// Its price, if known.
    pub price: Option<Price>,
    /// Whether its way to call a tool is a reply of nothing but one fenced JSON block.
    pub calls_in_fences: bool,
}

impl Default for Profile {
    /// What is assumed of an unknown model. An overflow error corrects the window.
    fn default() -> Self {
        Self { window: 128_000, max_output: 8_192, price: None, calls_in_fences: false }
    }
}

/// A whole reply, as it came.
///
/// An adapter need not tidy its calls. Their ids may be empty or doubled, and their arguments may be
/// the raw text in a JSON string: the loop makes them well formed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    /// Its content, in order.
    pub parts: Vec<Part>,
    /// Why it ended.
    pub finish: Finish,
    /// The server's counts. Without them the loop estimates.
    pub tokens: Option<Tokens>,
    /// The cost, where the server states it. Without it the loop uses the [`Profile`]'s price.
    pub cost_usd: Option<f64>,
}

/// A piece of a reply that is still under way. Deltas are streamed to whoever follows the task.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delta {
    /// More words.
    #[serde(rename = "text_delta")]
    Text {
        /// The new ones.
        text: String,
    },
    /// More reasoning.
    #[serde(rename = "thought_delta")]
    Thought {
        /// The new part.
        text: String,
    },
    /// Slow work before the first word, such as a download.
    Progress {
        /// What is being done.
        label: String,
        /// How much is done.
        done: u64,
        /// Out of how much.
        total: u64,
    },
    /// The end of what a running command has printed. It replaces the one before, and comes at most ten times a second.
    #[serde(rename = "output_tail")]
    Output {
        /// The id of the call that waits for the command. It is empty for a check's command.
        call: String,
        /// The last 4 KB, as plain text and redacted.
        tail: String,
        /// How much it has printed in all.
        bytes: u64,
    },
    /// What a wrapper has mended in the reply. Unlike other deltas, it is not streamed but stored with the reply.
    Repair {
        /// A few words for the trace.
        note: String,
    },
    /// The facts of an attempt. Only [watchers](crate::AgentBuilder::watch) get them, just before its event.
    Exchange(Box<Exchange>),
}

/// Where a model sends its [`Delta`]s.
#[derive(Clone)]
pub struct Deltas(Arc<dyn Fn(Delta) + Send + Sync>);

impl Deltas {
    /// Hands each delta to `receive`, which must not block.
    pub fn new(receive: impl Fn(Delta) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }

    /// Drops every delta.
    pub fn ignore() -> Self {
        Self::new(drop)
    }

    /// Sends any delta.
    pub fn send(&self, delta: Delta) {
        (self.0)(delta);
    }

    /// Sends words, unless there are none.
    pub fn text(&self, text: &str) {
        if !text.is_empty() {
            self.send(Delta::Text { text: text.to_owned() });
        }
    }

    /// Sends reasoning, unless there is none.
    pub fn thought(&self, text: &str) {
        if !text.is_empty() {
            self.send(Delta::Thought { text: text.to_owned() });
        }
    }
}
