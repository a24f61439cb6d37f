//! The loop, through the library's public API and the scripted model.

mod basics;
mod calls;
mod context;
mod crashes;
mod faults;
mod limits;
mod properties;
mod rewind;
mod simulation;
mod support;
mod travel;
mod weak_models;
