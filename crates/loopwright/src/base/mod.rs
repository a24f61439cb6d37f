//! Floor 0: errors, text, schemas and paths.

pub(crate) mod blocking;
pub(crate) mod clock;
pub(crate) mod context;
pub mod dotenv;
pub(crate) mod error;
pub(crate) mod extensions;
pub mod image;
pub mod net;
pub mod os;
pub(crate) mod outcome;
pub mod report;
pub(crate) mod schema;
pub mod secrets;
pub mod storage;
pub mod text;
pub(crate) mod tool_error;
pub(crate) mod workspace;
