//! Starting a shell command for a run, and reporting on it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use loopwright::Access;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::seams::gate::Gate;
use crate::system::sandbox::{Aftermath, Confined};
use loopwright::process::{self, Confine, Ending, Finished};
use loopwright::{Scope, ToolError};

pub(super) const MOST_SECONDS: u64 = 3600;
pub(super) const MOST_OUTPUT: usize = 30_000;
/// Room for the status and the labels.
const FRAME: usize = 300;

/// Nobody is there to page, edit or type a password.
const UNATTENDED: [(&str, &str); 15] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Git takes the message that it prepared, as after a merge, and gives up if there is none.
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    // What a script printed before a timeout would otherwise die in its buffer.
    ("PYTHONUNBUFFERED", "1"),
];

/// A command that is ready to run.
pub(crate) struct Started {
    pub(super) command: Command,
    pub(super) confine: Option<Confine>,
    pub(super) sweeper: Sweeper,
}

/// Undoes what a confined command must not leave behind, however it comes to an end.
pub(super) struct Sweeper(Arc<Gate>, Option<Aftermath>);

impl Sweeper {
    /// What was undone, and what the sandbox has to say on the command's `errors`.
    pub fn sweep(&mut self, errors: &str) -> (Vec<String>, Vec<String>) {
        let Some(aftermath) = self.1.take() else { return Default::default() };
        (self.0.with_policy(|_, bounds| self.0.sandbox.conclude(&aftermath, bounds)), aftermath.hints(errors))
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.sweep("");
    }
}

impl Started {
    pub fn new(script: &str, access: &Access, scope: &Scope) -> Result<Self, ToolError> {
        let (gate, program) = (&scope.setting().gate, ["bash", "-c", "--", script]);
        let (mut command, confine, aftermath) = if access.sandboxed {
            let network = scope.seat().conversation.jobs.network();
            let confined = gate.with_policy(|policy, bounds| {
                let grants = (bounds, &policy.hosts, gate.spill().folder());
                gate.sandbox.confine(&program, gate.environment(), access, grants, network)
            });
            let Confined { command, confine, aftermath } = confined.map_err(cannot_start)?;
            (command, confine, Some(aftermath))
        } else {
            let mut command = Command::new(program[0]);
            command.args(&program[1..]).current_dir(scope.workspace().root()).env_clear().envs(gate.environment());
            (command, None, None)
        };
        command.envs(UNATTENDED).env("PWD", scope.workspace().root()).stdin(Stdio::null());
        Ok(Self { command, confine, sweeper: Sweeper(gate.clone(), aftermath) })
    }

    /// Runs it to its end. The report is an error unless it exited with 0.
    pub async fn finish(self, limit: Duration, stop: &CancellationToken, scope: &Scope) -> Result<String, ToolError> {
        // Declared first, so that it is dropped last: after the processes are gone.
        let mut sweeper = self.sweeper;
        let finished = process::run(self.command, self.confine, limit, stop).await.map_err(cannot_start)?;
        let succeeded = matches!(finished.ending, Ending::Exited { status, .. } if status.success());
        let ending = describe_ending(finished.ending, limit);
        let output = describe_output(finished, scope.gate(), scope.output_limit());
        // A command that succeeds may only be showing such words from a file.
        let (undone, hints) =
            sweeper.sweep(if succeeded { output.split_once("\nstderr").unwrap_or_default().1 } else { &output });
        let report = undone.iter().chain(&hints).fold(ending + &output, |report, note| format!("{report}\n[{note}]"));
        if succeeded && undone.is_empty() { Ok(report) } else { Err(ToolError::new(report)) }
    }
}

pub(super) fn cannot_start(error: io::Error) -> ToolError {
    let advice = match error.kind() {
        io::ErrorKind::ArgumentListTooLong => "The command is too long. Save it with write_file and run that file.",
        io::ErrorKind::InvalidInput => "Take the NUL character out of the command.",
        io::ErrorKind::NotFound => "Bash is not installed, or the workspace is gone. Tell the user.",
        _ => "Try once more, then tell the user.",
    };
    ToolError::new(format!("Could not start the command: {error}. {advice}"))
}

pub(super) fn describe_ending(ending: Ending, limit: Duration) -> String {
    match ending {
        Ending::Exited { status, left_running } => {
            let killed = || format!("killed by signal {}", status.signal().unwrap_or_default());
            let status = status.code().map_or_else(killed, |code| format!("exit code {code}"));
            let ended = "\nIts background processes were ended. To keep one, start it with background set.";
            status + if left_running { ended } else { "" }
        }
        Ending::TimedOut => format!(
            "The command timed out after {} s and was killed. \
             If it needs longer, raise timeout_seconds (at most {MOST_SECONDS}).",
            limit.as_secs()
        ),
        Ending::Stopped => "The command was interrupted and killed. It may have done part of its work.".to_owned(),
    }
}

fn describe_output(finished: Finished, gate: &Gate, limit: usize) -> String {
    let streams = [("stdout", finished.stdout), ("stderr", finished.stderr)];
    let streams = streams.map(|(name, capture)| (name, capture.dropped(), capture.into_text()));
    // Each stream has half of the room, and whatever the other leaves of its half.
    let room = limit.min(MOST_OUTPUT).saturating_sub(FRAME);
    let shorter = streams.iter().map(|(_, _, text)| text.len()).min().unwrap_or_default();
    let share = room - shorter.min(room / 2);

    let mut report = String::new();
    for (name, dropped, text) in streams.into_iter().filter(|(_, _, text)| !text.is_empty()) {
        let loss =
            if dropped > 0 { format!(" ({dropped} more bytes from the middle were not kept)") } else { String::new() };
        let text = gate.bound(text, share);
        report += &format!("\n{name}{loss}:\n{}", text.strip_suffix('\n').unwrap_or(&text));
    }
    report
}
