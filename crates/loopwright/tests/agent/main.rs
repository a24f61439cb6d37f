//! The loop, through the library's public API and the scripted model.
// Some helpers serve only the tests that need Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod approvals;
mod basics;
mod calls;
mod client;
mod context;
mod crashes;
mod faults;
mod guardrails;
mod handles;
mod images;
mod inbox;
mod limits;
#[cfg(unix)]
mod mirror;
mod modes;
mod options;
mod properties;
#[cfg(unix)]
mod rewind;
mod simulation;
mod spans;
mod stores;
mod subagents;
mod support;
mod teams;
mod travel;
mod tree_simulation;
mod weak_models;
