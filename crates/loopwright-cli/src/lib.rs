//! Empty: the command is in `main.rs`.
//!
//! Cargo lets a crate depend only on a library. The Python binding depends on this one to get the command's features
//! of every other crate, so that a wheel compiles those once and not twice.
