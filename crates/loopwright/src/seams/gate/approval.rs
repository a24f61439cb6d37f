//! Rules that can have a call asked about, and whoever answers: the human in the loop.

use async_trait::async_trait;
use loopwright_core::{Access, Call, Question};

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

/// What a [`Rule`] or a [`Guardrail`](crate::Guardrail) makes of a call.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Decision {
    /// No objection.
    #[default]
    Allow,
    /// The user must agree first, for this reason.
    Ask(String),
    /// It must not run. The text tells the model why, and what to do instead.
    Deny(String),
}

/// Whoever answers the gate's questions. Without one, a question pauses the task.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Answers one question. The task's clock stands still meanwhile.
    async fn approve(&self, call: &Call, question: &Question) -> Approval;
}

#[async_trait]
impl<F: Fn(&Call, &Question) -> Approval + Send + Sync + 'static> Approver for F {
    async fn approve(&self, call: &Call, question: &Question) -> Approval {
        self(call, question)
    }
}

/// The answer to a question about one call.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Run it.
    Yes,
    /// Run it, and allow the question's [`rules`](Question::rules) until the task ends or pauses. To keep them
    /// longer, store them and give them to [`Policy::allow`](crate::Policy::allow).
    Always,
    /// Do not, with a reason for the model.
    No(Option<String>),
    /// The answer to an [open](Question::is_open) question: words, or the number of an option. To any other it is a no.
    Reply(String),
    /// Pause the task until [`Conversation::answer`](crate::Conversation::answer).
    Later,
}
