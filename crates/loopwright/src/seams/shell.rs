//! Running a shell command from a tool or a check, in the run's sandbox.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use loopwright_core::Access;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::policy::Mode;
use super::recording::CommandRecording;
use super::scope::Scope;
use crate::base::text::clip;
use crate::base::tool_error::ToolError;
use crate::records::changes::Role;
use crate::system::process::{self, Confine, Ending};
use crate::system::sandbox::{Aftermath, Announce, Confined, Launch};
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

impl Scope {
    /// Runs a Bash script in the workspace until it exits, `limit` passes or the task is stopped.
    ///
    /// Unless the mode is [`Full`](Mode::Full), the sandbox holds it to what the call declared: that of a read-only
    /// tool cannot write. Where there is no sandbox, it runs only if the call declared it with [`Access::runs`].
    pub async fn shell(&self, script: &str, limit: Duration) -> Result<Output, ToolError> {
        let recording = CommandRecording::new(self, script, self.is_confined(script), Role::Command);
        let recording = recording.begun().await.map_err(cannot_start)?;
        // The cleanup is dropped last, after the processes are gone.
        let (cleanup, command, confine) = self.prepare(script, &recording, None)?;
        let finished =
            process::run_confined(command, confine, limit, &recording.stop(self.stop())).await.map_err(cannot_start)?;
        let dropped = [finished.stdout.dropped(), finished.stderr.dropped()];
        let output = cleanup.finish(finished.ending, finished.stdout.into_text(), finished.stderr.into_text());
        recording.ask_if_stopped(script, self).await.map(|()| Output { dropped, ..output })
    }

    /// As [`shell`](Self::shell), for a command that goes on after the call has returned. A port that it listens on is
    /// published on the user's loopback, and the model gets the address in its inbox.
    pub fn spawn_shell(&self, script: &str) -> Result<Background, ToolError> {
        if self.run().session.is_remote {
            return Err(ToolError::new("Nothing can stay running here between calls. Run it without `background`."));
        }
        let recording = CommandRecording::new(self, script, self.is_confined(script), Role::Job);
        recording.begin().map_err(cannot_start)?;
        let inbox = self.inbox().clone();
        let announce = move |news: String| inbox.send("a port was published", format!("A job's {news}"));
        let (cleanup, mut command, confine) = self.prepare(script, &recording, Some(Box::new(announce)))?;
        let (output, written) = io::pipe()?;
        command.stdout(written.try_clone()?).stderr(written);
        let job = process::Job::spawn(command, confine).map_err(cannot_start)?;
        Ok(Background { job, output: Receiver::from_owned_fd(output.into())?, cleanup, recording })
    }

    fn is_confined(&self, script: &str) -> bool {
        let declared = &self.step().access;
        self.run().permissions.confines() && !(declared.unsandboxed && declared.runs.as_deref() == Some(script))
    }

    fn prepare(
        &self,
        script: &str,
        recording: &CommandRecording,
        on_published: Option<Announce>,
    ) -> Result<(Cleanup, Command, Option<Confine>), ToolError> {
        let (permissions, declared, root) = (&self.run().permissions, &self.step().access, self.workspace().root());
        let is_declared = declared.runs.as_deref() == Some(script);
        // The user has agreed to what one command asks for, and not to what any other might.
        let access = &Access {
            secrets: declared.secrets && is_declared,
            unsandboxed: declared.unsandboxed && is_declared,
            ..declared.clone()
        };
        let mut environment = permissions.command_environment(access);
        environment.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
        environment.push(("PWD".into(), root.into()));

        let (mut command, mut confine, aftermath) = if self.is_confined(script) {
            let (mut hosts, bounds) = permissions.with_policy(|policy, bounds| (policy.hosts.clone(), bounds.clone()));
            access.network.iter().flat_map(|wanted| wanted.split(',')).for_each(|host| _ = hosts.add(host));
            let (results, observers) = (permissions.spill.folder(), recording.observers());
            let launch =
                Launch { script, folder: root, access, bounds, hosts, results, environment, observers, on_published };
            let Confined { command, confine, aftermath } = permissions.sandbox.confine(launch).map_err(cannot_start)?;
            (command, confine, Some(aftermath))
        } else if permissions.mode() == Mode::Full || is_declared {
            // Their secrets are to be redacted from what it prints.
            permissions.with_policy(|_, bounds| permissions.sandbox.usually_masked(bounds));
            let mut command = Command::new("bash");
            command.args(["-c", "--", script]).current_dir(root).env_clear().envs(environment);
            (command, None, None)
        } else {
            return Err(ToolError::new("The command would run unasked with no sandbox; in a container, use mode full"));
        };
        command.stdin(Stdio::null());
        // The sandbox has a watch of its own.
        let watch = if aftermath.is_some() { None } else { recording.watch(&mut confine).map_err(cannot_start)? };
        Ok((Cleanup(aftermath, watch), command, confine))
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
                cleanup.pass_on(&buffer[..count], &mut on_output);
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
struct Cleanup(Option<Aftermath>, Option<Watch>);

impl Cleanup {
    fn finish(mut self, ending: Ending, stdout: String, stderr: String) -> Output {
        let Some(aftermath) = &mut self.0 else {
            let advice = "A command whose changes are watched cannot gain rights. To let it, add `# sudo` to its text.";
            let is_due =
                self.1.take().is_some() && [&stdout, &stderr].iter().any(|text| text.contains("no new privileges"));
            return Output {
                ending,
                stdout,
                stderr,
                dropped: [0; 2],
                is_success: ending.is_success(),
                notes: is_due.then(|| advice.to_owned()).into_iter().collect(),
            };
        };
        let undone = aftermath.undo();
        let [output, errors] = [&stdout, &stderr].map(|text| clip(text, SEARCHED_BYTES, |_| String::new()));
        // A command that succeeds may only be showing an error's words from a file.
        let errors = if ending.is_success() { errors } else { format!("{output}\n{errors}") };
        let notes = aftermath.notes(&output, &errors, !ending.is_success());
        let is_success = ending.is_success() && undone.is_empty();
        Output {
            ending,
            stdout: aftermath.redact(stdout),
            stderr: aftermath.redact(stderr),
            dropped: [0; 2],
            is_success,
            notes: [undone, notes].concat(),
        }
    }

    /// A piece of a job's output, and the notes that are due. A server that never ends would otherwise get none.
    fn pass_on(&self, output: &[u8], to: &mut impl FnMut(&[u8])) {
        let Some(aftermath) = &self.0 else { return to(output) };
        match str::from_utf8(output) {
            Ok(text) => to(aftermath.redact(text.to_owned()).as_bytes()),
            Err(_) => to(output),
        }
        if output.ends_with(b"\n") {
            aftermath.notes("", "", false).iter().for_each(|note| to(format!("[{note}]\n").as_bytes()));
        }
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.0.as_mut().map(Aftermath::undo);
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
