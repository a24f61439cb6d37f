//! Runs an open chat model on the CPU, inside your process.
//!
//! The engine downloads a model from the Hugging Face hub, as safetensors or GGUF, prepares it once, and continues
//! conversations with text and with tool calls that fit their schemas. It blocks and never prints:
//! progress goes to a callback, which can also cancel.
//!
//! ```no_run
//! use loopwright_local::{Chat, Engine, Message, Options, Source};
//! use std::ops::ControlFlow::Continue;
//!
//! let mut engine = Engine::load(&Source::default(), &Options::default(), &mut |_| Continue(()))?;
//! let chat = Chat {
//!     messages: vec![Message::User("Why is the sky blue?".into())],
//!     ..Chat::default()
//! };
//! println!("{}", engine.reply(&chat, &mut |_| Continue(()))?.text);
//! # Ok::<(), loopwright_local::Error>(())
//! ```
//!
//! To read the source, start at `engine.rs`. It joins three parts: `files` finds a model's files,
//! `text` turns a conversation into tokens and tokens into a reply, and `model` does the arithmetic,
//! with the inner loops in `kernels`. `reader.rs` sees to it that `model` does as little as can be.

mod chat;
mod draft;
mod engine;
mod error;
mod files;
mod kernels;
mod model;
mod options;
mod prefixes;
mod reader;
mod text;

pub use chat::{Call, Chat, Constraint, Finish, Message, Reply, Tool, Update, Usage};
pub use engine::Engine;
pub use error::Error;
pub use options::{DEFAULT_MODEL, Hub, Options, Precision, PrefixCache, Progress, Source};
