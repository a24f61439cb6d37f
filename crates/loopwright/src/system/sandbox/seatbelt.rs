//! The sandbox on macOS: a Seatbelt profile for `sandbox-exec`. It has never been run on a Mac.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

use super::layout::{Kind, Layout};
use super::proxy::{self, Servers};
use super::scratch::Scratch;
use super::{Confinement, Start, Tier};
use crate::system::bounds::Bounds;
use crate::system::process::Confine;

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Later lines outrank earlier ones.
const BASE: &str = r#"(version 1)
(deny default)
(allow file-read* process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/ptmx") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.trustd.agent"))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;

pub(super) fn probe() -> Result<Tier, String> {
    let mut trial = std::process::Command::new(PROGRAM);
    match trial.args(["-p", BASE, "/usr/bin/true"]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(Tier::Seatbelt),
        Ok(output) => Err(format!("Seatbelt refuses: {}", String::from_utf8_lossy(&output.stderr).trim())),
        Err(error) => Err(format!("{PROGRAM} cannot be started: {error}")),
    }
}

/// Seatbelt gives a run no view or loopback of its own, so its commands share nothing.
#[derive(Default)]
pub(super) struct Shared;

/// What must live while a command runs.
pub(super) struct Running(#[allow(dead_code)] Servers);

impl Shared {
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
}

pub(super) fn confine(
    confinement: &Arc<Confinement>,
    start: Start<'_>,
) -> io::Result<(Command, Option<Confine>, Running)> {
    let (mut command, mut profile, mut servers) = (Command::new(PROGRAM), BASE.to_owned(), Servers::new());
    for (number, (path, kind)) in confinement.layout.iter().enumerate() {
        // As a parameter, so that no path can end the rule that it stands in.
        command.arg("-D").arg(format!("P{number}={}", path.display()));
        let [within, itself] = ["subpath", "literal"].map(|filter| format!("({filter} (param \"P{number}\"))"));
        profile += &match kind {
            Kind::Writable | Kind::Pinned | Kind::ForGit => {
                format!("(allow file-read* file-write* {within})\n(deny file-write-unlink {itself})\n")
            }
            Kind::Readable | Kind::Guarded | Kind::Redirected(_) => {
                format!("(allow file-read* {within})\n(deny file-write* {within})\n")
            }
            // Seatbelt cannot put one file in the place of another.
            Kind::Closed | Kind::Private | Kind::Temporary | Kind::Masked(_) => {
                format!("(deny file-read-data file-write* {within})\n")
            }
        };
    }
    command.env_clear().envs(start.environment);
    let mut ports: Vec<Option<u16>> = confinement.hosts.loopback_ports().collect();
    if confinement.hosts.has_remote_ones() {
        command.envs(proxy::start(std::net::TcpListener::bind("127.0.0.1:0")?, confinement, &mut servers)?);
        ports.push(confinement.proxy_port.get().copied());
    }
    for port in ports {
        let port = port.map_or("*".to_owned(), |port| port.to_string());
        profile += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    command.args(["-p", &profile]).args(start.program).current_dir(start.folder);
    Ok((command, None, Running(servers)))
}
