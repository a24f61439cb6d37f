//! Running a shell command from a tool or a check, in the run's sandbox.

mod console;
mod environment;
mod running;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use loopwright_core::Access;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

pub use console::Console;
pub use running::{Output, Running};

use super::policy::Mode;
use super::recording::CommandRecording;
use super::scope::Scope;
use crate::base::text::notice;
use crate::base::tool_error::ToolError;
use crate::records::changes::Role;
use crate::system::process::{Confine, Input, Job, Streams, shell_command, take_the_terminal};
use crate::system::sandbox::{Aftermath, Announce, Confined, Launch};
use running::Cleanup;

impl Scope {
    /// Runs a Bash script in the workspace until it exits, `limit` passes or the task is stopped. None of its processes
    /// is left.
    ///
    /// Unless the mode is [`Full`](Mode::Full), the sandbox holds it to what the call declared: that of a read-only
    /// tool cannot write. Where there is no sandbox, it runs only if the call declared it with [`Access::runs`].
    pub async fn shell(&self, script: &str, limit: Duration) -> Result<Output, ToolError> {
        let mut running = self.start(script, Input::None, false).await?;
        running.wait_until(self, tokio::time::sleep(limit)).await;
        running.finish(self).await
    }

    /// As [`shell`](Self::shell), for a command that may go on after the call has returned. Outside the sandbox, a
    /// process that it detaches goes on for good.
    pub async fn spawn_shell(&self, script: &str, input: Input) -> Result<Running, ToolError> {
        self.start(script, input, self.can_keep_processes()).await
    }

    /// Whether a process can be kept for a later call. It cannot where that may run on another machine.
    pub fn can_keep_processes(&self) -> bool {
        !self.run().session.is_remote
    }

    async fn start(&self, script: &str, input: Input, may_detach: bool) -> Result<Running, ToolError> {
        let recording = CommandRecording::new(self, script, self.is_confined(script), Role::Command);
        let recording = recording.begun().await.map_err(cannot_start)?;
        let (inbox, became_a_job) = (self.inbox().clone(), CancellationToken::new());
        let tell = Box::new(move |news: String| inbox.send("a port was published", notice(&format!("A job's {news}"))));
        let announce = Announce { from: became_a_job.clone(), tell };
        let (mut command, mut confine, aftermath) = self.prepare(script, input, &recording, announce)?;

        // The sandbox has a watch of its own.
        let watch = if aftermath.is_some() { None } else { recording.watch(&mut confine).map_err(cannot_start)? };
        let (is_confined, declared) = (aftermath.is_some(), &self.step().access);
        let root = aftermath.as_ref().and_then(Aftermath::root).unwrap_or_else(|| PathBuf::from("/"));
        let Streams { input: keyboard, output, theirs } =
            Streams::of(&mut command, input, &root).map_err(cannot_start)?;
        let console = Console::new(script, input, keyboard, aftermath, !is_confined || declared.secrets);
        let cleanup = Cleanup { console, watch, only_reads: !declared.changes_things() };
        let job = Job::spawn_on(theirs, command, confine, may_detach && !is_confined).map_err(cannot_start)?;
        Ok(Running::new(job, output, cleanup, recording, became_a_job))
    }

    fn is_confined(&self, script: &str) -> bool {
        let declared = &self.step().access;
        self.run().permissions.confines() && !(declared.unsandboxed && declared.runs.as_deref() == Some(script))
    }

    fn prepare(
        &self,
        script: &str,
        input: Input,
        recording: &CommandRecording,
        announce: Announce,
    ) -> Result<(Command, Option<Confine>, Option<Aftermath>), ToolError> {
        let (permissions, declared, root) = (&self.run().permissions, &self.step().access, self.workspace().root());
        let is_declared = declared.runs.as_deref() == Some(script);
        // The user has agreed to what one command asks for, and not to what any other might.
        let access = &Access {
            secrets: declared.secrets && is_declared,
            unsandboxed: declared.unsandboxed && is_declared,
            ..declared.clone()
        };
        let mut environment = permissions.command_environment(access);
        environment::adjust(&mut environment, input);
        environment.push(("PWD".into(), root.into()));

        let (command, confine, aftermath) = if self.is_confined(script) {
            let (mut hosts, bounds) = permissions.with_policy(|policy, bounds| (policy.hosts.clone(), bounds.clone()));
            access.network.iter().flat_map(|wanted| wanted.split(',')).for_each(|host| _ = hosts.add(host));
            let (results, observers, on_published) =
                (permissions.spill.folder(), recording.observers(), Some(announce));
            let launch =
                Launch { script, folder: root, access, bounds, hosts, results, environment, observers, on_published };
            let Confined { command, confine, aftermath } = permissions.sandbox.confine(launch).map_err(cannot_start)?;
            (command, confine, Some(aftermath))
        } else if permissions.mode() == Mode::Full || is_declared {
            // Their secrets are to be redacted from what it prints.
            permissions.with_policy(|_, bounds| permissions.sandbox.usually_masked(bounds));
            let mut command = shell_command("bash", script, environment);
            command.current_dir(root);
            (command, None, None)
        } else {
            return Err(ToolError::new("The command would run unasked with no sandbox; in a container, use mode full"));
        };
        // A sandbox that starts the program itself also gives it the terminal.
        Ok((command, confine.or_else(|| Some(Box::new(take_the_terminal))), aftermath))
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
