//! What keeps a task from starting or from being recorded.
//!
//! A model or a tool that fails is not an [`Error`]: the first is an [`Ending`](crate::Ending), the
//! second a result that goes back to the model.

use std::path::PathBuf;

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
    /// The journal or a file beside it cannot be read or written.
    #[error("{}: {problem}", path.display())]
    Store {
        /// The file.
        path: PathBuf,
        /// The cause and the next step.
        problem: String,
    },
    /// A rewind stopped partway. Asking for it again finishes it.
    #[error("{0}")]
    Unfinished(String),
    /// A typed answer was asked for, and the task ended without one.
    #[error("the task gave no answer of the type asked for: {reason}")]
    NoAnswer {
        /// Why not.
        reason: String,
        /// How the task ended.
        outcome: Box<Outcome>,
    },
}

impl Error {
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
