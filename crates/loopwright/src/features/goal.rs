//! A task is done when a command says so, not when the model does.

use std::time::Duration;

use loopwright::{Check, Scope, Transcript, Verdict, async_trait};

use super::checks::{failed, say, stuck};
use super::tools::command::report;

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
        scope.progress(&format!("checking: {}", self.command), 0, 0);
        let report = match scope.shell(&self.command, self.timeout).await {
            Ok(output) => report(output, self.timeout, scope),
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
