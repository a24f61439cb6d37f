//! The agent loop as a state machine with no I/O, no clock and no async.
//!
//! A run is a list of [`Record`]s. [`State::apply`] folds them into a small [`State`], and [`next`]
//! names the [`Effect`]s that should be under way in that state. A driver performs those effects and
//! records each one's outcome as the next event. Start reading at [`next`].

mod access;
mod attempts;
mod bill;
mod calls;
mod effect;
mod event;
mod limits;
mod message;
mod next;
mod state;

pub use access::{Access, Typed};
pub use attempts::{Cause, Failure, FailureKind};
pub use bill::{Bill, Charge, Tokens};
pub use effect::{Effect, Purpose, Skip};
pub use event::{
    Asker, Compaction, Ending, Epoch, Event, Memo, ModelInfo, Parent, Question, Receipt, Record, Snapshot, Status,
    Verdict,
};
pub use limits::{Limit, Limits, RunLimits};
pub use message::{Call, CallStatus, Finish, Image, Message, Part, ToolResult, ToolSpec};
pub use next::next;
pub use state::State;

/// Milliseconds: a duration, or a moment counted from the Unix epoch.
pub type Millis = u64;

/// Keeps empty fields out of the journal.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
