//! Errors and exit codes.

use loopwright::Status;

/// A value, or an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Is told of problems that do not stop the work.
pub type Warn<'a> = &'a (dyn Fn(&str) + Sync);

/// The exit codes. Scripts rely on them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The task was answered.
    Done = 0,
    /// The work failed.
    Failed = 1,
    /// The usage or the settings are wrong.
    Usage = 2,
    /// A limit was reached.
    Limit = 3,
    /// A call waits for approval.
    Waiting = 4,
    /// A signal stopped the task.
    Interrupted = 130,
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Answered => Self::Done,
            Status::Failed => Self::Failed,
            Status::Limit => Self::Limit,
            Status::Waiting => Self::Waiting,
            Status::Interrupted => Self::Interrupted,
        }
    }
}

/// Why a command cannot go on: one line with the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Its kind, as an exit code.
    pub exit: Exit,
    /// The line to show.
    pub message: String,
}

impl Error {
    /// A mistake in the usage or the settings.
    pub fn usage(message: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, message: message.into() }
    }

    /// Any other failure.
    pub fn failed(message: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, message: message.into() }
    }

    /// Says where the cause lies.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<loopwright::Error> for Error {
    fn from(error: loopwright::Error) -> Self {
        use loopwright::Error::{Busy, NoSuchRun, Refused, Stale, Usage};
        match error {
            NoSuchRun(id) => Self::usage(format!("there is no run named {id:?}; `loopwright list` shows them")),
            Usage(_) | Busy(_) | Stale(_) | Refused(_) => Self::usage(error.to_string()),
            _ => Self::failed(error.to_string()),
        }
    }
}

impl From<clap::Error> for Error {
    fn from(error: clap::Error) -> Self {
        Self::usage(error.to_string().lines().next().unwrap_or_default().replace("error: ", ""))
    }
}
