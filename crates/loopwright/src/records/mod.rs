//! Floor 2: what is stored of a run, and what is folded from that.

pub(crate) mod calls;
#[cfg(feature = "files")]
pub(crate) mod changes;
/// Without files there is nothing to record, so these have no values.
#[cfg(not(feature = "files"))]
pub(crate) mod changes {
    pub enum Recorder {}
    pub enum CallRecorder {}
}
pub(crate) mod journal;
pub(crate) mod questions;
#[cfg(feature = "files")]
pub(crate) mod snapshot;
pub(crate) mod spill;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod transcript;
