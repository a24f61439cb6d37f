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

use crate::json::usage;
use crate::request::Request;

/// Python runs one thread at a time, so more would only wait for it.
const THREADS: usize = 2;

/// A fork's child makes its own. The old one has lost its threads and cannot be dropped, so none ever is.
static CURRENT: Mutex<Option<&'static Bridge>> = Mutex::new(None);

/// A Python function that takes jobs, by its number. When the last clone is dropped, Python is told to forget it.
///
/// Rust holds no reference to a Python object. To drop one could run Python's code below a frame of Rust's, and a
/// daemon thread that is there when the interpreter shuts down aborts the process.
#[pyclass(frozen, from_py_object)]
#[derive(Clone)]
pub struct Callee(Arc<Registered>);

struct Registered(u64, Option<&'static Bridge>);

#[pymethods]
impl Callee {
    /// One that `is_permanent` is never forgotten, and serves a fork's child too.
    #[new]
    fn new(number: u64, is_permanent: bool) -> PyResult<Self> {
        Ok(Self(Arc::new(Registered(number, (!is_permanent).then(Bridge::current).transpose()?))))
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        if let Some(bridge) = self.1.filter(|bridge| !bridge.is_inherited()) {
            bridge.queue(Job { callee: self.0, message: None, request: None });
        }
    }
}

/// It is no tuple, since making one could start the collector, and so run Python's code too.
#[pyclass]
pub struct Job {
    #[pyo3(get)]
    callee: u64,
    /// `None` has the callee forgotten.
    #[pyo3(get)]
    message: Option<String>,
    request: Option<Request>,
}

#[pymethods]
impl Job {
    fn take_request(&mut self) -> Option<Request> {
        self.request.take()
    }
}

pub struct Bridge {
    pub runtime: Runtime,
    process: u32,
    jobs: Mutex<VecDeque<Job>>,
    bell: Socket,
    warn: Callee,
}

/// Starts this process's bridge. `bell` is a socket that does not block, and that Python has given up.
#[pyfunction]
#[expect(unsafe_code, reason = "Python hands a socket over as a number")]
pub fn connect(bell: u64, warn: Callee) -> PyResult<()> {
    // SAFETY: the package, which is the only caller, has detached the socket.
    #[cfg(unix)]
    let bell = unsafe { std::os::fd::FromRawFd::from_raw_fd(bell.try_into()?) };
    // SAFETY: likewise.
    #[cfg(windows)]
    let bell = unsafe { std::os::windows::io::FromRawSocket::from_raw_socket(bell) };
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(THREADS).thread_name("loopwright").enable_all().build()?;
    let bridge = Bridge { runtime, process: std::process::id(), jobs: Mutex::default(), bell, warn };
    *CURRENT.lock() = Some(Box::leak(bridge.into()));
    Ok(())
}

/// The oldest job. After `None`, the next one rings the bell.
#[pyfunction]
pub fn take_job() -> PyResult<Option<Job>> {
    Ok(Bridge::current()?.jobs.lock().pop_front())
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
        self.queue(Job { callee: callee.0.0, message: Some(message), request });
    }

    fn queue(&self, job: Job) {
        let mut jobs = self.jobs.lock();
        jobs.push_back(job);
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
    pub fn spawn<T: Serialize>(&'static self, done: Callee, work: impl Future<Output = Result<T>> + Send + 'static) {
        self.spawn_described(done, work.map(|ended| describe(&ended)));
    }

    /// The same, for work that calls [`describe`] itself.
    pub fn spawn_described(&'static self, done: Callee, work: impl Future<Output = String> + Send + 'static) {
        // Without the box, the task would have room for it twice.
        let work = work.boxed();
        self.runtime.spawn(async move {
            let message = AssertUnwindSafe(work).catch_unwind().await;
            let message = message.unwrap_or_else(|_| failure("internal", "loopwright has a bug; stderr tells where"));
            self.post(&done, message, None);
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
