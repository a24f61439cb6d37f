//! What a program can set for one task, over what its agent has.

use std::sync::Arc;
use std::time::Duration;

use loopwright_core::{Limits, RunLimits};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config::Config;
use crate::base::error::{Error, Result};
use crate::model::{Connection, Effort, Model, RequestOptions, ToolChoice};
use crate::records::transcript::Transcript;

/// The key of the note that keeps a task's options.
pub(crate) const OPTIONS: &str = "task options";

/// Settings for the tasks of one handle: see [`Conversation::with`](crate::Conversation::with).
///
/// They are stored with a task, and hold when any process goes on with it. The model and the headers are not stored,
/// so give those again.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct Options {
    #[serde(flatten)]
    request: RequestOptions,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<Limits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_limits: Option<RunLimits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip)]
    model: Option<Arc<dyn Model>>,
    #[serde(skip)]
    pub(crate) patience: Option<Duration>,
}

impl std::fmt::Debug for Options {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Options({})", serde_json::json!(self))
    }
}

impl Options {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this model in place of the agent's first. The fallbacks stay.
    pub fn model(self, model: impl Model) -> Self {
        Self { model: Some(Arc::new(model)), ..self }
    }

    /// Sets the sampling temperature.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.request.temperature = Some(temperature);
        self
    }

    /// Has the task begin with a call, or make none.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.request.tool_choice = Some(choice);
        self
    }

    /// Adds an HTTP header to the first model's requests. No fallback gets it.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.request.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a field to the body of the first model's requests.
    pub fn extra_body(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.request.extra_body.insert(name.into(), value.into());
        self
    }

    /// Adds to the system prompt.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self { instructions: Some(text.into()), ..self }
    }

    /// Sets what the task may spend.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: Some(limits), ..self }
    }

    /// Sets what this task and the run's earlier ones may spend together.
    pub fn run_limits(self, limits: RunLimits) -> Self {
        Self { run_limits: Some(limits), ..self }
    }

    /// Sets how much the model reasons.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort: Some(effort), ..self }
    }

    /// Sets the cap on one reply, in tokens.
    pub fn max_output_tokens(self, tokens: u64) -> Self {
        Self { max_output_tokens: Some(tokens), ..self }
    }

    /// While another task has the run, waits this long for it to end before failing with [`Error::Busy`].
    pub fn wait_for_turn(self, at_most: Duration) -> Self {
        Self { patience: Some(at_most), ..self }
    }

    /// Whether JSON holds all of them: they have no model and no header.
    pub fn can_be_stored(&self) -> bool {
        self.model.is_none() && self.request.headers.is_empty()
    }

    /// These, and for the rest those that the run's latest task was given.
    pub(crate) fn or_stored(mut self, transcript: &Transcript) -> Self {
        let Some(stored) = transcript.memo().get(OPTIONS).and_then(|json| Self::deserialize(json).ok()) else {
            return self;
        };
        let request = &mut self.request;
        request.temperature = request.temperature.or(stored.request.temperature);
        request.tool_choice = request.tool_choice.take().or(stored.request.tool_choice);
        request.extra_body = stored.request.extra_body.into_iter().chain(request.extra_body.clone()).collect();
        Self {
            instructions: self.instructions.or(stored.instructions),
            limits: self.limits.or(stored.limits),
            run_limits: self.run_limits.or(stored.run_limits),
            effort: self.effort.or(stored.effort),
            max_output_tokens: self.max_output_tokens.or(stored.max_output_tokens),
            ..self
        }
    }

    /// The note that stores them with a new task, unless neither it nor the one before has any.
    pub(crate) fn note(&self, transcript: &Transcript) -> Option<(String, Value)> {
        let (json, none) = (serde_json::json!(self), serde_json::json!({}));
        (json != none || transcript.memo().get(OPTIONS).is_some_and(|earlier| *earlier != none))
            .then(|| (OPTIONS.to_owned(), json))
    }

    pub(crate) fn apply(&self, config: &mut Config) -> Result<()> {
        if self.request.temperature.is_some_and(|temperature| !temperature.is_finite() || temperature < 0.0) {
            return Err(Error::usage("the temperature must be a number, 0 or more"));
        }
        if let Some(model) = &self.model {
            (config.models[0], config.context_window, config.max_output_tokens) = (model.clone(), None, None);
            config.gate.secrets = config.gate.secrets.and(model.secrets());
        }
        // A sub-agent keeps what it has inherited.
        if self.request != RequestOptions::default() {
            config.request = self.request.clone();
        }
        for (_, key) in self.request.headers.iter().filter(|(name, _)| Connection::is_secret_header(name)) {
            config.gate.secrets = config.gate.secrets.and([key.strip_prefix("Bearer ").unwrap_or(key)]);
        }
        if let Some(text) = self.instructions.clone() {
            config.instructions.push(Arc::new(move |_| Some(text.clone())));
        }
        config.limits = self.limits.unwrap_or(config.limits);
        config.run_limits = self.run_limits.unwrap_or(config.run_limits);
        config.effort = self.effort.or(config.effort);
        config.max_output_tokens = self.max_output_tokens.or(config.max_output_tokens);
        config.check_numbers()
    }
}

impl Config {
    pub fn check_numbers(&self) -> Result<()> {
        if self.context_window == Some(0) || self.max_output_tokens == Some(0) {
            return Err(Error::usage("the context window and the cap on a reply must be at least 1 token"));
        }
        if [self.limits.cost_usd, self.run_limits.cost_usd]
            .into_iter()
            .flatten()
            .any(|cap| !cap.is_finite() || cap < 0.0)
        {
            return Err(Error::usage("the limit on cost must be a number of dollars, 0 or more"));
        }
        Ok(())
    }
}
