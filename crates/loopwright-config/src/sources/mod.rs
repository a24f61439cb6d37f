//! The places that settings are read from.

mod allowed;
mod dotenv;
pub mod environment;
mod flags;
mod keys;
mod project;
mod saved;
pub mod toml_file;

pub use allowed::AllowedRules;
pub use flags::Flags;
pub use keys::StoredKeys;
pub use project::{ProjectFile, own_variable, share_a_provider};
pub use saved::SavedSettings;
