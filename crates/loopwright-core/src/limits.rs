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
    /// Whether models with no known price are left out of that sum. If not, using one ends the task.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skips_unpriced: bool,
    /// Seconds, leaving out the time spent paused or waiting for an approval.
    pub seconds: Option<u64>,
    /// How often one model is tried again after a transient failure, for one request.
    pub retries: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 100, tokens: None, cost_usd: None, skips_unpriced: false, seconds: None, retries: 5 }
    }
}

/// What all the tasks of a run may spend together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunLimits {
    /// The replies of the run's own model.
    pub steps: Option<u64>,
    /// Input and output tokens, of every model.
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost_usd: Option<f64>,
}

impl RunLimits {
    /// The limits of a task, held to what is left after the run's earlier `steps` and `bill`.
    pub fn narrow(&self, task: Limits, steps: u64, bill: &Bill) -> Limits {
        let whole =
            Limits { steps: self.steps.unwrap_or(u64::MAX), tokens: self.tokens, cost_usd: self.cost_usd, ..task };
        let left = whole.less(steps, bill);
        Limits {
            steps: task.steps.min(left.steps),
            tokens: task.tokens.into_iter().chain(left.tokens).min(),
            cost_usd: task.cost_usd.into_iter().chain(left.cost_usd).reduce(f64::min),
            ..task
        }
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
    /// What is left after `steps` and `bill`. An unknown cost could be any amount, so it leaves no money.
    pub fn less(&self, steps: u64, bill: &Bill) -> Self {
        let priced = || bill.lines().iter().filter_map(|line| line.cost_usd).sum();
        let cost = if self.skips_unpriced { Some(priced()) } else { bill.cost_usd() };
        let money_left = |cap: f64| cost.map_or(0.0, |cost| (cap - cost).max(0.0));
        Self {
            steps: self.steps.saturating_sub(steps),
            tokens: self.tokens.map(|cap| cap.saturating_sub(bill.tokens().total())),
            cost_usd: self.cost_usd.map(money_left),
            ..*self
        }
    }

    /// The limit of which nothing is left, if there is one.
    pub(crate) fn used_up(&self) -> Option<Limit> {
        if self.tokens == Some(0) {
            Some(Limit::Tokens)
        } else if self.cost_usd == Some(0.0) {
            Some(Limit::Cost)
        } else {
            (self.steps == 0).then_some(Limit::Steps)
        }
    }
}
