//! The built-in tools, driven as a model would drive them.

mod bench;
mod changing;
mod everywhere;
mod finding;
#[cfg(unix)]
mod git;
mod reading;
#[cfg(unix)]
mod shell;
mod small;
#[cfg(feature = "web")]
mod web;
