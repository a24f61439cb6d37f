//! The operating system's sandbox for shell commands. A program in it gets the real thing, or a failure whose cause
//! and cure are named in the result.
//!
//! A [`Layout`] says what one command may touch, and the kernel holds the command to it. On Linux a guard also rules
//! on each file and socket as it is opened, for what goes by name or content. Granted hosts are reached through a
//! proxy of ours.
// Much of what is noted is read only by the guard.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod caches;
mod confinement;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
// What is only text is tested on Linux too.
#[cfg(all(test, target_os = "linux"))]
#[allow(dead_code)]
mod macos {
    mod ports;
    mod profile;
}
mod masks;
mod notes;
mod proxy;
mod redaction;
mod scratch;
mod sweep;
mod tier;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod unsupported;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};

use loopwright_core::Access;
use parking_lot::Mutex;
use tokio::process::Command;

use confinement::Confinement;
#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
use masks::Masks;
pub(crate) use masks::{MARKER, Masked};
use scratch::Scratch;
pub use tier::{BRIEF, Tier, problem, tier};
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
use unsupported as system;

use crate::base::secrets::Found;
use crate::system::bounds::Bounds;
use crate::system::hosts::Hosts;
use crate::system::process::Confine;
use crate::system::watch::Observer;

/// What the commands of a run and of its sub-agents share.
pub(crate) struct Sandbox {
    scratch: Scratch,
    masks: Masks,
    /// Whether git tracks each guarded or denied path that has been asked about.
    tracked: Mutex<HashMap<PathBuf, bool>>,
    denied_lines: redaction::DeniedLines,
    system: system::Shared,
}

/// One Bash script, and all that it is allowed.
pub(crate) struct Launch<'a> {
    pub script: &'a str,
    /// Where it starts.
    pub folder: &'a Path,
    pub access: &'a Access,
    pub bounds: Arc<Bounds>,
    /// What the user has granted, to the run and to this command.
    pub hosts: Hosts,
    /// The run's folder of big results.
    pub results: Option<&'a Path>,
    pub environment: Vec<(OsString, OsString)>,
    /// They hear of what the sandbox lets through.
    pub observers: Vec<Box<dyn Observer>>,
    /// If given, the command's servers are published, and this hears where.
    pub on_published: Option<Announce>,
}

pub(crate) struct Announce {
    /// Nothing is published before this fires.
    pub from: tokio_util::sync::CancellationToken,
    pub tell: Box<dyn Fn(String) + Send + Sync>,
}

/// The part of a [`Launch`] that is left to the operating system's own code.
struct Start<'a> {
    program: &'a [&'a str],
    folder: &'a Path,
    environment: Vec<(OsString, OsString)>,
    observers: Vec<Box<dyn Observer>>,
    on_published: Option<Announce>,
}

/// One command, ready to start. Only its input and output are still to be set.
pub(crate) struct Confined {
    pub command: Command,
    pub confine: Option<Confine>,
    pub aftermath: Aftermath,
}

/// What must live while the command runs, and be looked at when it has ended.
pub(crate) struct Aftermath {
    confinement: Arc<Confinement>,
    running: Option<system::Running>,
}

impl Aftermath {
    /// Where we find the command's `/`, if it has mounts of its own.
    pub fn root(&self) -> Option<PathBuf> {
        self.confinement.sandbox.system.root()
    }

    /// Undoes what the command left that would run later, and says so. Its processes must be gone.
    pub fn undo(&mut self) -> Vec<String> {
        self.running.take().map(drop).map(|()| sweep::sweep(&self.confinement)).unwrap_or_default()
    }

    /// Where the command has met the sandbox since the last call, and what would let it through.
    pub fn notes(&self, output: &str, errors: &str, has_failed: bool) -> Vec<String> {
        system::explain(&self.confinement, errors);
        let mut notes = self.confinement.notes.lock();
        let guesses = notes.read(errors, &self.confinement.layout, tier::has_guard());
        [output, errors].into_iter().for_each(|text| notes.explain_marker(text));
        let seen = notes.take(has_failed, &self.confinement.bounds);
        if seen.is_empty() { guesses } else { seen }
    }

    /// Git can print what no file shows any more, or what the guard keeps other programs from.
    pub fn redact(&self, output: String) -> String {
        let Confinement { sandbox, bounds, .. } = &*self.confinement;
        if self.confinement.has_run_git() {
            redaction::of_git_output(output, bounds, &sandbox.denied_lines)
        } else {
            output
        }
    }
}

impl Sandbox {
    /// The sandbox of the run whose own folder this is. It is made on disk with the first command.
    pub fn of(folder: PathBuf) -> Arc<Self> {
        static OPEN: LazyLock<Mutex<HashMap<PathBuf, Weak<Sandbox>>>> = LazyLock::new(Mutex::default);
        let mut open = OPEN.lock();
        open.get(&folder).and_then(Weak::upgrade).unwrap_or_else(|| {
            let sandbox = Arc::new(Self {
                scratch: Scratch::new(folder.clone()),
                masks: Masks::default(),
                tracked: Mutex::default(),
                denied_lines: Mutex::default(),
                system: Default::default(),
            });
            // Only when the table is full, so that many live runs do not make each new one slow.
            if open.len() == open.capacity() {
                open.retain(|_, sandbox| sandbox.strong_count() > 0);
                let live = open.len();
                open.reserve(live);
            }
            open.insert(folder, Arc::downgrade(&sandbox));
            sandbox
        })
    }

    pub fn confine(self: &Arc<Self>, mut launch: Launch<'_>) -> io::Result<Confined> {
        let confinement = Arc::new(Confinement::new(self.clone(), &mut launch)?);
        let Launch { script, folder, environment, observers, on_published, .. } = launch;
        let start = Start { program: &["bash", "-c", "--", script], folder, environment, observers, on_published };
        let (command, confine, running) = system::confine(&confinement, start)?;
        Ok(Confined { command, confine, aftermath: Aftermath { confinement, running: Some(running) } })
    }

    /// A file as commands see it, if that is not as it is.
    pub fn masked(&self, path: &Path, bounds: &Bounds) -> Option<Arc<Masked>> {
        self.masks.learn_if_git_settings(path);
        bounds.holds_settings(path).then(|| self.masks.of(path, bounds, &self.scratch)).flatten()
    }

    /// The masked files at the usual places.
    pub fn usually_masked(&self, bounds: &Bounds) -> Vec<(PathBuf, Arc<Masked>)> {
        self.masks.usual(bounds, &self.scratch)
    }

    /// The secrets that the run has come across.
    pub fn found(&self) -> &Found {
        &self.masks.found
    }

    /// The file that commands know as `path`, if it is in the run's own `/tmp`.
    pub fn behind(&self, path: &Path) -> Option<PathBuf> {
        (path.starts_with("/tmp") && tier() == Ok(Tier::Namespaces)).then(|| self.scratch.behind(path)).flatten()
    }

    /// Whether `path` is among the run's temporary files, or `writes` may make it so.
    pub fn owns(&self, path: &Path, bounds: &Bounds, writes: bool) -> bool {
        let is_shared = || tier() == Ok(Tier::Landlock) && layout::can_share(Path::new("/tmp"), bounds);
        self.scratch.holds(path)
            || (path.starts_with("/tmp") && is_shared() && self.scratch.owns_temporary(path, writes))
    }

    /// Whether each path that a deny rule names can be closed to commands.
    pub fn can_enforce_rules(bounds: &Bounds) -> bool {
        let mut patterns = bounds.unreadable.iter().chain(&bounds.unwritable);
        let can_name = |form: &String| !form.contains('*') || cfg!(target_os = "macos");
        patterns.all(|pattern| pattern.globs.is_none() && pattern.forms.iter().all(can_name)) || tier::has_guard()
    }
}
