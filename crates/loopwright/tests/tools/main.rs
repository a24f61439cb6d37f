//! The built-in tools, driven as a model would drive them.

mod bench;
mod changing;
mod finding;
mod reading;
mod shell;
mod small;
#[cfg(feature = "web")]
mod web;
