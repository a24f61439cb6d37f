//! Floor 3: the seams that features plug into, and the gate that every call passes.

pub(crate) mod check;
pub(crate) mod gate;
pub(crate) mod inbox;
pub(crate) mod permissions;
pub(crate) mod policy;
pub(crate) mod recording;
pub(crate) mod scope;
pub(crate) mod shell;
pub(crate) mod tool;
