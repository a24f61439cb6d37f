//! The operating system's sandbox for shell commands.
//!
//! A [`Layout`] says what one command may touch. Linux enforces it with namespaces, Landlock and seccomp, and
//! macOS with Seatbelt. Granted hosts are reached through a proxy of ours.

mod caches;
pub(crate) mod git;
mod hints;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod proxy;
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod seatbelt;
mod survey;
mod sweep;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use loopwright_core::Access;
use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;
use tokio::process::Command;

use layout::{Kind, Layout};
#[cfg(target_os = "linux")]
use linux as system;
use proxy::{Doors, Reach};
#[cfg(not(target_os = "linux"))]
use seatbelt as system;
use survey::Survey;
use sweep::Watch;
pub(crate) use system::Network;

use crate::system::bounds::Bounds;
use crate::system::hosts::{Hosts, INTERNET};
use crate::system::process::Confine;

/// Why commands cannot be confined on this machine; `None` if they can. The first call finds out by trying.
pub fn problem() -> Option<&'static str> {
    static PROBLEM: OnceLock<Option<String>> = OnceLock::new();
    PROBLEM.get_or_init(|| system::probe().err()).as_deref()
}

/// What the commands of one task share.
#[derive(Default)]
pub(crate) struct Sandbox {
    temporary: Mutex<Option<TempDir>>,
    survey: Mutex<Survey>,
    /// Found once, because a command could later point a `.git` file anywhere.
    outer_git_folders: OnceLock<Vec<PathBuf>>,
}

/// One command, ready to start.
pub(crate) struct Confined {
    pub command: Command,
    pub confine: Option<Confine>,
    pub aftermath: Aftermath,
}

/// What must live while the command runs, and be looked at when it has ended.
pub(crate) struct Aftermath {
    doors: Doors,
    watch: Option<Watch>,
    _overlays: Vec<caches::Overlay>,
}

impl Aftermath {
    /// Explains those of the command's `errors` that the sandbox may have caused.
    pub fn hints(&self, errors: &str) -> Vec<String> {
        hints::about(errors, &self.doors.refused(), self.watch.is_none())
    }
}

impl Sandbox {
    /// Sets up `program` to run with no more than `access`, and the user's grants.
    pub fn confine(
        &self,
        program: &[&str],
        mut environment: Vec<(OsString, OsString)>,
        access: &Access,
        (bounds, hosts, spill): (&Bounds, &Hosts, Option<&Path>),
        network: Option<Arc<Network>>,
    ) -> io::Result<Confined> {
        let temporary = self.temporary_folder()?;
        let found = self.survey().look(bounds);
        let outer_git = self.outer_git_folders.get_or_init(|| git::folders_outside(bounds.workspace.root()));
        let mut layout = Layout::new(bounds, access, &found.paths, outer_git);
        layout.add(&temporary, Kind::Writable);
        spill.into_iter().for_each(|spill| layout.add(spill, Kind::ReadOnly));

        // The user's proxy cannot be reached, and its address may hold a password.
        environment.retain(|(name, _)| !name.to_string_lossy().to_lowercase().ends_with("_proxy"));
        environment.extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name.into(), temporary.clone().into())));
        git::ignore_hidden_files(&layout, bounds, &temporary, &mut environment)?;
        let overlays = match access.changes_things() {
            true => caches::set_up(bounds, program.last().unwrap_or(&""), &mut layout, &mut environment)?,
            false => Vec::new(),
        };

        let reach = Reach { hosts: hosts.clone(), has_internet: access.network.as_deref() == Some(INTERNET), network };
        let (mut command, confine, doors) = system::confine(program, &layout.sorted(), bounds.workspace.root(), reach)?;
        command.env_clear().envs(environment).envs(doors.variables());
        let watch = access.changes_things().then(|| Watch::new(bounds, &found.paths, outer_git, &access.writes));
        Ok(Confined { command, confine, aftermath: Aftermath { doors, watch, _overlays: overlays } })
    }

    /// Undoes what the command did that no wall could stop, and says so.
    pub fn conclude(&self, aftermath: &Aftermath, bounds: &Bounds) -> Vec<String> {
        aftermath.watch.iter().flat_map(|watch| watch.sweep(bounds, &self.survey().look(bounds).paths)).collect()
    }

    /// Whether every path that a deny rule names can be found, and so hidden.
    pub fn can_enforce_rules(&self, bounds: &Bounds) -> bool {
        (bounds.unreadable.is_empty() && bounds.unwritable.is_empty()) || self.survey().look(bounds).is_complete
    }

    fn survey(&self) -> MutexGuard<'_, Survey> {
        self.survey.lock()
    }

    fn temporary_folder(&self) -> io::Result<PathBuf> {
        let mut folder = self.temporary.lock();
        let made = match folder.take() {
            Some(made) => made,
            None => crate::base::storage::private_temporary_folder()?,
        };
        Ok(folder.insert(made).path().to_owned())
    }
}
