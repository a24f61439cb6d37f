//! Running a shell command from a tool or a check, in the run's sandbox.

use std::io;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use loopwright_core::Access;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::permissions::Permissions;
use super::policy::Mode;
use super::recording::CommandRecording;
use super::scope::Scope;
use crate::base::text::clip;
use crate::base::tool_error::ToolError;
use crate::records::changes::Role;
use crate::system::process::{self, Confine, Ending};
use crate::system::sandbox::{Aftermath, Confined, Network};
use crate::system::watch::Watch;

/// How much of a command's output is searched for signs that the sandbox was in its way.
const SEARCHED_BYTES: usize = 30_000;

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

/// A command that is over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// Why it is over.
    pub ending: Ending,
    /// Its standard output. Past 2 MB, the middle is left out and a line says so.
    pub stdout: String,
    /// Its standard error, likewise.
    pub stderr: String,
    /// How many bytes were left out of each of the two.
    pub dropped: [u64; 2],
    /// What the model should know besides, such as what the sandbox blocked and how that can be allowed.
    pub notes: Vec<String>,
    /// It exited with 0, and the sandbox undid none of its work.
    pub is_success: bool,
}

/// From the first background command on, a conversation's commands share one loopback, so that they can reach a
/// server that it runs.
#[derive(Default)]
struct SharedNetwork(OnceLock<Arc<Network>>);

impl Scope {
    /// Runs a Bash script in the workspace until it exits, `limit` passes or the task is stopped.
    ///
    /// Unless the mode is [`Full`](Mode::Full), the sandbox holds it to what the call declared: that of a read-only
    /// tool cannot write. Where there is no sandbox, it runs only if the call declared it with [`Access::runs`].
    pub async fn shell(&self, script: &str, limit: Duration) -> Result<Output, ToolError> {
        let recording = CommandRecording::new(self, script, self.run().permissions.confines(), Role::Command);
        let recording = recording.begun().await.map_err(cannot_start)?;
        // The cleanup is dropped last, after the processes are gone.
        let (cleanup, command, confine) = self.prepare(script, &recording)?;
        let finished =
            process::run_confined(command, confine, limit, &recording.stop(self.stop())).await.map_err(cannot_start)?;
        let dropped = [finished.stdout.dropped(), finished.stderr.dropped()];
        let output = cleanup.finish(finished.ending, finished.stdout.into_text(), finished.stderr.into_text());
        recording.ask_if_stopped(script, self).await.map(|()| Output { dropped, ..output })
    }

    /// As [`shell`](Self::shell), for a command that goes on after the call has returned.
    pub fn spawn_shell(&self, script: &str) -> Result<Background, ToolError> {
        if self.run().session.is_remote {
            return Err(ToolError::new("Nothing can stay running here between calls. Run it without `background`."));
        }
        let network = self.conversation_state::<SharedNetwork>();
        if self.run().permissions.confines() && network.0.get().is_none() {
            let _ = network.0.set(Arc::new(Network::new().map_err(cannot_start)?));
        }
        let recording = CommandRecording::new(self, script, self.run().permissions.confines(), Role::Job);
        recording.begin().map_err(cannot_start)?;
        let (cleanup, mut command, confine) = self.prepare(script, &recording)?;
        let (output, written) = io::pipe()?;
        command.stdout(written.try_clone()?).stderr(written);
        let job = process::Job::spawn(command, confine).map_err(cannot_start)?;
        Ok(Background { job, output: Receiver::from_owned_fd(output.into())?, cleanup, recording })
    }

    fn prepare(
        &self,
        script: &str,
        recording: &CommandRecording,
    ) -> Result<(Cleanup, Command, Option<Confine>), ToolError> {
        let (permissions, declared) = (&self.run().permissions, &self.step().access);
        let (program, root) = (["bash", "-c", "--", script], self.workspace().root());
        let (mut command, mut confine, aftermath) = if permissions.confines() {
            let access = Access { sandboxed: true, ..declared.clone() };
            let network = self.conversation_state::<SharedNetwork>().0.get().cloned();
            let confined = permissions.with_policy(|policy, bounds| {
                let grants = (bounds, &policy.hosts, permissions.spill.folder());
                permissions.sandbox.confine(&program, self.environment(), &access, grants, network)
            });
            let Confined { command, confine, aftermath } = confined.map_err(cannot_start)?;
            (command, confine, Some(aftermath))
        } else if permissions.mode() == Mode::Full || declared.runs.as_deref() == Some(script) {
            let mut command = Command::new(program[0]);
            command.args(&program[1..]).current_dir(root).env_clear().envs(self.environment());
            (command, None, None)
        } else {
            return Err(ToolError::new("The command would run unasked with no sandbox; in a container, use mode full"));
        };
        command.envs(UNATTENDED).env("PWD", root).stdin(Stdio::null());
        let watch = recording.watch(&mut confine).map_err(cannot_start)?;
        Ok((Cleanup(permissions.clone(), aftermath, watch), command, confine))
    }
}

/// A command that runs in the background. Dropping this kills it.
pub struct Background {
    job: process::Job,
    output: Receiver,
    cleanup: Cleanup,
    recording: CommandRecording,
}

impl Background {
    /// Hands what it prints, on either stream, to `on_output` until it exits, `limit` passes or `stop` fires. The
    /// [`Output`] has only the end of that, as its `stdout`.
    pub async fn wait(
        self,
        limit: Duration,
        stop: &CancellationToken,
        mut on_output: impl FnMut(&[u8]),
    ) -> io::Result<Output> {
        let Self { recording, cleanup, job, mut output } = self;
        let (mut buffer, mut tail) = (vec![0; 64 << 10], Vec::new());
        let reading = async {
            while let Ok(count @ 1..) = output.read(&mut buffer).await {
                on_output(&buffer[..count]);
                tail.extend(&buffer[..count]);
                tail.drain(..tail.len().saturating_sub(SEARCHED_BYTES));
            }
        };
        let ending = process::alongside(job, limit, &recording.stop(stop), reading).await?;
        let mut output = cleanup.finish(ending, String::from_utf8_lossy(&tail).into_owned(), String::new());
        output.notes.extend(recording.end_job().await);
        Ok(output)
    }
}

/// Undoes what a confined command must not leave behind, however it comes to an end.
struct Cleanup(Arc<Permissions>, Option<Aftermath>, Option<Watch>);

impl Cleanup {
    fn finish(mut self, ending: Ending, stdout: String, stderr: String) -> Output {
        // A command that succeeds may only be showing an error's words from a file.
        let errors = [if ending.is_success() { "" } else { &stdout }, &stderr];
        let errors = errors.map(|text| clip(text, SEARCHED_BYTES, |_| String::new())).concat();
        let mut hints: Vec<String> = self.1.iter().flat_map(|aftermath| aftermath.hints(&errors)).collect();
        if self.2.take().is_some() && self.1.is_none() && errors.contains("no new privileges") {
            hints.push(
                "A command whose changes are watched cannot gain rights. To let it, add `# sudo` to its text."
                    .to_owned(),
            );
        }
        let undone = self.undo();
        Output {
            ending,
            stdout,
            stderr,
            dropped: [0; 2],
            is_success: ending.is_success() && undone.is_empty(),
            notes: [undone, hints].concat(),
        }
    }

    fn undo(&mut self) -> Vec<String> {
        let Some(aftermath) = self.1.take() else { return Vec::new() };
        self.0.with_policy(|_, bounds| self.0.sandbox.conclude(&aftermath, bounds))
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.undo();
    }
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
