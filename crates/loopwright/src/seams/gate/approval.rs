//! Rules that can have a call asked about, and whoever answers: the human in the loop.

use async_trait::async_trait;
use loopwright_core::{Access, Call, Question};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::context::AnyContext;

/// A rule at the gate. It can be stricter than the [`Policy`](crate::Policy), never looser.
#[async_trait]
pub trait Rule: Send + Sync + 'static {
    /// Decides on a call whose arguments fit its schema. After an approval it is asked again.
    async fn decide(&self, call: &Call, access: &Access) -> Decision;

    /// What the gate calls, with the conversation's context.
    async fn decide_for(&self, call: &Call, access: &Access, _context: &AnyContext) -> Decision {
        self.decide(call, access).await
    }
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
    /// Answers one question. The task's clock stands still meanwhile. The future is dropped if the task stops, or if
    /// the answer [comes from elsewhere](crate::Journal::pass_answer).
    async fn approve(&self, call: &Call, question: &Question) -> Approval;

    /// What the loop calls, with the conversation's context. Its answer can say who gave it, and change the arguments.
    async fn approve_for(&self, call: &Call, question: &Question, _context: &AnyContext) -> Answer {
        self.approve(call, question).await.into()
    }
}

#[async_trait]
impl<F: Fn(&Call, &Question) -> Approval + Send + Sync + 'static> Approver for F {
    async fn approve(&self, call: &Call, question: &Question) -> Approval {
        self(call, question)
    }
}

/// The answer to a question about one call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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

impl Approval {
    /// This as the answer to one question. `call` is that of [`Ending::Waiting`](crate::Ending::Waiting) or of a
    /// [`Pending`](crate::Pending).
    pub fn to(self, call: impl Into<String>) -> Answer {
        Answer { call: Some(call.into()), ..self.into() }
    }

    pub(crate) fn is_yes(&self) -> bool {
        matches!(self, Self::Yes | Self::Always)
    }
}

/// An [`Approval`], with the question that it is for and who gave it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Answer {
    /// Yes, no or words.
    pub approval: Approval,
    /// The question.
    pub call: Option<String>,
    /// Who gave it, for the journal.
    pub by: Option<String>,
    /// With a yes, the arguments to use instead.
    pub arguments: Option<Value>,
}

impl Answer {
    /// Says who gave it.
    pub fn by(self, who: impl Into<String>) -> Self {
        Self { by: Some(who.into()), ..self }
    }

    /// Has the call run with these arguments instead. They meet the schema, the guardrails and the rules.
    pub fn with_arguments(self, arguments: Value) -> Self {
        Self { arguments: Some(arguments), ..self }
    }
}

impl From<Approval> for Answer {
    fn from(approval: Approval) -> Self {
        Self { approval, call: None, by: None, arguments: None }
    }
}
