//! The library from the outside: what its floors import, and what a user can build on its seams.

// The library's own features, compiled again as part of this crate. So they can use nothing private.
#[allow(dead_code, unused_imports)]
#[path = "../../src/features/mod.rs"]
mod features;

mod floors;
mod rebuilt;
