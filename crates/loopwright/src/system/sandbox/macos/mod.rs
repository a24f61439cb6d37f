//! The sandbox on macOS: a Seatbelt profile for `sandbox-exec`.
//!
//! Seatbelt rules on each path and port in the kernel, but by a profile that is fixed when the command starts. So what
//! the guard finds out on Linux as it happens is looked up here beforehand.

mod ports;
mod profile;
mod refusals;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use tokio::process::Command;

use super::layout::{Kind, Layout};
use super::proxy::{self, Servers};
use super::scratch::Scratch;
use super::{Confinement, Start, Tier};
use crate::base::os::RealPath;
use crate::system::bounds::{Bounds, names_settings};
use crate::system::process::Confine;
use ports::{Loopback, OthersPorts};
use profile::Profile;
pub(super) use refusals::explain;

const PROGRAM: &str = "/usr/bin/sandbox-exec";
/// A home folder must not hold up the first command.
const MOST_ENTRIES: usize = 100_000;
const NOT_SEARCHED: [&str; 5] = [".git", ".venv", "Library", "node_modules", "target"];

/// The trial has each kind of rule, so that a system which lacks one has no sandbox, and not a broken one.
pub(super) fn probe() -> Result<Tier, String> {
    let mut trial = std::process::Command::new(PROGRAM);
    match trial.args(Profile::sample().arguments()).arg("/usr/bin/true").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(Tier::Seatbelt),
        Ok(output) => Err(format!("Seatbelt refuses: {}", String::from_utf8_lossy(&output.stderr).trim())),
        Err(error) => Err(format!("{PROGRAM} cannot be started: {error}")),
    }
}

/// What the commands of a run share.
#[derive(Default)]
pub(super) struct Shared {
    loopback: Loopback,
    settings: OnceLock<Vec<PathBuf>>,
}

/// What must live while a command runs.
pub(super) struct Running {
    _servers: Servers,
    _ports: Option<Arc<OthersPorts>>,
}

impl Shared {
    /// A run has no view of its own.
    pub fn root(&self) -> Option<PathBuf> {
        None
    }

    /// Adds the temporary folders, and gives the one for `$TMPDIR`.
    pub fn add_temporary(&self, _: &mut Layout, _: &Bounds, scratch: &Scratch, _: bool) -> io::Result<PathBuf> {
        Ok(scratch.temporary())
    }

    pub fn overlay(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    /// The files of settings at any depth, as the run's first command finds them.
    pub fn deeper_settings(&self, bounds: &Bounds) -> &[PathBuf] {
        self.settings.get_or_init(|| {
            let is_searched = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name)
            };
            let walk = |folder| walkdir::WalkDir::new(folder).into_iter().filter_entry(is_searched).take(MOST_ENTRIES);
            let found = bounds.open_folders().flat_map(walk).flatten().filter(|entry| names_settings(entry.path()));
            found.filter_map(|entry| entry.path().real_path().ok()).collect()
        })
    }
}

pub(super) fn confine(
    confinement: &Arc<Confinement>,
    start: Start<'_>,
) -> io::Result<(Command, Option<Confine>, Running)> {
    let Confinement { sandbox, bounds, layout, hosts, .. } = &**confinement;
    let (mut command, mut profile, mut servers) = (Command::new(PROGRAM), Profile::new(), Servers::new());
    profile.lay_out(layout.iter());
    let ours = layout.iter().map(|(path, _)| path).chain(bounds.private.iter().map(PathBuf::as_path));
    profile.allow_mktemp(&std::env::temp_dir().real_path().unwrap_or_default(), ours);
    if !confinement.approved.iter().any(|approved| bounds.is_guarded(approved)) {
        bounds.open_folders().for_each(|folder| profile.deny_hooks(folder));
    }
    let unreadable = bounds.unreadable.iter().map(|pattern| (pattern, false));
    for (pattern, may_read) in unreadable.chain(bounds.unwritable.iter().map(|pattern| (pattern, true))) {
        pattern.forms.iter().for_each(|form| profile.deny(form, may_read));
    }
    // A rule on a path would not follow a file whose folder is moved.
    let held = layout.iter().filter(|(_, kind)| !kind.is_writable() || **kind == Kind::Pinned).map(|(path, _)| path);
    let denied = bounds.unreadable.iter().chain(&bounds.unwritable).map(|pattern| pattern.start.as_path());
    profile.pin(held.chain(denied).flat_map(Path::ancestors).filter(|folder| layout.at(folder).is_writable()));

    // Apple's git and clang start through xcrun, whose usual cache tells the user's own shell which programs to run.
    command.env_clear().envs(start.environment).env("xcrun_db", sandbox.scratch.temporary().join("xcrun_db"));
    let others = sandbox.system.loopback.others();
    if let Some(others) = &others {
        profile.allow_own_servers(others.iter().copied());
    }
    hosts.loopback_ports().for_each(|port| profile.allow_port(port));
    if hosts.has_remote_ones() {
        command.envs(proxy::start(std::net::TcpListener::bind("127.0.0.1:0")?, confinement, &mut servers)?);
        confinement.proxy_port.get().into_iter().for_each(|port| profile.allow_port(Some(*port)));
    }
    command.args(profile.arguments()).args(start.program).current_dir(start.folder);
    Ok((command, None, Running { _servers: servers, _ports: others }))
}
