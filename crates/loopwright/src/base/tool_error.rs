//! A tool's failure.

use std::error::Error;
use std::fmt;

use crate::base::secrets::without_credentials;
use crate::base::text::with_causes;

/// A failure that goes back to the model as the call's result. Say what it should do next.
///
/// Any error converts into one, `anyhow`'s too, so `?` works in a tool. Such an error was not written for a model, so
/// it loses its connection strings and passwords. See also
/// [`hide_tool_errors`](crate::AgentBuilder::hide_tool_errors).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError {
    pub(crate) message: String,
    pub(crate) is_for_the_model: bool,
}

impl ToolError {
    /// A failure with this message, which the model gets as it is.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_for_the_model: true }
    }

    pub(crate) fn unexpected(message: &str) -> Self {
        Self { message: without_credentials(message), is_for_the_model: false }
    }
}

impl<'a, E: Into<Box<dyn Error + 'a>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::unexpected(&with_causes(&*error.into()))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
