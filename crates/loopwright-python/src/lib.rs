//! `loopwright._native`: the library, for the Python package in `python/loopwright`.
//!
//! Values cross as JSON. No call from Python waits, and no thread of Rust's ever runs Python: whatever takes time is
//! started on the [`bridge`]'s runtime, and its result, like each call of a Python function, is left in a queue there.

mod agent;
mod bridge;
mod callbacks;
mod conversation;
mod host;
mod journal;
mod json;
mod mcp;
mod model;
mod per_process;
mod request;
mod task;
mod tool;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        agent::Agent,
        bridge::{Callee, Job, connect, take_job},
        conversation::{Conversation, read_chat_request, read_image},
        journal::Journal,
        mcp::Servers,
        model::Model,
        request::Request,
        task::{Reader, Task},
        tool::Tool,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const STANDARD_PROMPT: &str = loopwright::prompt::STANDARD;
    #[pymodule_export]
    const STRONG_PROMPT: &str = loopwright::prompt::STRONG;
    #[pymodule_export]
    const STREAM_HEADERS: &[(&str, &str)] = &loopwright::client::HEADERS;
}
