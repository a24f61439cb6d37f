//! The binary, run as a user runs it, in a scratch home against servers that each test starts.
// Some helpers serve only the tests that need Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[cfg(unix)]
mod acp;
mod approvals;
#[cfg(unix)]
mod asking;
mod atif;
mod bad_input;
#[cfg(unix)]
mod big_jobs;
#[cfg(unix)]
mod bill;
#[cfg(unix)]
mod chat;
#[cfg(target_os = "linux")]
mod conformance;
#[cfg(unix)]
mod dashboard;
mod desk;
#[cfg(unix)]
mod durability;
#[cfg(unix)]
mod eval;
mod everywhere;
#[cfg(target_os = "linux")]
mod format_1;
#[cfg(unix)]
mod gate;
#[cfg(unix)]
mod guided;
#[cfg(unix)]
mod hooks;
#[cfg(target_os = "linux")]
mod jobs;
#[cfg(unix)]
mod knowledge;
#[cfg(unix)]
mod mcp_client;
#[cfg(unix)]
mod mcp_dialects;
#[cfg(unix)]
mod mcp_server;
mod named_providers;
#[cfg(unix)]
mod other_agents;
#[cfg(unix)]
mod output;
#[cfg(unix)]
mod peers;
#[cfg(unix)]
mod postgres;
mod profiles;
#[cfg(unix)]
mod providers;
#[cfg(unix)]
mod pty;
#[cfg(unix)]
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
#[cfg(unix)]
mod service;
#[cfg(unix)]
mod settings;
#[cfg(unix)]
mod skills_and_roles;
#[cfg(unix)]
mod stored;
#[cfg(unix)]
mod terminal;
#[cfg(target_os = "linux")]
mod verifying;
