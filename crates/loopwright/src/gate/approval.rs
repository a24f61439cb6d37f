//! The two ways in which a program has its say at the gate.

use async_trait::async_trait;
use loopwright_core::{Access, Call};

/// A rule at the gate. It can be stricter than the [`Policy`](crate::Policy), never looser.
#[async_trait]
pub trait Rule: Send + Sync + 'static {
    /// Decides on a call whose arguments fit its schema.
    async fn decide(&self, call: &Call, access: &Access) -> Decision;
}

#[async_trait]
impl<F: Fn(&Call, &Access) -> Decision + Send + Sync + 'static> Rule for F {
    async fn decide(&self, call: &Call, access: &Access) -> Decision {
        self(call, access)
    }
}

/// What a [`Rule`] makes of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// No objection.
    Allow,
    /// The user must agree to this first.
    Ask(String),
    /// It must not run. The text tells the model why, and what to do instead.
    Deny(String),
}

impl Decision {
    pub(super) fn or_stricter(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Allow, _) | (Self::Ask(_), Self::Deny(_)) => other,
            _ => self,
        }
    }
}

/// Whoever answers the gate's questions. Without one, a question pauses the task.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Answers one question. The task's clock stands still meanwhile.
    async fn approve(&self, call: &Call, question: &str) -> Approval;
}

#[async_trait]
impl<F: Fn(&Call, &str) -> Approval + Send + Sync + 'static> Approver for F {
    async fn approve(&self, call: &Call, question: &str) -> Approval {
        self(call, question)
    }
}

/// The answer to a question about one call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Approval {
    /// Run it.
    Yes,
    /// Do not, with a reason for the model.
    No(Option<String>),
    /// Pause the task until [`Conversation::answer`](crate::Conversation::answer).
    Later,
}
