//! What the core asks its driver to do.

use serde::{Deserialize, Serialize};

use crate::{Ending, Millis};

/// Work for the driver. Each effect ends in exactly one event. Calls are named by their id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Run the checks between two steps.
    Check,
    /// Make one attempt on one model.
    Ask {
        /// Its place among the epoch's models.
        model: usize,
        /// What it is asked for.
        purpose: Purpose,
        /// The earliest moment for the attempt.
        not_before: Millis,
    },
    /// Have the gate look at a call.
    Judge(String),
    /// Put the gate's question about a call to the user.
    Approve(String),
    /// Write down that a call is about to run.
    Start(String),
    /// Run a call.
    Run(String),
    /// Give a call its result without running it.
    Skip(String, Skip),
    /// Halt the task at this moment, when its time is up.
    HaltAt(Millis),
    /// End the task.
    End(Ending),
}

/// What a model is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The next step of the task.
    Step,
    /// A summary to stand in for the older part of the conversation.
    Summary,
}

/// Why a call is not run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// The task was stopped, or a new one given, before the call's turn.
    NeverStarted,
    /// It started before a crash, so running it now could do its work twice.
    MayHaveRun,
}
