//! Floor 6: features. They import only what a user's crate can, so each is also an example to copy from.

pub mod checks;
pub mod client;
pub(crate) mod defaults;
#[cfg(feature = "files")]
pub(crate) mod evidence;
#[cfg(feature = "files")]
mod front_matter;
#[cfg(feature = "shell")]
pub(crate) mod goal;
#[cfg(feature = "syntax")]
mod grammars;
#[cfg(feature = "shell")]
pub(crate) mod guided;
pub(crate) mod handoff;
pub mod hook;
#[cfg(feature = "files")]
pub mod knowledge;
#[cfg(feature = "files")]
mod menu;
pub mod prompt;
#[cfg(feature = "files")]
pub(crate) mod role;
pub(crate) mod subagent;
#[cfg(feature = "shell")]
pub(crate) mod team;
#[cfg(feature = "files")]
mod tool_list;
pub mod tools;
