//! The built-in tools, driven as a model would drive them.

mod bench;
mod changing;
mod everywhere;
mod finding;
mod reading;
#[cfg(unix)]
mod shell;
mod small;
#[cfg(feature = "web")]
mod web;
