//! What a task came to.

use loopwright_core::{Bill, Call, Cause, Ending, Limit, Limits, Millis, Status};
use serde::{Deserialize, Serialize};

/// What a task came to. Look at [`status`](Self::status) before taking `text` for an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Outcome {
    /// The run's id.
    pub run: String,
    /// How the task ended.
    pub ending: Ending,
    /// Why it failed, if a model, its service or a guardrail was the cause.
    pub cause: Option<Cause>,
    /// The answer or, short of one, an account of what was done.
    pub text: String,
    /// The task's steps.
    pub steps: u64,
    /// What it spent, by model.
    pub bill: Bill,
    /// How long it worked.
    pub millis: Millis,
    /// What it was allowed to spend.
    pub limits: Limits,
    /// The calls that the gate or the user refused.
    pub denied: Vec<Call>,
}

impl Outcome {
    /// How the task ended, in one word.
    pub fn status(&self) -> Status {
        self.ending.status()
    }

    /// Why there is no answer, as one line; `None` if there is one.
    pub fn problem(&self) -> Option<String> {
        let Limits { steps, tokens, cost_usd, seconds, .. } = self.limits;
        let limit = match &self.ending {
            Ending::Answered => return None,
            Ending::Failed { reason } | Ending::Refused { reason } | Ending::Stuck { reason } => {
                return Some(reason.clone());
            }
            Ending::Waiting { question, .. } if question.is_open => {
                return Some(format!("waiting for an answer: {question}"));
            }
            Ending::Waiting { question, .. } => return Some(format!("waiting for approval to {question}")),
            Ending::Limit { limit } => limit,
            _ => return Some("interrupted".to_owned()),
        };
        Some(match limit {
            Limit::Steps => format!("reached the limit of {steps} steps"),
            Limit::Tokens => format!("reached the limit of {} tokens", tokens.unwrap_or_default()),
            Limit::Seconds => {
                format!("reached the time limit of {} seconds", seconds.unwrap_or_default())
            }
            Limit::Cost if self.bill.cost_usd().is_none() && !self.limits.skips_unpriced => {
                "cannot keep to the cost limit, because a model's price is unknown".to_owned()
            }
            Limit::Cost => format!("reached the cost limit of ${}", cost_usd.unwrap_or_default()),
        })
    }
}
