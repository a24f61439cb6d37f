//! How a command ends.

use loopwright::{Error, Status};

pub type Result<T> = std::result::Result<T, Stop>;

/// The exit codes. Scripts rely on them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Limit = 3,
    Waiting = 4,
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
#[derive(Debug)]
pub struct Stop {
    pub exit: Exit,
    pub message: String,
}

impl Stop {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, message: message.into() }
    }

    /// Says where the cause lies.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::NoSuchRun(id) => Self::usage(format!("there is no run named {id:?}; `loopwright list` shows them")),
            Error::Usage(_) | Error::Busy(_) => Self::usage(error.to_string()),
            _ => Self::failed(error.to_string()),
        }
    }
}
