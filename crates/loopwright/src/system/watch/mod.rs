//! Seeing each change that a command makes to files, before it happens.
//!
//! On Linux, seccomp holds a system call that could change a file until our supervisor has shown it to each
//! [`Observer`]. This guards against accidents only: a program that races its own threads can get past it, so the
//! sandbox stays the boundary.

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "linux")]
pub(crate) use linux::guard;
pub(crate) use system::{Syscall, Watch, can_watch_sudo, is_open_for_writing};
#[cfg(not(target_os = "linux"))]
use unsupported as system;

/// Why commands cannot be watched in this process; `None` if they can. The first call finds out by trying.
pub fn problem() -> Option<&'static str> {
    static PROBLEM: OnceLock<Option<String>> = OnceLock::new();
    PROBLEM.get_or_init(|| system::probe().err()).as_deref()
}

/// What a command is about to do. It may still fail. Paths are absolute, and their links are resolved.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Action {
    /// Changes a file's content in place, and makes the file if need be.
    Write {
        path: PathBuf,
        only_appends: bool,
    },
    /// Makes a file, folder or link, unless the name is taken.
    Create(PathBuf),
    /// Gives a file one more name.
    Link {
        from: PathBuf,
        to: PathBuf,
    },
    Remove(PathBuf),
    Rename {
        from: PathBuf,
        to: PathBuf,
        swaps: bool,
    },
    /// Changes a mode, an owner or extended attributes.
    SetAttributes(PathBuf),
    /// Something that we could not look at, for this reason.
    Unseen(&'static str),
}

/// An action that waits for the observers' verdicts.
pub(crate) struct Attempt {
    pub action: Action,
    pub syscall: Arc<Syscall>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Allow,
    /// The system call fails with this `errno`.
    Refuse(i32),
}

impl Verdict {
    /// With `EPERM`.
    pub const NOT_PERMITTED: Self = Self::Refuse(1);
}

/// Hears of a command's actions, on the supervisor's thread. The command waits meanwhile.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) trait Observer: Send {
    fn before(&mut self, attempt: &Attempt) -> Verdict;

    /// Called soon after an action, and again after the time that it returns.
    fn tick(&mut self) -> Option<Duration> {
        None
    }
}
