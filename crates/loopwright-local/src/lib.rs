//! Runs an open chat model on the CPU, inside your process.
//!
//! ```ignore
//! Engine::is_downloaded(&Source, &Options) -> bool
//! Engine::load(&Source, &Options, &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<Engine, Error>
//! engine.window() -> usize
//! engine.reply(&mut self, &Chat, &mut dyn FnMut(Update) -> ControlFlow<()>) -> Result<Reply, Error>
//! ```

mod chat;
mod error;
mod options;

pub use chat::{Call, Chat, Constraint, Finish, Message, Reply, Tool, Update, Usage};
pub use error::Error;
pub use options::{DEFAULT_MODEL, Hub, Options, Precision, PrefixCache, Progress, Source};
