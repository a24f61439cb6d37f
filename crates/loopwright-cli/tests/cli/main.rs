//! The binary, run as a user runs it, in a scratch home against servers that each test starts.

mod acp;
mod approvals;
mod asking;
mod atif;
mod bad_input;
mod big_jobs;
mod bill;
mod chat;
#[cfg(target_os = "linux")]
mod conformance;
mod dashboard;
mod desk;
mod durability;
mod eval;
#[cfg(target_os = "linux")]
mod format_1;
mod gate;
mod guided;
mod hooks;
#[cfg(target_os = "linux")]
mod jobs;
mod knowledge;
mod mcp_client;
mod mcp_dialects;
mod mcp_server;
mod named_providers;
mod other_agents;
mod output;
mod peers;
mod postgres;
mod profiles;
mod providers;
mod pty;
mod real_model;
#[cfg(target_os = "linux")]
mod rewind;
#[cfg(target_os = "linux")]
mod rewind_property;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod sandbox_git;
#[cfg(target_os = "linux")]
mod sandbox_room;
#[cfg(target_os = "linux")]
mod sandbox_secrets;
mod schedule;
mod server;
mod service;
mod settings;
mod skills_and_roles;
mod stored;
mod terminal;
#[cfg(target_os = "linux")]
mod verifying;
