//! Tools that are handed the conversation's context.

use std::marker::PhantomData;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Tool;
use crate::base::tool_error::ToolError;
use crate::seams::scope::Scope;

/// A tool for an [`Agent<C>`](crate::Agent), whose conversations each bring a context of type `C`.
pub struct ContextTool<C>(pub(crate) Tool, PhantomData<fn(C)>);

impl<C: Send + Sync + 'static> ContextTool<C> {
    /// As [`Tool::new`], for a function that also takes the conversation's context.
    pub fn new<A, T, F>(
        name: &str,
        description: &str,
        run: impl FnOnce(A, Arc<C>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        Self::scoped(name, description, move |arguments, context, _| run(arguments, context))
    }

    /// As [`new`](Self::new), for a function that also needs the call's [`Scope`].
    pub fn scoped<A, T, F>(
        name: &str,
        description: &str,
        run: impl FnOnce(A, Arc<C>, Scope) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        T: Serialize,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
    {
        let run = move |arguments, scope: Scope| {
            run(arguments, scope.context().expect("the agent's type ties its tools to its context"), scope)
        };
        Tool::scoped(name, description, run).into()
    }

    /// As [`Tool::read_only`].
    pub fn read_only(self) -> Self {
        self.with(Tool::read_only)
    }

    /// As [`Tool::irreversible`].
    pub fn irreversible(self) -> Self {
        self.with(Tool::irreversible)
    }

    /// As [`Tool::idempotent`].
    pub fn idempotent(self) -> Self {
        self.with(Tool::idempotent)
    }

    /// Applies any other method of a [`Tool`].
    pub fn with(self, change: impl FnOnce(Tool) -> Tool) -> Self {
        change(self.0).into()
    }
}

impl<C> From<Tool> for ContextTool<C> {
    fn from(tool: Tool) -> Self {
        Self(tool, PhantomData)
    }
}
