//! Recording what a command changes: by watching it where that works, and else by a scan before and after.

use std::io;
use std::time::Duration;

use loopwright_core::Question;
use tokio::process::Command;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::scope::{Scope, Suspension};
use crate::base::tool_error::ToolError;
use crate::records::changes::{Objection, Recording, Role};
use crate::system::process::{self, Confine, Finished};
use crate::system::watch::{self, Observer, Watch};

/// How the reason of a question starts whose approval lets a command destroy what cannot be kept.
pub(crate) const CANNOT_RESTORE: &str = "rewind could not restore";
/// A watched process cannot gain rights, so a command that names one of these is scanned instead.
const GAINING_RIGHTS: [&str; 4] = ["sudo", "su", "doas", "pkexec"];

/// The recording of one command, if its call has one.
#[derive(Clone, Default)]
pub(super) struct CommandRecording {
    recording: Option<Recording>,
    is_watched: bool,
}

impl CommandRecording {
    pub fn new(scope: &Scope, script: &str, is_sandboxed: bool, role: Role) -> Self {
        let Some(recorder) = &scope.step().recorder else { return Self::default() };
        let mut words = script.split(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter));
        let gains_rights =
            !is_sandboxed && !watch::can_watch_sudo() && words.any(|word| GAINING_RIGHTS.contains(&word));
        Self { recording: Some(recorder.command(role)), is_watched: watch::problem().is_none() && !gains_rights }
    }

    /// Blocks for the first scan, unless the command is watched.
    fn begin(&self) -> io::Result<()> {
        self.recording
            .iter()
            .filter(|_| !self.is_watched)
            .try_for_each(Recording::scan_workspace)
            .map_err(io::Error::other)
    }

    pub async fn begun(self) -> io::Result<Self> {
        if self.is_watched || self.recording.is_none() {
            return Ok(self);
        }
        spawn_blocking(move || self.begin().map(|()| self)).await?
    }

    pub fn observers(&self) -> Vec<Box<dyn Observer>> {
        self.recording.iter().filter(|_| self.is_watched).map(Recording::observer).collect()
    }

    /// Starts the watch, and has it put on the command after whatever `confine` does.
    pub fn watch(&self, confine: &mut Option<Confine>) -> io::Result<Option<Watch>> {
        let observers = self.observers();
        if observers.is_empty() {
            return Ok(None);
        }
        let ((watch, mut install), mut first) = (Watch::start(observers)?, confine.take());
        *confine = Some(Box::new(move || first.as_mut().map_or(Ok(()), |first| first()).and_then(|()| install())));
        Ok(Some(watch))
    }

    /// Fires with `stop`, and when the command is about to do what needs the user's word.
    pub fn stop(&self, stop: &CancellationToken) -> CancellationToken {
        let either = stop.child_token();
        self.recording.iter().for_each(|recording| recording.on_objection(either.clone()));
        either
    }

    /// If the command was stopped, undoes its work and gives the reasons to ask.
    async fn take_back(&self, show: impl Fn(&std::path::Path) -> String) -> Option<Vec<String>> {
        let recording = self.recording.clone()?;
        let reason = match recording.objection()? {
            Objection::History(folder) => format!("it would delete the git history in {}", show(folder)),
            Objection::Loss(path, why) => format!("{CANNOT_RESTORE} {}: {}", show(path), why.text()),
            Objection::Store(problem) => format!("{CANNOT_RESTORE} what it changes: {problem}"),
        };
        let left = spawn_blocking(move || recording.take_back()).await.unwrap_or_else(|crash| Some(crash.to_string()));
        Some([reason].into_iter().chain(left).collect())
    }

    /// Fails if the command was stopped. Its call then comes back with a question, and runs again if that is approved.
    pub async fn ask_if_stopped(&self, script: &str, scope: &Scope) -> Result<(), ToolError> {
        let Some(reasons) = self.take_back(|path| scope.workspace().show(path)).await else { return Ok(()) };
        let error = ToolError::new(format!("The command was stopped and undone, because {}.", reasons.join(", and ")));
        let action =
            format!("run: {script}\n(it was stopped and its changes to files were undone; it would start again)");
        scope.outputs().suspension = Some(Suspension::Question(Question { action, reasons, ..Question::default() }));
        Err(error)
    }

    pub fn leaves_a_service(&self) {
        self.recording
            .iter()
            .for_each(|recording| recording.add_gap("a detached process goes on, and is no longer watched"));
    }

    /// Keeps the record open when its call ends.
    pub fn outlast_the_call(&self) {
        self.recording.iter().for_each(Recording::outlast_the_call);
    }

    /// Closes a job's record, and gives what the model must hear. Nobody can be asked about a job that is under way.
    pub async fn end_job(&self) -> Vec<String> {
        let stopped = self.take_back(|path| path.display().to_string()).await.map(|reasons| {
            format!(
                "It was stopped, because {}. Run it without `background` to have the user asked.",
                reasons.join(", and ")
            )
        });
        let Some(recording) = self.recording.clone() else { return Vec::new() };
        let warnings = spawn_blocking(move || recording.close()).await.unwrap_or_default();
        stopped.into_iter().chain(warnings).collect()
    }
}

impl Scope {
    /// As [`process::run`], and what the program changes in the files counts as this call's work. It is for programs
    /// of your own choice: it runs outside the sandbox, and nobody is asked about it.
    pub async fn run_program(
        &self,
        command: Command,
        limit: Duration,
        stop: &CancellationToken,
    ) -> io::Result<Finished> {
        let program = command.as_std();
        let words: Vec<_> =
            [program.get_program()].into_iter().chain(program.get_args()).map(|word| word.to_string_lossy()).collect();
        let (recording, mut confine) =
            (CommandRecording::new(self, &words.join(" "), false, Role::Trusted).begun().await?, None);
        let _watch = recording.watch(&mut confine)?;
        process::run_confined(command, confine, limit, stop).await
    }
}
