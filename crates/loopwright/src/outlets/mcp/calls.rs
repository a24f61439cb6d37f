//! Our server's calls. Each is a run of its own, so that they can go on side by side.

use std::collections::VecDeque;
use std::sync::Arc;

use loopwright_core::{Call, Event, Memo, Question, ToolResult};
use parking_lot::{Mutex, MutexGuard};

use crate::agent::{Conversation, Setup, Task};
use crate::records::journal::Journal;
use crate::seams::gate::Approval;

/// Runs that changed no file are kept only so that a big result can still be paged through.
const MOST_KEPT: usize = 20;

pub(super) struct Calls {
    /// The runs share their files and their background commands.
    first: Conversation,
    /// What tools have noted, such as which files the client has read.
    memo: Mutex<Memo>,
    disposable: Mutex<VecDeque<String>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}

/// Nobody is there to ask, and a client must not be left waiting.
fn refuse(_: &Call, question: &Question) -> Approval {
    let rules: String =
        question.rules.iter().map(|rule| format!("; the user can allow it with the rule {rule}")).collect();
    Approval::No(Some(format!("it needs an approval to {question}, and this server cannot ask{rules}")))
}

impl Calls {
    pub fn new(setup: &Setup) -> Self {
        let setup = Setup { approver: setup.approver.clone().or(Some(Arc::new(refuse))), ..setup.clone() };
        let mut first = Conversation::new(Arc::new(setup), String::new(), Arc::new(()));
        first.family = Some(Journal::new_id());
        Self { first, memo: Mutex::default(), disposable: Mutex::default() }
    }

    pub fn setup(&self) -> &Arc<Setup> {
        &self.first.setup
    }

    /// A task for the whole agent.
    pub fn task(&self, task: &str) -> Task {
        Conversation::new(self.setup().clone(), Journal::new_id(), Arc::new(())).start(task)
    }

    pub fn start(&self, call: Call) -> Task {
        let mut conversation = self.first.clone();
        conversation.id = Journal::new_id();
        conversation.call_noting(call, locked(&self.memo).clone())
    }

    /// The result among the events of a call's run, if it got that far.
    pub fn conclude(&self, run: &str) -> Option<ToolResult> {
        let journal = &self.setup().journal;
        let (result, memo, snapshot) =
            journal.records(run).ok()?.into_iter().find_map(|record| match record.event {
                Event::CallFinished { result, memo, snapshot, .. } => Some((result, memo, snapshot)),
                _ => None,
            })?;
        locked(&self.memo).extend(memo);
        let mut disposable = locked(&self.disposable);
        disposable.extend(snapshot.is_none().then(|| run.to_owned()));
        if disposable.len() > MOST_KEPT {
            disposable.pop_front().map(|old| journal.delete(&old));
        }
        Some(result)
    }
}
