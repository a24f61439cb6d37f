//! Floor 4: running a task. The driver schedules effects, and the executor performs them.

mod asking;
pub(crate) mod budget;
pub(crate) mod config;
pub(crate) mod driver;
pub(crate) mod executor;
pub(crate) mod held;
pub(crate) mod invocation;
pub(crate) mod live;
pub(crate) mod options;
mod posted;
mod request;
pub(crate) mod tree;
pub(crate) mod update;
