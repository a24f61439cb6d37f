//! Floor 1: the operating system. Processes, shell parsing and the sandbox.

pub(crate) mod bounds;
pub(crate) mod git;
pub(crate) mod home;
pub(crate) mod hosts;
pub mod process;
pub(crate) mod sandbox;
pub(crate) mod shell;
pub(crate) mod watch;
