//! A call that no model asked for. It is a run of one step, so it meets the same gate, sandbox and journal.

use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Call, Failure, Limits, Memo, Message, Part};

use super::opening::Opening;
use super::{Conversation, Prompt, Task};
use crate::model::{Deltas, Model, Price, Profile, Reply, Request};
use crate::run::config::{Config, DIRECT};

impl Conversation {
    /// Makes one call, with no model, as the first task of this conversation. Its result is in the events.
    ///
    /// In a sub-agent's conversation, a call that a crash or a question has held up is taken up again.
    pub fn call(&self, tool: &str, arguments: serde_json::Value) -> Task {
        self.call_noting(Call::new("", tool, arguments), Memo::new())
    }

    pub(crate) fn call_noting(&self, call: Call, memo: Memo) -> Task {
        let (mut spec, prompt) = (self.0.clone(), Prompt::new(format!("A direct call of {}.", call.name)).noting(memo));
        spec.agent.config = Arc::new(Config {
            models: vec![Arc::new(OneCall(call))],
            checks: Vec::new(),
            has_standard_checks: false,
            surroundings: Vec::new(),
            limits: Limits { seconds: spec.agent.config.limits.seconds, ..Limits::default() },
            context_window: None,
            settings: None,
            instructions: Vec::new(),
            request: Default::default(),
            ..Config::clone(&spec.agent.config)
        });
        let opening = if spec.lineage.is_some() { Opening::Rejoin(prompt) } else { Opening::First(prompt) };
        Task::spawn(spec, opening)
    }
}

/// Stands where the model would: it makes one call, and is done.
struct OneCall(Call);

#[async_trait]
impl Model for OneCall {
    fn name(&self) -> &str {
        DIRECT
    }

    async fn profile(&self) -> Profile {
        Profile { window: u32::MAX.into(), price: Some(Price::FREE), ..Profile::default() }
    }

    async fn reply(&self, request: &Request, _: &Deltas) -> Result<Reply, Failure> {
        let has_called = request.messages.iter().any(|message| matches!(**message, Message::Assistant { .. }));
        let part = if has_called { Part::text("The caller has its result.") } else { Part::Call(self.0.clone()) };
        Ok(Reply { parts: vec![part], ..Reply::default() })
    }
}
