//! The places that settings are read from.

mod admitted;
mod allowed;
pub mod dotenv;
pub mod environment;
mod flags;
mod keys;
mod others;
mod project;
mod saved;
pub mod toml_file;

pub(crate) use admitted::Admitted;
pub use allowed::AllowedRules;
pub use flags::Flags;
pub use keys::StoredKeys;
pub(crate) use others::{Restrictions, at_home, is_for_an_absent_tool};
pub use project::{ProjectFile, own_variable, share_a_provider};
pub use saved::SavedSettings;
