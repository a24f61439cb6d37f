//! The loopwright loop on [Temporal](https://temporal.io): a second driver of the same core.
//!
//! A run is a workflow that calls [`next`](loopwright::core::next), and its effects are activities. Temporal's history
//! holds only an outline of each event. Their content and the workspace are in a [`Store`] that all workers share.
//! Start reading at `workflow.rs`.

mod activities;
mod answers;
mod cache;
mod log;
mod outline;
mod payloads;
mod runs;
mod store;
mod worker;
mod workflow;

pub use anyhow::{Error, Result};
pub use runs::{Progress, Runs, Submission};
pub use store::Store;
pub use worker::Worker;
