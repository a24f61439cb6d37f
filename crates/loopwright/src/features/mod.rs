//! Floor 6: features. They import only what a user's crate can, so each is also an example to copy from.

pub mod checks;
pub mod client;
pub(crate) mod defaults;
pub(crate) mod evidence;
mod front_matter;
pub(crate) mod goal;
pub(crate) mod handoff;
pub mod hook;
pub mod knowledge;
mod menu;
pub mod prompt;
pub(crate) mod role;
pub(crate) mod subagent;
pub(crate) mod team;
mod tool_list;
pub mod tools;
