//! Keeps slow work off the async threads, and lets a stopped task go on without it.

use std::time::Duration;

use loopwright::{Schema, Scope, Tool, ToolError};

/// Room for parsers that recurse. Only the pages that get used cost memory.
const DEEP_STACK: usize = 64 << 20;

/// A tool whose function blocks. It should call [`check_stop`] as it goes.
pub(super) fn tool<A>(name: &str, description: &str, run: fn(A, &Scope) -> Result<String, ToolError>) -> Tool
where
    A: serde::de::DeserializeOwned + schemars::JsonSchema + Send + 'static,
{
    tool_with_schema(name, description, Schema::of_arguments::<A>(), run)
}

/// As [`tool`], with a schema that is given and not derived.
pub(super) fn tool_with_schema<A: serde::de::DeserializeOwned + Send + 'static>(
    name: &str,
    description: &str,
    schema: Schema,
    run: fn(A, &Scope) -> Result<String, ToolError>,
) -> Tool {
    Tool::with_schema(name, description, schema, move |arguments, scope| async move {
        tokio::task::spawn_blocking(move || run(arguments, &scope)).await?
    })
}

/// Fails once the task has been stopped.
pub(super) fn check_stop(scope: &Scope) -> Result<(), ToolError> {
    if scope.stop().is_cancelled() { Err(stopped()) } else { Ok(()) }
}

/// Awaits `work` unless the task is stopped first, or `limit` passes, which fails with `too_slow`.
pub(super) async fn within<T>(
    scope: &Scope,
    limit: Duration,
    too_slow: &str,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, ToolError> {
    let outcome = scope.stop().run_until_cancelled(tokio::time::timeout(limit, work)).await;
    outcome.ok_or_else(stopped)?.map_err(|_| ToolError::new(too_slow))?
}

/// Runs `work` on a thread with a deep stack. Unlike one of the runtime's, it cannot hold up an exit.
pub(super) async fn on_deep_stack<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().stack_size(DEEP_STACK).spawn(move || drop(sender.send(work())))?;
    receiver.await.map_err(|_| ToolError::new("The tool crashed on this input. Try another way."))?
}

fn stopped() -> ToolError {
    ToolError::new("Stopped before it finished. Nothing was changed.")
}
