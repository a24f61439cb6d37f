//! Calling Python. Each task has a host there, which knows its event loop, its context variables and its `deps`.

use std::sync::{Arc, OnceLock, Weak};

use loopwright::{CancellationToken, Scope};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::bridge::{Bridge, Callee};
use crate::request::{Request, State};

/// The number by which Python knows a function.
#[derive(Clone, Copy, Deserialize)]
pub struct Function(u64);

/// What a Python function came to.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply<T> {
    Returned(T),
    /// It raised `ModelRetry`, whose words are for the model.
    Retry(String),
    /// It raised something else, and the task goes on.
    Failed(String),
    /// It was cancelled, or has raised what the task's caller must get. The task has been told to stop.
    Aborted,
}

/// The context of every conversation. One that is only read has no host.
#[derive(Clone, Default)]
pub struct Host(Option<Arc<Hosted>>);

struct Hosted {
    bridge: &'static Bridge,
    callee: Callee,
    /// Fires on a cancel, which can come before the task has started.
    stop: CancellationToken,
    task: OnceLock<CancellationToken>,
}

impl Host {
    pub fn new(bridge: &'static Bridge, callee: Callee, stop: CancellationToken) -> Self {
        Self(Some(Arc::new(Hosted { bridge, callee, stop, task: OnceLock::new() })))
    }

    pub fn of(scope: &Scope) -> Self {
        scope.context().map(Arc::unwrap_or_clone).unwrap_or_default()
    }

    /// Makes `task` the one that a cancel stops.
    pub fn adopt(&self, task: &loopwright::Task) {
        if let Some(host) = &self.0
            && host.task.set(task.canceller()).is_ok()
            && host.stop.is_cancelled()
        {
            task.cancel();
        }
    }

    pub fn canceller(&self) -> Canceller {
        Canceller(self.0.as_ref().map(Arc::downgrade).unwrap_or_default())
    }

    /// Calls `function`. Dropping the future cancels it.
    pub async fn call<T: DeserializeOwned>(
        &self,
        function: Function,
        arguments: Value,
        scope: Option<&Scope>,
    ) -> Reply<T> {
        self.call_until(function, arguments, scope, &CancellationToken::new()).await
    }

    /// The same, but `stop` cancels the function too, and it is then waited for.
    pub async fn call_until<T: DeserializeOwned>(
        &self,
        Function(function): Function,
        arguments: Value,
        scope: Option<&Scope>,
        stop: &CancellationToken,
    ) -> Reply<T> {
        let Some(host) = &self.0 else { return Reply::Aborted };
        let mut message = json!({"function": function, "scope": scope.map(facts)});
        message["arguments"] = arguments;
        let state = Arc::new(Mutex::new(State { scope: scope.cloned(), is_cancelled: false }));
        let (sender, mut reply) = oneshot::channel();
        let request = Request::new(state.clone(), sender);
        let mut pending = Pending { host, state, is_open: true };
        host.bridge.post(&host.callee, message.to_string(), Some(request));

        let reply = match stop.run_until_cancelled(&mut reply).await {
            Some(reply) => reply,
            None => {
                pending.cancel();
                reply.await
            }
        };
        pending.is_open = false;
        let reply = reply.ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or(Reply::Aborted);
        // A task that is stopping already, as at its time limit, keeps its own reason.
        if matches!(reply, Reply::Aborted) && !stop.is_cancelled() {
            self.canceller().cancel();
        }
        reply
    }

    /// As [`call`](Self::call), for a seam that is not async. `None` unless the function has returned.
    pub fn call_and_wait<T: DeserializeOwned>(
        &self,
        function: Function,
        arguments: Value,
        scope: Option<&Scope>,
    ) -> Option<T> {
        let host = self.0.as_ref()?;
        let called = host.task.get().unwrap_or(&host.stop).run_until_cancelled(self.call(function, arguments, scope));
        tokio::task::block_in_place(|| host.bridge.runtime.block_on(called))?.returned()
    }
}

/// Cancels a task, and does not keep its host: that may refer to the task's handle, in a cycle that Python cannot see.
pub struct Canceller(Weak<Hosted>);

impl Canceller {
    pub fn cancel(&self) {
        if let Some(host) = self.0.upgrade() {
            host.stop.cancel();
            host.task.get().into_iter().for_each(CancellationToken::cancel);
        }
    }
}

impl<T> Reply<T> {
    pub fn returned(self) -> Option<T> {
        if let Self::Returned(value) = self { Some(value) } else { None }
    }
}

fn facts(scope: &Scope) -> Value {
    let key = (!scope.call_id().is_empty()).then(|| scope.idempotency_key());
    let workspace = scope.workspace().root().to_string_lossy();
    json!({"run": scope.run_id(), "call": scope.call_id(), "key": key, "workspace": workspace})
}

/// Rust's end of a call.
struct Pending<'a> {
    host: &'a Hosted,
    state: Arc<Mutex<State>>,
    is_open: bool,
}

impl Pending<'_> {
    fn cancel(&mut self) {
        if std::mem::take(&mut self.is_open) {
            self.state.lock().is_cancelled = true;
            self.host.bridge.post(&self.host.callee, String::new(), None);
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.cancel();
        self.state.lock().scope = None;
    }
}
