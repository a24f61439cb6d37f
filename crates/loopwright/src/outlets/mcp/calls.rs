//! Our server's calls. Each is a run of its own, so that they can go on side by side.

use std::collections::VecDeque;
use std::sync::Arc;

use loopwright_core::{Call, Event, Memo, Question, ToolResult};
use parking_lot::Mutex;

use crate::agent::{Agent, Conversation, Task};
use crate::records::journal::Journal;
use crate::seams::gate::Approval;

/// Runs that changed no file are kept only so that a big result can still be paged through.
const MOST_KEPT: usize = 20;

pub(super) struct Calls {
    pub agent: Agent,
    /// The runs share their files and their background commands.
    first: Conversation,
    /// What tools have noted, such as which files the client has read.
    memo: Mutex<Memo>,
    disposable: Mutex<VecDeque<String>>,
}

/// Nobody is there to ask, and a client must not be left waiting.
fn refuse(_: &Call, question: &Question) -> Approval {
    let rules: String =
        question.rules.iter().map(|rule| format!("; the user can allow it with the rule {rule}")).collect();
    Approval::No(Some(format!("it needs an approval to {question}, and this server cannot ask{rules}")))
}

impl Calls {
    pub fn new(agent: &Agent) -> Self {
        let mut agent = agent.clone();
        Arc::make_mut(&mut agent.0.config).approver.get_or_insert(Arc::new(refuse));
        let mut first = agent.conversation("");
        first.0.family = Some(Journal::new_id());
        Self { agent, first, memo: Mutex::default(), disposable: Mutex::default() }
    }

    pub fn start(&self, call: Call) -> Task {
        let mut conversation = self.first.clone();
        conversation.0.id = Journal::new_id();
        conversation.call_noting(call, self.memo.lock().clone())
    }

    /// The result among the events of a call's run, if it got that far.
    pub fn conclude(&self, run: &str) -> Option<ToolResult> {
        let journal = self.agent.journal();
        let (result, memo, snapshot) =
            journal.records(run).ok()?.into_iter().find_map(|record| match record.event {
                Event::CallFinished { result, memo, snapshot, .. } => Some((result, memo, snapshot)),
                _ => None,
            })?;
        self.memo.lock().extend(memo);
        let mut disposable = self.disposable.lock();
        disposable.extend(snapshot.is_none().then(|| run.to_owned()));
        if disposable.len() > MOST_KEPT {
            disposable.pop_front().map(|old| journal.delete(&old));
        }
        Some(result)
    }
}
