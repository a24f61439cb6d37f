//! Floor 0: errors, text, schemas and paths.

pub(crate) mod address;
pub(crate) mod clock;
pub(crate) mod error;
#[cfg(any(feature = "mcp", feature = "web"))]
pub(crate) mod http;
pub mod image;
pub(crate) mod outcome;
pub(crate) mod ranking;
pub(crate) mod schema;
pub(crate) mod secrets;
pub(crate) mod storage;
pub mod text;
pub(crate) mod tool_error;
pub(crate) mod workspace;
