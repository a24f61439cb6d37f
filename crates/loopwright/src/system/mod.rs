//! Floor 1: the operating system. Processes, shell parsing and the sandbox.

#[cfg(feature = "files")]
pub(crate) mod bounds;
#[cfg(feature = "files")]
pub(crate) mod git;
#[cfg(feature = "files")]
pub(crate) mod home;
#[cfg_attr(windows, allow(dead_code))]
pub(crate) mod hosts;
#[cfg(feature = "files")]
pub mod process;
#[cfg(feature = "files")]
pub(crate) mod sandbox;
#[cfg(feature = "files")]
pub(crate) mod shell;
#[cfg(feature = "files")]
pub(crate) mod watch;
