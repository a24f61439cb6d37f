//! A call that no model asked for. It is a run of one step, so it meets the same gate, sandbox and journal.

use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Call, Failure, Memo, Message, Part};

use super::Setup;
use crate::agent::{Conversation, Prompt, Task};
use crate::model::{Deltas, Model, Price, Profile, Reply, Request};

impl Conversation {
    /// Makes one call, with no model, as the first task of this conversation. Its result is in the events.
    pub fn call(&self, tool: &str, arguments: serde_json::Value) -> Task {
        self.call_noting(Call::new("", tool, arguments), Memo::new())
    }

    pub(crate) fn call_noting(&self, call: Call, memo: Memo) -> Task {
        let prompt = Prompt::new(format!("A direct call of {}.", call.name)).noting(memo);
        let setup = Setup {
            models: vec![Arc::new(Puppet(call))],
            checks: Vec::new(),
            surroundings: Vec::new(),
            context_window: None,
            settings: None,
            // As with a sub-agent, this is no task of the user's for hooks to see.
            depth: 1,
            ..Setup::clone(&self.setup)
        };
        self.with_setup(Arc::new(setup)).start(prompt)
    }
}

/// Stands where the model would: it makes one call, and is done.
struct Puppet(Call);

#[async_trait]
impl Model for Puppet {
    fn name(&self) -> &str {
        "direct"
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
