//! `bash`: one shell command, run to its end.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use loopwright_core::Access;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::process::Command;

use crate::process::{self, Ending, Finished};
use crate::{Scope, Tool, ToolError};

const DEFAULT_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 3600;
const MOST_OUTPUT: usize = 30_000;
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

// Ignoring `background` or `cwd` would mislead. The parser refuses them, which costs the schema nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    command: String,
    timeout_seconds: Option<u64>,
}

/// Runs a shell command in the workspace, and gives its exit code, stdout and stderr.
pub fn bash() -> Tool {
    Tool::scoped("bash", "Run a shell command in the workspace. Each call is a new shell, with no input.", run)
        .access(|arguments: Arguments, _| Ok(Access::runs(arguments.command)))
}

async fn run(arguments: Arguments, scope: Scope) -> Result<String, ToolError> {
    if arguments.command.trim().is_empty() {
        return Err(ToolError::new("The command is empty. Give one to run."));
    }
    let seconds = arguments.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_SECONDS).min(MOST_SECONDS);
    let running = process::run(shell(&arguments.command, &scope), Duration::from_secs(seconds), scope.stop());
    let finished = running.await.map_err(cannot_start)?;

    let succeeded = matches!(finished.ending, Ending::Exited { status, .. } if status.success());
    let report = describe_ending(finished.ending, seconds) + &describe_output(finished, &scope);
    if succeeded { Ok(report) } else { Err(ToolError::new(report)) }
}

fn shell(script: &str, scope: &Scope) -> Command {
    let root = scope.workspace().root();
    let mut command = Command::new("bash");
    command.args(["-c", "--", script]).current_dir(root).stdin(Stdio::null());
    command.env_clear().envs(scope.gate().environment()).envs(UNATTENDED).env("PWD", root);
    command
}

fn cannot_start(error: io::Error) -> ToolError {
    let advice = match error.kind() {
        io::ErrorKind::ArgumentListTooLong => "The command is too long. Save it with write_file and run that file.",
        io::ErrorKind::InvalidInput => "Take the NUL character out of the command.",
        io::ErrorKind::NotFound => "Bash is not installed, or the workspace is gone. Tell the user.",
        _ => "Try once more, then tell the user.",
    };
    ToolError::new(format!("Could not start the command: {error}. {advice}"))
}

fn describe_ending(ending: Ending, seconds: u64) -> String {
    match ending {
        Ending::Exited { status, left_running } => {
            let killed = || format!("killed by signal {}", status.signal().unwrap_or_default());
            let status = status.code().map_or_else(killed, |code| format!("exit code {code}"));
            let ended = "\nIts background processes were ended. Start and use them within one command.";
            status + if left_running { ended } else { "" }
        }
        Ending::TimedOut => format!(
            "The command timed out after {seconds} s and was killed. \
             If it needs longer, raise timeout_seconds (at most {MOST_SECONDS})."
        ),
        Ending::Stopped => "The command was interrupted and killed. It may have done part of its work.".to_owned(),
    }
}

fn describe_output(finished: Finished, scope: &Scope) -> String {
    let streams = [("stdout", finished.stdout), ("stderr", finished.stderr)];
    let streams = streams.map(|(name, capture)| (name, capture.dropped(), capture.into_text()));
    // Each stream has half of the room, and whatever the other leaves of its half.
    let room = scope.output_limit().min(MOST_OUTPUT).saturating_sub(FRAME);
    let shorter = streams.iter().map(|(_, _, text)| text.len()).min().unwrap_or_default();
    let share = room - shorter.min(room / 2);

    let mut report = String::new();
    for (name, dropped, text) in streams.into_iter().filter(|(_, _, text)| !text.is_empty()) {
        let loss =
            if dropped > 0 { format!(" ({dropped} more bytes from the middle were not kept)") } else { String::new() };
        let text = scope.bound(text, share);
        report += &format!("\n{name}{loss}:\n{}", text.strip_suffix('\n').unwrap_or(&text));
    }
    report
}
