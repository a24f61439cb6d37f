//! Retries and fallbacks, decided from recorded failures alone.

use serde::{Deserialize, Serialize};

use crate::{Millis, Tokens, is_default};

const FIRST_WAIT: Millis = 500;
const LONGEST_BACKOFF: Millis = 8_000;
/// A server that asks for a longer wait than this is taken to be down.
const LONGEST_WAIT: Millis = 120_000;
/// How long a model that was given up on is left alone, if another can take over.
const REST: Millis = 300_000;
/// With a fallback at hand, a long series of retries only keeps the user waiting.
const RETRIES_BEFORE_FALLBACK: u32 = 2;

/// How many parts of one request a server may refuse, one after the other.
const MOST_REFUSALS: u32 = 4;

/// Why an attempt on a model gave no reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What can be done about it.
    pub kind: FailureKind,
    /// One line with the cause and, where there is one, the next step.
    pub message: String,
    /// What went wrong, where the server's answer tells.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// How long the server asked us to wait.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_after: Option<Millis>,
    /// The size of the window in tokens, where an overflow error states it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: Option<u64>,
    /// The overflow is of the bytes that a server takes, and says nothing of the window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_about_bytes: bool,
    /// The field that was refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub field: Option<String>,
    /// How many of the newest images can stay, where only their number was too much.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images_kept: u32,
    /// What the vendor bills for the part of a reply that came. The loop estimates an input of 0.
    #[serde(skip)]
    pub billed: Option<Box<Tokens>>,
}

/// Failures, sorted by their cure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// It may heal: a busy server, a cut or silent stream.
    #[serde(rename = "passing")]
    Transient,
    /// No connection could be made.
    Unreachable,
    /// Waiting will not help: the key, the quota, the request itself.
    #[serde(rename = "lasting")]
    Permanent,
    /// The request is too big for the window.
    Overflow,
    /// The model or its server takes no tools, so they must go in the prompt.
    NoTools,
    /// It takes no images, not so many, or not one of these, so they must leave the conversation.
    NoImages,
    /// It refuses a field that a request can do without. [`Failure::field`] names it.
    RefusedField,
    /// It refuses its own stored reasoning, which must leave the conversation.
    StaleReasoning,
}

/// Why a task failed, for a program to act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// Too many requests or tokens for now.
    RateLimit,
    /// The key is wrong, or lacks a right.
    Key,
    /// The account is out of credit.
    Quota,
    /// The service is down, overloaded or out of reach.
    Unavailable,
    /// The conversation does not fit the window.
    TooLong,
    /// The service rejects the request as it is.
    BadRequest,
    /// The model or its content filter declined.
    Refusal,
    /// A guardrail refused the answer.
    Guardrail,
}

impl Failure {
    /// Its cause, or else the one that its kind implies.
    pub fn likely_cause(&self) -> Cause {
        self.cause.unwrap_or(match self.kind {
            FailureKind::Transient | FailureKind::Unreachable => Cause::Unavailable,
            FailureKind::Overflow => Cause::TooLong,
            _ => Cause::BadRequest,
        })
    }

    /// A failure with no advice from the server.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            cause: None,
            retry_after: None,
            window: None,
            is_about_bytes: false,
            field: None,
            images_kept: 0,
            billed: None,
        }
    }
}

/// Which model to try next, and when.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempts {
    pub model: usize,
    pub not_before: Millis,
    /// Failures in a row of the current model.
    failures: u32,
    health: Vec<Health>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Health {
    model: String,
    has_replied: bool,
    rests_until: Millis,
}

impl Attempts {
    /// A new epoch changes nothing of what is known of the models that stay.
    pub fn set_models(&mut self, names: &[&String]) {
        if !names.iter().copied().eq(self.health.iter().map(|known| &known.model)) {
            let health = names.iter().map(|&name| {
                let known = self.health.iter().find(|known| known.model == *name);
                known.cloned().unwrap_or_else(|| Health { model: name.clone(), ..Health::default() })
            });
            *self = Self { health: health.collect(), ..Self::default() };
        }
    }

    /// Starts afresh with the first model that is not resting.
    pub fn restart(&mut self, now: Millis) {
        self.model = self.health.iter().position(|model| model.rests_until <= now).unwrap_or(0);
        (self.failures, self.not_before) = (0, 0);
    }

    pub fn replied(&mut self, now: Millis) {
        if let Some(health) = self.health.get_mut(self.model) {
            (health.has_replied, health.rests_until) = (true, 0);
        }
        self.restart(now);
    }

    /// Plans the next attempt. Returns false when no model is left to try.
    pub fn failed(&mut self, failure: &Failure, jitter: u8, retries: u32, now: Millis) -> bool {
        let has_fallback = self.model + 1 < self.health.len();
        let Some(health) = self.health.get_mut(self.model) else { return false };
        let retries = match failure.kind {
            FailureKind::Permanent => 0,
            // A server that has never been seen is more likely absent than restarting.
            FailureKind::Unreachable if !health.has_replied => retries.min(1),
            // The next request differs, so this is not a retry that the user's limit should forbid.
            FailureKind::NoImages if failure.images_kept > 0 => retries.saturating_add(MOST_REFUSALS),
            FailureKind::NoTools | FailureKind::NoImages => retries.max(1),
            FailureKind::RefusedField | FailureKind::StaleReasoning => retries.saturating_add(MOST_REFUSALS),
            _ if has_fallback => retries.min(RETRIES_BEFORE_FALLBACK),
            _ => retries,
        };
        let wait = failure.retry_after.unwrap_or_else(|| backoff(self.failures, jitter));
        if self.failures < retries && wait <= LONGEST_WAIT {
            (self.failures, self.not_before) = (self.failures + 1, now.saturating_add(wait));
            return true;
        }
        health.rests_until = now.saturating_add(wait.max(REST));
        if has_fallback {
            (self.model, self.failures, self.not_before) = (self.model + 1, 0, 0);
        }
        has_fallback
    }
}

/// Doubles with each failure, less up to a quarter.
fn backoff(failures: u32, jitter: u8) -> Millis {
    let wait = (FIRST_WAIT << failures.min(16)).min(LONGEST_BACKOFF);
    wait - wait * Millis::from(jitter) / 1024
}
