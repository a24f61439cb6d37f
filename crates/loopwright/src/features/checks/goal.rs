//! A task is done when a command says so, not when the model does.

use std::time::Duration;

use async_trait::async_trait;
use loopwright::{Access, Verdict};

use super::{Check, failed, say, stuck};
use crate::features::tools::command::Started;
use loopwright::{Mode, Scope, Transcript};

const ABOUT: &str = "the goal's check failed";
/// Answers in a row with no call between them.
const MOST_EMPTY_TRIES: usize = 3;

/// A [`Check`] that accepts an answer only once a shell command exits with 0. A failure goes back to the model.
///
/// The command runs in the sandbox, with the run's grants.
pub struct Until {
    command: String,
    timeout: Duration,
}

impl Until {
    /// With a timeout of ten minutes.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), timeout: Duration::from_secs(600) }
    }

    /// Sets how long the command may take. Longer counts as a failure.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

#[async_trait]
impl Check for Until {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        if transcript.answer().is_none() {
            return Verdict::GoOn;
        }
        let mode = scope.seat().setup().policy.mode;
        let access = Access { unlisted: mode != Mode::Plan, ..Access::runs(&self.command) };
        let access = scope.gate().in_the_sandbox(access);
        if !access.sandboxed && mode != Mode::Full {
            return failed(
                "the goal's check would run the model's code with no sandbox; in a container, use mode full",
            );
        }
        scope.progress(&format!("checking: {}", self.command), 0, 0);
        let report = match Started::new(&self.command, &access, scope) {
            Ok(started) => started.finish(self.timeout, scope.stop(), scope).await,
            Err(error) => return failed(format!("the goal's check could not start: {error}")),
        };
        match report {
            Ok(_) => Verdict::GoOn,
            Err(_) if transcript.times_said_in_a_row(ABOUT) >= MOST_EMPTY_TRIES => {
                stuck(format!("the check `{}` still fails, and the model has stopped working on it", self.command))
            }
            Err(report) => say(
                ABOUT,
                format!("The task is not done: the check `{}` fails. Fix the cause.\n{report}", self.command),
            ),
        }
    }
}
