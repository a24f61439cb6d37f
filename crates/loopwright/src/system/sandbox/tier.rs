//! Which kind of sandbox this machine can have, and what each gives.

use std::sync::LazyLock;

use super::system;
use crate::system::watch;

/// What a model should know of the sandbox before it starts, whatever the tier.
pub const BRIEF: &str = "Commands run in a sandbox: they write only in the workspace and $TMPDIR, read of the home folder only \
toolchains and their settings, and have no network but the run's own servers. When a command will need more, ask in the same \
call with network, folder, secrets or unsandboxed, and a reason.";

/// How commands are confined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tier {
    /// Linux's namespaces, Landlock and seccomp.
    Namespaces,
    /// Landlock and seccomp alone, as in most containers.
    Landlock,
    /// macOS's Seatbelt.
    Seatbelt,
}

/// The best tier of this machine, or why it has none. The first call finds out by trying.
pub fn tier() -> Result<Tier, &'static str> {
    static TIER: LazyLock<Result<Tier, String>> = LazyLock::new(system::probe);
    TIER.as_ref().copied().map_err(String::as_str)
}

/// Why commands cannot be confined on this machine; `None` if they can.
pub fn problem() -> Option<&'static str> {
    tier().err()
}

/// Whether each file and socket is ruled on as it is opened.
pub(super) fn has_guard() -> bool {
    watch::problem().is_none()
}

impl Tier {
    /// What it gives on this machine and what it lacks, one sentence a line.
    pub fn account(self) -> String {
        let mut lines = match self {
            Self::Namespaces => vec![
                "namespaces, Landlock and seccomp",
                "the kernel limits writing to the workspace, and keeps home, the network and other processes closed",
                "each run has its own /tmp and loopback; a job's port is published on yours",
            ],
            Self::Landlock => vec![
                "Landlock and seccomp, because Linux does not let this user set up namespaces",
                "the kernel limits writing to the workspace and /tmp, and keeps home and the network closed",
                "/tmp, loopback and the list of processes are the machine's own; commands are kept to their part by the guard",
                "a job's server listens where it asks to, UDP is refused, and your package caches are read-only",
            ],
            Self::Seatbelt => {
                return "Seatbelt, which has not been tried on a Mac yet\n\
                    the kernel limits writing to the workspace and $TMPDIR, keeps home and the network closed, and applies deny rules\n\
                    files with secrets cannot be read at all, and git's settings are read-only\n\
                    loopback is the machine's own, less the ports that were open when the command started"
                    .to_owned();
            }
        }
        .join("\n");
        lines += &match watch::problem() {
            None => "\nthe guard masks secrets, applies deny rules and checks git's settings as each file is opened"
                .to_owned(),
            Some(problem) => format!(
                "\nthere is no guard ({problem}), so only the .env files at the top are masked, git's settings are read-only, \
                 ports are not published, and a deny rule with * makes each command a question"
            ),
        };
        lines
    }
}
