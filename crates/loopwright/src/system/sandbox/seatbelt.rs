//! The sandbox on macOS: a Seatbelt profile for `sandbox-exec`. It has never been run on a Mac.

use std::io;
use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::Kind;
use super::proxy::{self, Doors, Reach};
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

pub(super) fn probe() -> Result<(), String> {
    let mut trial = std::process::Command::new(PROGRAM);
    match trial.args(["-p", BASE, "/usr/bin/true"]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(format!("Seatbelt refuses: {}", String::from_utf8_lossy(&output.stderr).trim())),
        Err(error) => Err(format!("{PROGRAM} cannot be started: {error}")),
    }
}

pub(super) fn confine(
    program: &[&str],
    layout: &[(&Path, &Kind)],
    folder: &Path,
    reach: Reach,
) -> io::Result<(Command, Option<Confine>, Doors)> {
    let (mut command, mut profile, mut doors) = (Command::new(PROGRAM), BASE.to_owned(), Doors::default());
    for (number, (path, kind)) in layout.iter().enumerate() {
        // As a parameter, so that no path can end the rule that it stands in.
        command.arg("-D").arg(format!("P{number}={}", path.display()));
        let within = format!("(subpath (param \"P{number}\"))");
        profile += &match kind {
            Kind::Writable => format!(
                "(allow file-read* file-write* {within})\n(deny file-write-unlink (literal (param \"P{number}\")))\n"
            ),
            Kind::ReadOnly | Kind::Overlaid { .. } => {
                format!("(allow file-read* {within})\n(deny file-write* {within})\n")
            }
            Kind::Hidden => format!("(deny file-read-data file-write* {within})\n"),
        };
    }
    let mut ports: Vec<Option<u16>> = reach.hosts.loopback_ports().collect();
    if reach.needs_proxy() {
        let (listener, refused) = (std::net::TcpListener::bind("127.0.0.1:0")?, doors.refused.clone());
        doors.proxy_port = Some(listener.local_addr()?.port());
        ports.push(doors.proxy_port);
        doors.tasks.spawn(proxy::listen(listener, move |stream| proxy::proxy(stream, reach.clone(), refused.clone())));
    }
    for port in ports {
        let port = port.map_or("*".to_owned(), |port| port.to_string());
        profile += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    command.args(["-p", &profile]).args(program).current_dir(folder);
    Ok((command, None, doors))
}

/// Seatbelt gives no command a loopback of its own, so there is nothing to share.
pub(crate) struct Network;

impl Network {
    pub fn new() -> io::Result<Self> {
        Ok(Self)
    }
}
