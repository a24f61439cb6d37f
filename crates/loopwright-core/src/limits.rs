//! What one task may spend.

use serde::{Deserialize, Serialize};

use crate::Bill;

/// The limits of one task, from its message to its answer. Resuming does not reset them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// Model replies.
    pub steps: u64,
    /// Input and output tokens, of every model.
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost_usd: Option<f64>,
    /// Seconds, leaving out the time spent paused or waiting for an approval.
    pub seconds: Option<u64>,
    /// How often one model is tried again after a transient failure, for one request.
    pub retries: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 100, tokens: None, cost_usd: None, seconds: None, retries: 5 }
    }
}

/// Which limit ended a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// [`Limits::steps`].
    Steps,
    /// [`Limits::tokens`].
    Tokens,
    /// [`Limits::cost_usd`].
    Cost,
    /// [`Limits::seconds`].
    Seconds,
}

impl Limits {
    /// The one budget check, which every model call passes.
    pub fn reached(&self, steps: u64, bill: &Bill) -> Option<Limit> {
        let left = self.less(bill);
        if left.tokens == Some(0) {
            Some(Limit::Tokens)
        } else if left.cost_usd == Some(0.0) {
            Some(Limit::Cost)
        } else {
            (steps >= self.steps).then_some(Limit::Steps)
        }
    }

    /// The tokens and money left after `bill`. An unknown cost could be any amount, so it leaves none.
    pub fn less(&self, bill: &Bill) -> Self {
        let money_left = |cap: f64| bill.cost_usd().map_or(0.0, |cost| (cap - cost).max(0.0));
        Self {
            tokens: self.tokens.map(|cap| cap.saturating_sub(bill.tokens().total())),
            cost_usd: self.cost_usd.map(money_left),
            ..*self
        }
    }
}
