//! `bash`: one shell command, run to its end.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use loopwright_core::Access;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::process::Command;

use crate::gate::INTERNET;
use crate::process::{self, Confine, Ending, Finished};
use crate::sandbox::{Aftermath, Confined};
use crate::shell::Script;
use crate::{Scope, Tool, ToolError, Workspace};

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
    /// Ask the user for the internet
    network: Option<bool>,
    /// Ask the user to let it write here too
    folder: Option<String>,
}

/// Runs a shell command in the workspace, and gives its exit code, stdout and stderr. Unless the mode is
/// [`Full`](crate::Mode::Full), it runs in the sandbox.
pub fn bash() -> Tool {
    let description = "Run a shell command in the workspace. Each call is a new shell, with no input.";
    Tool::scoped("bash", description, run).access(declare).in_the_sandbox()
}

fn declare(Arguments { command, network, folder, .. }: Arguments, workspace: &Workspace) -> Result<Access, ToolError> {
    if command.trim().is_empty() {
        return Err(ToolError::new("The command is empty. Give one to run."));
    }
    if let Some(editor) = Script::parse(&command).as_ref().and_then(Script::editor) {
        return Err(ToolError::new(format!("Not run: {editor} needs a terminal. Use read_file and edit_file.")));
    }
    let mut access = Access { network: (network == Some(true)).then(|| INTERNET.to_owned()), ..Access::runs(command) };
    if let Some(folder) = folder.filter(|folder| !folder.trim().is_empty()) {
        let path = workspace.resolve(&folder)?;
        // Only what exists can be opened up, and the user is asked about just that.
        access.writes.extend(path.ancestors().find(|existing| existing.exists()).map(Path::to_owned));
    }
    Ok(access)
}

async fn run(arguments: Arguments, scope: Scope) -> Result<String, ToolError> {
    let seconds = arguments.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_SECONDS).min(MOST_SECONDS);
    let (mut command, confine, aftermath) = shell(&arguments.command, &scope).map_err(cannot_start)?;
    command.envs(UNATTENDED).env("PWD", scope.workspace().root()).stdin(Stdio::null());
    let finished =
        process::run(command, confine, Duration::from_secs(seconds), scope.stop()).await.map_err(cannot_start)?;

    let mut succeeded = matches!(finished.ending, Ending::Exited { status, .. } if status.success());
    let (ending, output) = (describe_ending(finished.ending, seconds), describe_output(finished, &scope));
    let mut notes = Vec::new();
    if let Some(aftermath) = aftermath {
        // A command that succeeds may only be showing such words from a file.
        let complaints = if succeeded { output.split_once("\nstderr").unwrap_or_default().1 } else { &output };
        notes = scope.gate().with_policy(|_, bounds| scope.gate().sandbox.conclude(&aftermath, bounds));
        succeeded &= notes.is_empty();
        notes.extend(aftermath.hints(complaints));
    }
    let report = notes.iter().fold(ending + &output, |report, note| format!("{report}\n[{note}]"));
    if succeeded { Ok(report) } else { Err(ToolError::new(report)) }
}

fn shell(script: &str, scope: &Scope) -> io::Result<(Command, Option<Confine>, Option<Aftermath>)> {
    let (gate, program) = (scope.gate(), ["bash", "-c", "--", script]);
    if !scope.access().sandboxed {
        let mut command = Command::new(program[0]);
        command.args(&program[1..]).current_dir(scope.workspace().root()).env_clear().envs(gate.environment());
        return Ok((command, None, None));
    }
    let Confined { command, confine, aftermath } = gate.with_policy(|policy, bounds| {
        gate.sandbox.confine(
            &program,
            gate.environment(),
            scope.access(),
            (bounds, &policy.hosts, gate.shelf().folder()),
        )
    })?;
    Ok((command, confine, Some(aftermath)))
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
