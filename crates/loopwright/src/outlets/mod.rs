//! Floor 7: other ways in and out. MCP, replay, telemetry, and effects for a driver elsewhere.

pub mod atif;
#[cfg(feature = "mcp")]
pub mod mcp;
mod rejudge;
pub mod replay;
pub mod replica;
mod shorthands;
#[cfg(feature = "otel")]
pub mod telemetry;
pub mod testing;
