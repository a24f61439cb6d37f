//! Checks between steps. Each looks at the transcript, and may add a message, make room or stop the task.

use async_trait::async_trait;
use loopwright_core::Verdict;

use super::scope::Scope;
use crate::records::transcript::Transcript;

/// A check between steps: before each request to the model, and before an answer is accepted.
///
/// After any verdict but [`Verdict::GoOn`] the checks run again, so one that says something must not
/// say it for ever: see [`Transcript::times_said`].
#[async_trait]
pub trait Check: Send + Sync + 'static {
    /// The verdict on the run so far. What it notes in `scope` is committed with the verdict.
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict;

    /// Whether sub-agents get it too. They always get those of [`Stage::Reply`] and [`Stage::Request`].
    fn is_inherited(&self) -> bool {
        false
    }

    /// Whether an answer is kept from the stream until this has accepted it. A check of its form alone need not.
    fn holds_stream(&self) -> bool {
        true
    }
}

#[async_trait]
impl<F: Fn(&Transcript) -> Verdict + Send + Sync + 'static> Check for F {
    async fn check(&self, transcript: &Transcript, _: &Scope) -> Verdict {
        self(transcript)
    }
}

/// When a check is asked. The first verdict that is not to go on ends the round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// First: is the latest reply of any use?
    Reply,
    /// After the inbox: is there more to say or to do?
    Task,
    /// Last, when nothing more will be added: does the request fit the window?
    Request,
}
