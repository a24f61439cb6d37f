//! Tokens and money.

use serde::{Deserialize, Serialize};

use crate::is_default;

/// Token counts, with the same meaning for every vendor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    /// The whole prompt, cached or not.
    pub input: u64,
    /// The whole reply, reasoning included.
    pub output: u64,
    /// The part of `input` that was read from a cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    /// The part of `input` that was written to a cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// The server gave no counts, so these are estimates.
    #[serde(skip_serializing_if = "is_default")]
    pub estimated: bool,
}

impl Tokens {
    /// Input plus output.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// The sum. It saturates, because the counts come from a server.
    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            estimated: self.estimated || other.estimated,
        }
    }
}

/// What was spent on one model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// The model, as `provider:name`.
    pub model: String,
    /// The sub-agent that spent it, if not the run's own agent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// The tokens.
    pub tokens: Tokens,
    /// The cost in US dollars. `None` is an unknown price, never a free one.
    pub cost_usd: Option<f64>,
}

/// Charges, added up by model and agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Bill(Vec<Charge>);

impl Bill {
    /// Adds a charge to its line.
    pub fn add(&mut self, charge: &Charge) {
        match self.0.iter_mut().find(|line| line.model == charge.model && line.agent == charge.agent) {
            Some(line) => {
                line.tokens = line.tokens.plus(charge.tokens);
                line.cost_usd = line.cost_usd.zip(charge.cost_usd).map(|(sum, cost)| sum + cost);
            }
            None => self.0.push(charge.clone()),
        }
    }

    /// One line for each model of each agent, in the order of first use.
    pub fn lines(&self) -> &[Charge] {
        &self.0
    }

    /// The tokens of all models.
    pub fn tokens(&self) -> Tokens {
        self.0.iter().fold(Tokens::default(), |sum, line| sum.plus(line.tokens))
    }

    /// The cost of all models, or `None` if any price is unknown.
    pub fn cost_usd(&self) -> Option<f64> {
        self.0.iter().try_fold(0.0, |sum, line| Some(sum + line.cost_usd?))
    }
}
