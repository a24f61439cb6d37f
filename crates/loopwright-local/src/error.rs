//! What can go wrong. Every message is one line that ends with the next step.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// Why a model could not be loaded, or could not reply.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The callback asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// The prompt leaves no room for a reply. Nothing was read.
    #[error(
        "the prompt has {prompt} tokens and the model's window holds {window}; shorten the prompt or raise the window"
    )]
    Overflow {
        /// Tokens in the prompt.
        prompt: usize,
        /// Tokens that the prompt and the reply may have together.
        window: usize,
    },
    /// There is no such repository, folder or file, or no access to it.
    #[error("{0}")]
    NotFound(String),
    /// The model is of a kind that this crate cannot run.
    #[error("{0}; use a SmolLM3, Qwen3 or Llama chat model, such as HuggingFaceTB/SmolLM3-3B")]
    Unsupported(String),
    /// The hub could not be reached, or the download broke. Trying again may help.
    #[error("{0}")]
    Network(String),
    /// One of the model's own files makes no sense.
    #[error("{} is damaged ({reason}); delete it and download it again", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The request cannot be served, as with a schema that nothing can satisfy.
    #[error("{0}")]
    Request(String),
    /// A file could not be read or written.
    #[error("cannot use {}: {reason}; check its permissions and the free disk space", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        reason: io::Error,
    },
    /// The arithmetic failed.
    #[error("the model failed to run ({0}); try another model")]
    Compute(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// For `map_err`: names the path that an I/O error is about.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |reason| Self::Io { path: path.to_owned(), reason }
    }

    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        // In the hub's cache the path is a link, and deleting only the link would repair nothing.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Self::Damaged { path, reason: one_line(reason) }
    }

    pub(crate) fn quantisation(file: impl Display, kind: &str) -> Self {
        Self::Request(format!(
            "{file} is quantised as {kind}, which is not supported; take a file of the kind Q4_K_M, Q8_0 or the like"
        ))
    }

    pub(crate) fn compute(reason: impl ToString) -> Self {
        Self::Compute(one_line(reason))
    }
}

/// Other libraries' messages may go on with excerpts and backtraces.
pub(crate) fn one_line(message: impl ToString) -> String {
    message.to_string().lines().next().unwrap_or_default().to_owned()
}

/// Turns a callback's wish to stop into an error that `?` can carry.
pub(crate) fn proceed(flow: std::ops::ControlFlow<()>) -> Result<()> {
    flow.continue_value().ok_or(Error::Cancelled)
}
