//! The binary, run as a user runs it, in a scratch home against servers that each test starts.

mod bad_input;
mod desk;
mod durability;
mod gate;
mod hooks;
mod output;
mod real_model;
#[cfg(target_os = "linux")]
mod sandbox;
mod server;
mod settings;
mod stored;
mod terminal;
