//! The loop, through the library's public API and the scripted model.

mod basics;
mod calls;
mod context;
mod crashes;
mod faults;
mod images;
mod inbox;
mod limits;
mod mirror;
mod properties;
mod rewind;
mod simulation;
mod subagents;
mod support;
mod teams;
mod travel;
mod tree_simulation;
mod weak_models;
