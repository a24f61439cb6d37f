//! One call of a Python function, as that function sees it.

use std::sync::Arc;

use loopwright::Scope;
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::json::{parse, usage};

/// What both ends of a call share.
pub struct State {
    /// It is taken away when the call ends. A thread that goes on, or a traceback, would keep the whole task alive.
    pub scope: Option<Scope>,
    pub is_cancelled: bool,
}

/// Python's end of a call. To drop it without an answer stops the task.
#[pyclass(frozen)]
pub struct Request {
    state: Arc<Mutex<State>>,
    reply: Mutex<Option<oneshot::Sender<Vec<u8>>>>,
}

#[pymethods]
impl Request {
    /// Gives the reply. Only the first counts.
    fn answer(&self, reply: &[u8]) {
        let _ = self.reply.lock().take().map(|sender| sender.send(reply.to_vec()));
    }

    #[getter]
    fn is_cancelled(&self) -> bool {
        self.state.lock().is_cancelled
    }

    fn progress(&self, label: &str, done: u64, total: u64) {
        self.state.lock().scope.iter().for_each(|scope| scope.progress(label, done, total));
    }

    fn note(&self, key: &str, value: &[u8]) -> PyResult<()> {
        let value: Value = parse(value)?;
        self.with_scope(|scope| scope.note(own_key(key), value))
    }

    fn recall(&self, key: &str) -> PyResult<Option<String>> {
        self.with_scope(|scope| scope.recall(&own_key(key)).map(|value| value.to_string()))
    }
}

impl Request {
    pub fn new(state: Arc<Mutex<State>>, reply: oneshot::Sender<Vec<u8>>) -> Self {
        Self { state, reply: Mutex::new(Some(reply)) }
    }

    fn with_scope<T>(&self, work: impl FnOnce(&Scope) -> T) -> PyResult<T> {
        let done = self.state.lock().scope.as_ref().map(work);
        done.ok_or_else(|| usage("notes can be used only while a tool, a guardrail or a check runs"))
    }
}

/// The loop keeps notes of its own, such as the mode, which a key from outside must not reach.
fn own_key(key: &str) -> String {
    format!("python {key}")
}
