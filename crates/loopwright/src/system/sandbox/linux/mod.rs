//! The sandbox on Linux.
//!
//! Landlock limits what a command reads and writes, and seccomp closes the doors that it does not cover. Where there
//! are namespaces, they give a run its own `/tmp`, network and processes. The guard rules on the rest as it happens.
//! All is prepared before the fork, because the child of a threaded program may only make system calls.

mod filters;
#[allow(unsafe_code)]
mod guard;
mod mounts;
#[allow(unsafe_code)]
mod namespaces;
mod network;
#[allow(unsafe_code)]
mod process;
pub(super) mod signing;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::process::Command;

use super::layout::{self, Kind, Layout};
use super::proxy::Servers;
use super::scratch::Scratch;
use super::tier::has_guard;
use super::{Confinement, Start, Tier, caches, tier};
use crate::system::bounds::Bounds;
use crate::system::process::{Confine, take_the_terminal};
use crate::system::watch::{self, Watch};
use mounts::Mounts;
use namespaces::Namespaces;
use process::Program;

/// What the commands of a run share.
#[derive(Default)]
pub(super) struct Shared {
    namespaces: Mutex<Option<Arc<Namespaces>>>,
    own: Mutex<guard::Own>,
    relays: network::Relays,
}

/// What must live while a command runs.
pub(super) struct Running {
    _watch: Option<Watch>,
    _servers: Servers,
    _relays: Vec<Arc<Servers>>,
}

pub(super) fn probe() -> Result<Tier, String> {
    let trial = |namespaces: Option<Arc<Namespaces>>| {
        let mut command = std::process::Command::new("/bin/sh");
        let mounts = Mounts::new(&Layout::default(), Path::new("/"), Path::new("/dev/null"))?;
        let program = Program::new(&["/bin/sh", "-c", ":"], [])?;
        let confine = confining(program, &Layout::default(), namespaces.clone().zip(Some(mounts)), None, false)?;
        // SAFETY: the closure only makes system calls.
        #[allow(unsafe_code)]
        let status = unsafe { command.pre_exec(confine) }
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        if status.success() {
            Ok(())
        } else {
            Err(io::Error::other(format!("a trial command in it ended with {status}")))
        }
    };
    let Err(refusal) = Namespaces::new(None, &[]).and_then(|namespaces| trial(Some(Arc::new(namespaces)))) else {
        return Ok(Tier::Namespaces);
    };
    trial(None).map_err(|error| error.to_string())?;
    match watch::problem() {
        None => Ok(Tier::Landlock),
        Some(problem) => Err(format!("Linux does not let this user set up namespaces ({refusal}), and {problem}")),
    }
}

impl Shared {
    /// Adds the temporary folders, and gives the one for `$TMPDIR`.
    pub fn add_temporary(
        &self,
        layout: &mut Layout,
        bounds: &Bounds,
        scratch: &Scratch,
        writes: bool,
    ) -> io::Result<PathBuf> {
        let [temporary, memory] = ["/tmp", "/dev/shm"].map(Path::new);
        if tier() != Ok(Tier::Namespaces) {
            let can_share = |folder: &&Path| {
                layout::can_share(folder, bounds) && (writes || !bounds.workspace.root().starts_with(folder))
            };
            for folder in [temporary, memory].into_iter().filter(can_share) {
                layout.replace_closed(folder, Kind::Temporary);
            }
            return Ok(scratch.temporary());
        }
        let mut namespaces = self.namespaces.lock();
        if !namespaces.as_ref().is_some_and(|namespaces| namespaces.are_alive()) {
            *namespaces = Some(Arc::new(Namespaces::new(Some(&scratch.mounts()), &caches::overlays(bounds))?));
        }
        layout.replace_closed(memory, Kind::Redirected(Namespaces::shared_memory(&scratch.mounts())));
        let is_own = layout.replace_closed(temporary, Kind::Redirected(scratch.temporary()));
        Ok(if is_own { temporary.to_owned() } else { scratch.temporary() })
    }

    pub fn root(&self) -> Option<PathBuf> {
        Some(format!("/proc/self/fd/{}", self.namespaces.lock().as_ref()?.root().as_raw_fd()).into())
    }

    /// Where `cache` can be seen with the workspace's changes laid over it.
    pub fn overlay(&self, cache: &Path) -> Option<PathBuf> {
        self.namespaces.lock().as_ref()?.overlay(cache)
    }

    /// The guard judges each as it is opened.
    pub fn deeper_settings(&self, _: &Bounds) -> &[PathBuf] {
        &[]
    }
}

/// The guard has noted each refusal as it happened.
pub(super) fn explain(_: &Confinement, _errors: &str) {}

pub(super) fn confine(
    confinement: &Arc<Confinement>,
    start: Start<'_>,
) -> io::Result<(Command, Option<Confine>, Running)> {
    let Confinement { sandbox, layout, .. } = &**confinement;
    let namespaces = sandbox.system.namespaces.lock().clone();
    let mut servers = Servers::new();
    let (proxy_variables, relays) = network::open_grants(confinement, namespaces.as_deref(), &mut servers)?;
    let listening = start.on_published.map(|announce| network::publish(namespaces.clone(), announce, &mut servers));

    let guard = || Box::new(guard::Guard::new(confinement.clone(), namespaces.is_some(), listening)) as _;
    let (watch, install) = has_guard().then(|| Watch::guarded(Some(guard()), start.observers)).transpose()?.unzip();
    let mounts = || Mounts::new(layout, start.folder, &sandbox.scratch.file("Hidden by the sandbox.\n", 0)?);
    let entry = namespaces.map(|namespaces| mounts().map(|mounts| (namespaces, mounts))).transpose()?;
    let mut environment: BTreeMap<_, _> = start.environment.into_iter().collect();
    environment.extend(proxy_variables.into_iter().map(|(name, value)| (name.into(), value.into())));
    let confine = confining(Program::new(start.program, environment)?, layout, entry, install, watch.is_some())?;

    // The closure starts the program itself, so this one is never run.
    let mut command = Command::new("bash");
    command.current_dir(start.folder);
    Ok((command, Some(confine), Running { _watch: watch, _servers: servers, _relays: relays }))
}

/// What runs between fork and exec.
fn confining(
    program: Program,
    layout: &Layout,
    mut entry: Option<(Arc<Namespaces>, Mounts)>,
    mut install_watch: Option<Confine>,
    has_guard: bool,
) -> io::Result<Confine> {
    let landlock = filters::landlock(layout, entry.as_ref().map(|(namespaces, _)| &**namespaces))?;
    let seccomp = filters::seccomp(entry.is_some(), has_guard)?;
    Ok(Box::new(move || {
        if let Some((namespaces, mounts)) = &mut entry {
            namespaces.join()?;
            mounts.apply()?;
        }
        Err(program.run_as_child(&mut || {
            take_the_terminal()?;
            process::drop_privileges(&landlock)?;
            seccompiler::apply_filter(seccomp).map_err(|_| io::Error::last_os_error())?;
            install_watch.as_mut().map_or(Ok(()), |install| install())
        }))
    }))
}
