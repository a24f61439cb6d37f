//! Floor 3: the seams that features plug into, and the gate that every call passes.

pub(crate) mod check;
pub(crate) mod gate;
pub(crate) mod inbox;
pub(crate) mod mode_switch;
pub(crate) mod permissions;
pub(crate) mod policy;
#[cfg(feature = "files")]
pub(crate) mod recording;
pub(crate) mod scope;
#[cfg(feature = "files")]
pub(crate) mod shell;
pub(crate) mod tool;
