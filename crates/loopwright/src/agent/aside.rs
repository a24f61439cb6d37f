//! A side question. The model sees the conversation, and the conversation never sees the question.

use std::sync::Arc;

use loopwright_core::{Limits, Message, RunLimits};

use super::opening::Opening;
use super::{Conversation, Prompt, Task};
use crate::base::error::{Error, Result};
use crate::base::text::notice;
use crate::model::{RequestOptions, ToolChoice};
use crate::records::journal::Journal;
use crate::records::transcript::{Transcript, calls_in};
use crate::run::config::Config;
use crate::run::invocation::{Deployment, RunSpec};
use crate::seams::inbox::Inbox;
use crate::seams::scope::Session;

const BRIEF: &str =
    "The user has a side question. Answer only that, briefly, from what you know. You can call no tool.";
/// A model that calls a tool all the same is refused, and can try again.
const MOST_STEPS: u64 = 3;

impl Conversation {
    /// Asks about the conversation so far, even while a task runs. No tool is used, and nothing is stored: the cost is
    /// only in this task's outcome.
    pub async fn aside(&self, question: &str) -> Result<Task> {
        let (agent, own) = (&self.0.agent, &self.0.agent.config);
        let transcript = match agent.journal.load(self.id()).await {
            Err(Error::NoSuchRun(_)) => Transcript::default(),
            records => Transcript::of(&records?),
        };
        // With the same tools and surroundings, the request starts as the last one did, and finds the vendor's cache.
        let described = transcript.epoch().surroundings.clone();
        let config = Config {
            surroundings: match described.is_empty() {
                true => own.surroundings.clone(),
                false => vec![Arc::new(move |_| described.clone())],
            },
            request: RequestOptions { tool_choice: Some(ToolChoice::None), ..own.request.clone() },
            limits: Limits { steps: MOST_STEPS, ..own.limits },
            run_limits: RunLimits::default(),
            checks: Vec::new(),
            has_standard_checks: false,
            takes_snapshots: false,
            settings: None,
            ..Config::clone(own)
        };
        let spec = RunSpec {
            agent: Deployment { config: Arc::new(config), journal: Journal::in_memory()?, ..agent.clone() },
            session: Session::new(self.0.session.context.clone(), Inbox::default()),
            family: None,
            lineage: None,
            ..self.0.clone()
        };
        let prompt = Prompt::new(format!("{}\n\n{question}", notice(BRIEF))).after(finished_steps(&transcript));
        Ok(Task::spawn(spec, Opening::First(prompt)))
    }
}

/// The messages, without a step whose calls still lack a result.
fn finished_steps(transcript: &Transcript) -> Vec<Message> {
    let messages = transcript.messages();
    let reply = messages.iter().rposition(|message| matches!(**message, Message::Assistant { .. }));
    let is_open = |place: &usize| {
        calls_in(&messages[*place]).count() > transcript.history().results(*place..messages.len()).count()
    };
    messages[..reply.filter(is_open).unwrap_or(messages.len())].iter().map(|message| Message::clone(message)).collect()
}
