//! One function for each command.

pub mod doctor;
pub mod login;
pub mod mcp;
pub mod models;
pub mod prune;
pub mod replay;
pub mod rewind;
pub mod run;
pub mod schedule;
pub mod stored;
pub mod tools;
pub mod trust;
