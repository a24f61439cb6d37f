//! A tool's failure.

use std::fmt;

/// A failure that goes back to the model as the call's result. Say what it should do next.
///
/// Any error converts into one, so `?` works in a tool.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError(pub(crate) String);

impl ToolError {
    /// A failure with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(crate::base::text::with_causes(&error))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
