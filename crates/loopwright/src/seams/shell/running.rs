//! A command from its start to its end, whether its call waits for it or it becomes a job.

use std::io;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, MaybeDone, maybe_done};
use tokio_util::sync::CancellationToken;

use super::console::Console;
use crate::base::tool_error::ToolError;
use crate::seams::recording::CommandRecording;
use crate::seams::scope::Scope;
use crate::system::process::{self, Colours, Ending, Job, Reader};
use crate::system::sandbox::Aftermath;
use crate::system::watch::Watch;

/// A command that is over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// Why it is over.
    pub ending: Ending,
    /// What it printed on both streams, in order and as plain text, less what [`Console::read`] has given. Past 2 MB,
    /// the middle is left out and a line says so.
    pub text: String,
    /// What the model should know besides, such as what the sandbox blocked and how that can be allowed.
    pub notes: Vec<String>,
    /// It exited with 0, and the sandbox undid none of its work.
    pub is_success: bool,
    /// The ids of the processes that it has detached, which go on.
    pub detached: Vec<i32>,
    /// The colours that were taken out of the start and the end of its text.
    pub colours: Colours,
}

/// How a command ended, and the processes that it detached.
type End = (Ending, Vec<i32>);

/// A command that has been started. Dropping this kills it.
pub struct Running {
    // Fields drop in this order, so the processes are gone before the cleanup.
    supervising: MaybeDone<BoxFuture<'static, io::Result<End>>>,
    cleanup: Cleanup,
    recording: CommandRecording,
    became_a_job: CancellationToken,
}

impl Running {
    pub(super) fn new(
        mut job: Job,
        mut output: Reader,
        cleanup: Cleanup,
        recording: CommandRecording,
        became_a_job: CancellationToken,
    ) -> Self {
        let (console, stop) = (cleanup.console.clone(), recording.stop(cleanup.console.stop_token()));
        let supervising = async move {
            let mut piece = Vec::new();
            let reading = async {
                while output.read(&mut piece).await {
                    console.print(&piece);
                    // A flood would otherwise use up each turn of the task, and no timer beside it would fire.
                    tokio::task::yield_now().await;
                }
            };
            let ending = process::alongside(&mut job, Duration::MAX, &stop, reading).await?;
            let detached = job.detached();
            if !detached.is_empty() {
                output.discard()?;
            }
            Ok((ending, detached))
        };
        Self { supervising: maybe_done(supervising.boxed()), cleanup, recording, became_a_job }
    }

    /// Its input and output.
    pub fn console(&self) -> &Console {
        &self.cleanup.console
    }

    /// Lets it run until `enough` is ready, and tells whether it is over by then. If the task is stopped, so is it.
    pub async fn wait_until(&mut self, scope: &Scope, enough: impl Future<Output = ()>) -> bool {
        let console = self.console().clone();
        tokio::select! {
            biased;
            () = &mut self.supervising => {}
            () = scope.stop().cancelled() => {
                self.console().stop();
                (&mut self.supervising).await;
            }
            () = enough => return false,
            never = console.show(scope) => match never {},
        }
        true
    }

    /// Ends it within its call, as having timed out if it still runs.
    pub async fn finish(mut self, scope: &Scope) -> Result<Output, ToolError> {
        let output = self.end(Duration::ZERO).await?;
        self.recording.ask_if_stopped(self.console().script(), scope).await.map(|()| output)
    }

    /// Has it go on after its call, for at most `limit`. What it changes is still recorded. A port that it listens on
    /// is published on the user's loopback, and the model gets the address in its inbox.
    pub fn into_job(mut self, limit: Duration) -> impl Future<Output = io::Result<Output>> + use<> {
        self.recording.outlast_the_call();
        self.became_a_job.cancel();
        async move {
            let mut output = self.end(limit).await?;
            output.notes.extend(self.recording.end_job().await);
            Ok(output)
        }
    }

    async fn end(&mut self, patience: Duration) -> io::Result<Output> {
        let is_late = tokio::time::timeout(patience, &mut self.supervising).await.is_err();
        self.console().stop();
        (&mut self.supervising).await;
        let ended = std::pin::Pin::new(&mut self.supervising).take_output().expect("it has just been awaited");
        let (ending, detached) = ended?;
        if !detached.is_empty() {
            self.recording.leaves_a_service();
        }
        let ending = if is_late && matches!(ending, Ending::Stopped) { Ending::TimedOut } else { ending };
        self.cleanup.finish(ending, detached)
    }
}

/// Undoes what a confined command must not leave behind, however it comes to an end.
pub(super) struct Cleanup {
    pub console: Console,
    /// That of a command outside the sandbox.
    pub watch: Option<Watch>,
    pub only_reads: bool,
}

impl Cleanup {
    fn finish(&mut self, ending: Ending, detached: Vec<i32>) -> io::Result<Output> {
        let (printed, mut notes, mut is_success) = (self.console.ends_of_output(), Vec::new(), ending.is_success());
        self.console.close_input();
        if let Some(aftermath) = &mut *self.console.aftermath() {
            notes = aftermath.undo();
            is_success &= notes.is_empty();
            // A command that only reads may be showing an error's words from a file.
            let errors = if self.only_reads && ending.is_success() { "" } else { &printed };
            notes.extend(aftermath.notes(&printed, errors, !ending.is_success()));
        }
        if let Some(watch) = self.watch.take() {
            let advice = "A command whose changes are watched cannot gain rights. To let it, add `# sudo` to its text.";
            notes.extend(printed.contains("no new privileges").then(|| advice.to_owned()));
            if !detached.is_empty() {
                watch.release()?;
            }
        }
        Ok(Output { ending, text: self.console.unread(), notes, is_success, detached, colours: self.console.colours() })
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.console.aftermath().as_mut().map(Aftermath::undo);
    }
}
