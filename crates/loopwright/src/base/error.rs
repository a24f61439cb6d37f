//! What keeps a task from starting or from being recorded.
//!
//! A model or a tool that fails is not an [`Error`]: the first is an [`Ending`](crate::Ending), the
//! second a result that goes back to the model.

use std::path::PathBuf;

use loopwright_core::Cause;
use serde::de::DeserializeOwned;

use crate::base::outcome::Outcome;

/// A `Result` with loopwright's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What keeps a task from starting or from being recorded. Each message is one line with the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something was set up or asked for wrongly. Nothing was started.
    #[error("{0}")]
    Usage(String),
    /// No run has this id.
    #[error("there is no run named {0:?}; check the id against the list of runs")]
    NoSuchRun(String),
    /// Another task is going on in this run.
    #[error("run {0} is being driven elsewhere; wait for that to finish, or stop it")]
    Busy(String),
    /// An answer is for a question that no longer waits, or does not say which one it is for. Nothing was recorded.
    #[error("{0}")]
    Stale(String),
    /// A guardrail or a hook refused the prompt. Nothing was recorded.
    #[error("{0}")]
    Refused(String),
    /// This process was out of touch with the journal for too long, and another may have taken the run over.
    #[error("this process has lost its hold on run {0}; join the run to follow it")]
    Lost(String),
    /// The journal or a file beside it cannot be read or written.
    #[error("{}: {problem}", path.display())]
    Store {
        /// The file, or the name of the store.
        path: PathBuf,
        /// The cause and the next step.
        problem: String,
    },
    /// A rewind stopped partway. Asking for it again finishes it.
    #[error("{0}")]
    Unfinished(String),
    /// An answer was asked for, and the task ended without one.
    #[error("the task gave no answer of the type asked for: {reason}")]
    NoAnswer {
        /// Why not.
        reason: String,
        /// How the task ended.
        outcome: Box<Outcome>,
    },
}

impl Error {
    /// Its variant, in one word that stays the same: `usage`, `no_such_run`, `busy` and so on.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Usage(_) => "usage",
            Self::NoSuchRun(_) => "no_such_run",
            Self::Busy(_) => "busy",
            Self::Stale(_) => "stale",
            Self::Refused(_) => "refused",
            Self::Lost(_) => "lost",
            Self::Store { .. } => "store",
            Self::Unfinished(_) => "unfinished",
            Self::NoAnswer { .. } => "no_answer",
        }
    }

    /// Why the task failed, if this is the error of one that did.
    pub fn cause(&self) -> Option<Cause> {
        if let Self::NoAnswer { outcome, .. } = self { outcome.cause } else { None }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }
}

impl Outcome {
    /// Reads the answer as a `T`.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T> {
        let parsed = match self.problem() {
            Some(problem) => Err(problem),
            None => serde_json::from_str(&self.text).map_err(|error| error.to_string()),
        };
        parsed.map_err(|reason| Error::NoAnswer { reason, outcome: Box::new(self) })
    }
}
