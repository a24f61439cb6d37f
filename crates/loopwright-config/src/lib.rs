//! Settings and options, and the one way to turn them into an agent. Every front end uses it.
//!
//! [`Settings::load`] merges the sources, [`models::connect`] and [`Resources`] get what they name, and [`agent()`]
//! puts those together. Nothing here prints or asks: warnings go to a callback.

mod agent;
pub mod built_in;
mod diagnosis;
mod error;
pub mod files;
mod home;
mod hooks;
pub mod models;
mod options;
mod places;
mod profile;
mod providers;
mod resources;
mod roles;
pub mod servers;
mod setting;
mod settings;
mod sources;
mod tables;
mod tools;
mod variables;
mod wire;

pub use agent::agent;
pub use diagnosis::DenyRules;
pub use error::{Error, Exit, Result, Warn};
pub use home::Home;
pub use options::{OnAsk, Options};
pub use profile::Profile;
pub use resources::Resources;
pub use setting::{Setting, Source};
pub use settings::{Settings, current_folder, recorded_options, user_options};
pub use sources::{AllowedRules, Flags, ProjectFile, SavedSettings, StoredKeys};
pub use wire::wire_request;
