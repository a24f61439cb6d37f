//! The runtime of this process, and the queue of jobs that it leaves for Python.
//!
//! Python's threads wait on a socket, never in Rust. So the GIL is always released, and signals, gevent and the
//! interpreter's shutdown need nothing special.

use std::collections::VecDeque;
use std::io::Write;
#[cfg(windows)]
use std::net::TcpStream as Socket;
#[cfg(unix)]
use std::os::unix::net::UnixStream as Socket;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use loopwright::Result;
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::host::Request;
use crate::json::usage;

/// Python runs one thread at a time, so more would only wait for it.
const THREADS: usize = 2;

/// A fork's child makes its own. The old one has lost its threads and cannot be dropped, so none ever is.
static CURRENT: Mutex<Option<&'static Bridge>> = Mutex::new(None);

/// A Python function that takes jobs.
pub type Callee = Arc<Py<PyAny>>;

/// A function, and its two arguments.
type Job<F> = (F, String, Option<Request>);

pub struct Bridge {
    pub runtime: Runtime,
    process: u32,
    jobs: Mutex<VecDeque<Job<Callee>>>,
    bell: Socket,
    warn: Callee,
}

/// Starts this process's bridge. `bell` is a socket that does not block, and that Python has given up.
#[pyfunction]
#[expect(unsafe_code, reason = "Python hands a socket over as a number")]
pub fn connect(bell: u64, warn: Py<PyAny>) -> PyResult<()> {
    // SAFETY: the package, which is the only caller, has detached the socket.
    #[cfg(unix)]
    let bell = unsafe { std::os::fd::FromRawFd::from_raw_fd(bell.try_into()?) };
    // SAFETY: likewise.
    #[cfg(windows)]
    let bell = unsafe { std::os::windows::io::FromRawSocket::from_raw_socket(bell) };
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(THREADS).thread_name("loopwright").enable_all().build()?;
    let bridge = Bridge { runtime, process: std::process::id(), jobs: Mutex::default(), bell, warn: warn.into() };
    *CURRENT.lock() = Some(Box::leak(bridge.into()));
    Ok(())
}

/// The oldest job. After `None`, the next one rings the bell.
#[pyfunction]
pub fn take_job(python: Python<'_>) -> PyResult<Option<Job<Py<PyAny>>>> {
    let job = Bridge::current()?.jobs.lock().pop_front();
    Ok(job.map(|(callee, message, request)| (callee.clone_ref(python), message, request)))
}

impl Bridge {
    pub fn current() -> PyResult<&'static Self> {
        CURRENT.lock().ok_or_else(|| usage("loopwright._native is private; use the package loopwright"))
    }

    /// Whether a fork has copied it from another process.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn post(&self, callee: &Callee, message: String, request: Option<Request>) {
        let mut jobs = self.jobs.lock();
        jobs.push_back((callee.clone(), message, request));
        let is_first = jobs.len() == 1;
        drop(jobs);
        if is_first {
            // A socket that is full has rung already.
            let _ = (&self.bell).write(&[0]);
        }
    }

    pub fn warn(&self, text: &str) {
        self.post(&self.warn, text.to_owned(), None);
    }

    /// Starts `work`, and has `done` called with what it comes to.
    pub fn spawn<T: Serialize>(&'static self, done: Py<PyAny>, work: impl Future<Output = Result<T>> + Send + 'static) {
        self.spawn_described(done, work.map(|ended| describe(&ended)));
    }

    /// The same, for work that calls [`describe`] itself.
    pub fn spawn_described(&'static self, done: Py<PyAny>, work: impl Future<Output = String> + Send + 'static) {
        self.runtime.spawn(async move {
            let message = AssertUnwindSafe(work).catch_unwind().await;
            let message = message.unwrap_or_else(|_| failure("internal", "loopwright has a bug; stderr tells where"));
            self.post(&done.into(), message, None);
        });
    }
}

/// A result as Python reads it.
pub fn describe<T: Serialize>(ended: &Result<T>) -> String {
    match ended.as_ref().map(serde_json::to_string) {
        Ok(Ok(value)) => format!(r#"{{"ok":{value}}}"#),
        Ok(Err(error)) => failure("internal", &error.to_string()),
        Err(error) => failure(error.kind(), &error.to_string()),
    }
}

fn failure(kind: &str, message: &str) -> String {
    json!({"error": kind, "message": message}).to_string()
}

/// Does work that waits for a disk or a program.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
