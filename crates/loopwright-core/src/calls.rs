//! The calls of the current step that have no result yet, and the order in which they may go on.

use serde::{Deserialize, Serialize};

use crate::{Access, Effect, Skip};

/// A reply with hundreds of calls must not open hundreds of files or connections at once.
const MOST_AT_ONCE: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenCalls(Vec<OpenCall>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct OpenCall {
    id: String,
    access: Access,
    stage: Stage,
    /// The user has answered its question. An answer is given once, so no stop or new task may drop the call.
    #[serde(default)]
    is_answered: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    New,
    Asking,
    /// Let through by the gate.
    Cleared,
    /// Let through by the user, before format 3.
    Approved,
    Running,
    Dropped(Skip),
}

impl OpenCalls {
    pub fn new(ids: impl Iterator<Item = String>) -> Self {
        let mut calls = Self::default();
        ids.for_each(|id| calls.open(id, Stage::New));
        calls
    }

    pub fn open(&mut self, id: String, stage: Stage) {
        self.0.push(OpenCall { id, access: Access::default(), stage, is_answered: false });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A call goes on when no open call before it could conflict with it.
    pub fn effects(&self) -> Vec<Effect> {
        let (mut effects, mut is_held_up) = (Vec::new(), false);
        for (position, call) in self.0.iter().enumerate().take(MOST_AT_ONCE) {
            let earlier = &self.0[..position];
            let is_free = || !earlier.iter().any(|other| other.access.conflicts_with(&call.access));
            let id = call.id.clone();
            effects.extend(match call.stage {
                Stage::Running => Some(Effect::Run(id)),
                _ if is_held_up => None,
                Stage::New => Some(Effect::Judge(id)),
                Stage::Asking => (self.asking() == Some(&id)).then_some(Effect::Approve(id)),
                Stage::Cleared | Stage::Approved => is_free().then_some(Effect::Start(id)),
                Stage::Dropped(why) => Some(Effect::Skip(id, why)),
            });
            // Later calls are not even judged yet: this one may change what their paths lead to.
            let may_change_anything = call.access.unlisted && !matches!(call.stage, Stage::Dropped(_));
            is_held_up |= may_change_anything || matches!(call.stage, Stage::New | Stage::Asking);
        }
        effects
    }

    pub fn access(&self, id: &str) -> Option<&Access> {
        self.0.iter().find(|call| call.id == id).map(|call| &call.access)
    }

    /// A question waits for the calls before it and those that run, so that a task can pause with nothing running.
    pub fn asking(&self) -> Option<&str> {
        let first = self.0.first().filter(|call| call.stage == Stage::Asking)?;
        self.0.iter().all(|call| call.stage != Stage::Running).then_some(&first.id)
    }

    pub fn judged(&mut self, id: &str, access: &Access, stage: Stage) {
        if let Some(call) = self.0.iter_mut().find(|call| call.id == id) {
            (call.access, call.stage) = (access.clone(), stage);
            call.is_answered &= stage != Stage::Asking;
        }
    }

    /// The call goes back to the gate, which now has the answer.
    pub fn answered(&mut self, id: &str) {
        if let Some(call) = self.0.iter_mut().find(|call| call.id == id) {
            (call.stage, call.is_answered) = (Stage::New, true);
        }
    }

    pub fn advance(&mut self, id: &str, stage: Stage) {
        if let Some(call) = self.0.iter_mut().find(|call| call.id == id) {
            call.stage = stage;
        }
    }

    pub fn close(&mut self, id: &str) {
        self.0.retain(|call| call.id != id);
    }

    /// After a stop or a crash nothing is running any more, and the gate's settings may have changed.
    pub fn recover(&mut self) {
        for call in &mut self.0 {
            call.stage = match call.stage {
                Stage::Running if call.access.idempotent => Stage::Running,
                Stage::Running if call.access.changes_things() => Stage::Dropped(Skip::MayHaveRun),
                Stage::Running | Stage::Asking | Stage::Cleared => Stage::New,
                settled => settled,
            };
        }
    }

    pub fn drop_unstarted(&mut self) {
        for call in &mut self.0 {
            if !call.is_answered && !matches!(call.stage, Stage::Running | Stage::Dropped(_)) {
                call.stage = Stage::Dropped(Skip::NeverStarted);
            }
        }
    }
}
