//! The Model Context Protocol, both ways: [`Servers`] gives an agent other programs' tools, and [`Server`] offers ours.

mod calls;
mod config;
mod connection;
mod oauth;
mod results;
mod server;
mod servers;
mod stdio;
mod tools;

pub use config::{Entry, OAuthClient, Transport};
pub use server::Server;
pub use servers::{Options, PromptInfo, Servers};
