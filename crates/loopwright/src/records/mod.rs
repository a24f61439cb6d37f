//! Floor 2: what is stored of a run, and what is folded from that.

pub(crate) mod calls;
pub(crate) mod changes;
pub(crate) mod journal;
pub(crate) mod questions;
pub(crate) mod snapshot;
pub(crate) mod spill;
mod sqlite;
pub(crate) mod transcript;
