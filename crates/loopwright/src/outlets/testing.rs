//! Aids for testing a program that uses an agent, with no model and no network.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use loopwright_core::{Call, Failure, FailureKind, Part, ToolResult};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use crate::base::error::Result;
use crate::model::{Deltas, Model, Profile, Reply, Request};
use crate::records::journal::Journal;
use loopwright_core::Event;

type Responder = dyn FnMut(&Request) -> Result<Reply, Failure> + Send;

/// A model that plays back a script, and keeps the requests that it got. Clones share both.
///
/// When the script has run out it fails, so a loop that asks too often cannot pass a test.
#[derive(Clone)]
pub struct Scripted {
    name: String,
    profile: Profile,
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
struct Script {
    replies: VecDeque<Result<Reply, Failure>>,
    afterwards: Option<Box<Responder>>,
    requests: Vec<Request>,
}

impl Default for Scripted {
    fn default() -> Self {
        Self::new()
    }
}

impl Scripted {
    /// An empty script.
    pub fn new() -> Self {
        Self { name: "scripted:model".to_owned(), profile: Profile::default(), script: Arc::default() }
    }

    /// Sets its name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets its window and price.
    pub fn with_profile(self, profile: Profile) -> Self {
        Self { profile, ..self }
    }

    /// Adds a reply of words.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Ok(says(text)))
    }

    /// Adds a reply with one call.
    pub fn call(self, tool: &str, arguments: Value) -> Self {
        self.calls([(tool, arguments)])
    }

    /// Adds a reply with several calls.
    pub fn calls<'a>(self, each: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        self.then(Ok(calls(each)))
    }

    /// Adds an attempt that fails.
    pub fn fail(self, kind: FailureKind, message: impl Into<String>) -> Self {
        self.then(Err(Failure::new(kind, message)))
    }

    /// Adds any reply or failure.
    pub fn then(self, reply: Result<Reply, Failure>) -> Self {
        self.script().replies.push_back(reply);
        self
    }

    /// Has `respond` answer every request after the script's end.
    pub fn afterwards(self, respond: impl FnMut(&Request) -> Result<Reply, Failure> + Send + 'static) -> Self {
        self.script().afterwards = Some(Box::new(respond));
        self
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.script().requests.clone()
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }
}

#[async_trait]
impl Model for Scripted {
    fn name(&self) -> &str {
        &self.name
    }

    async fn profile(&self) -> Profile {
        self.profile
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        let mut script = self.script();
        script.requests.push(request.clone());
        let next = script.replies.pop_front().or_else(|| script.afterwards.as_mut().map(|respond| respond(request)));
        let reply =
            next.unwrap_or_else(|| Err(Failure::new(FailureKind::Permanent, "the script has no more replies")))?;
        deltas.text(&Part::text_of(&reply.parts));
        Ok(reply)
    }
}

/// A reply of words.
pub fn says(text: impl Into<String>) -> Reply {
    Reply { parts: vec![Part::text(text)], ..Reply::default() }
}

/// A reply of calls. The loop gives them their ids.
pub fn calls<'a>(each: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    let parts = each.into_iter().map(|(tool, arguments)| Part::Call(Call::new("", tool, arguments)));
    Reply { parts: parts.collect(), ..Reply::default() }
}

/// The results of a run's calls, in the order in which they finished.
pub fn results(journal: &Journal, run: &str) -> Result<Vec<ToolResult>> {
    let results = journal.records(run)?.into_iter().filter_map(|record| match record.event {
        Event::CallFinished { result, .. } => Some(result),
        _ => None,
    });
    Ok(results.collect())
}

/// Lets `events` more events be recorded, and fails the one after. The task then stops where it is, as in
/// a crash or on a full disk, and can be resumed.
pub fn crash_after(journal: &Journal, events: u32) {
    journal.fuse().store(events.into(), Ordering::Relaxed);
}
