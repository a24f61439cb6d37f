//! The Model Context Protocol, both ways: [`Servers`] gives an agent other programs' tools, and [`Server`] offers ours.

mod calls;
mod config;
mod connection;
mod dialects;
mod listener;
mod oauth;
mod oauth_client;
mod obstacle;
mod questions;
mod results;
mod server;
mod servers;
mod sse;
mod stdio;
mod tools;

pub use config::{Entry, OAuthClient, ToolFilter, Transport};
pub use server::Server;
pub use servers::{Options, PromptInfo, Servers};
