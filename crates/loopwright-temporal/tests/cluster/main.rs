//! Against a real Temporal server: the `temporal` command must be on the path.

mod at_scale;
mod one_run;
mod service;
mod support;
