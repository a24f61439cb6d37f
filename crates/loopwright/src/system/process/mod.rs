//! Child processes, which outlive us only if they are allowed to detach.

mod capture;
mod colours;
mod job;
mod printed;
mod screen;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use capture::Capture;
pub use colours::Colours;
pub(crate) use job::Job;
pub(crate) use printed::{Printed, plain};
pub(crate) use system::{Keyboard, Reader, Streams, take_the_terminal};
pub use system::{program_command, shell, shell_command, system_program};
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

/// Time for helpers such as `>(tee log)` to finish by themselves once the command has exited.
const SETTLING: Duration = Duration::from_millis(100);
/// Time to empty the pipes. A process out of our reach could hold them open for ever.
const DRAINING: Duration = Duration::from_millis(100);

/// Puts a new process in the sandbox. It runs between fork and exec, so it may only make system calls.
pub(crate) type Confine = Box<dyn FnMut() -> io::Result<()> + Send + Sync>;

/// What a command reads from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// Its input is empty.
    None,
    /// A pipe, which stays open.
    Pipe,
    /// A terminal of its own, to which it also prints.
    Terminal,
}

/// A language of commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shell {
    /// On Windows, that of Git.
    Bash,
    /// On a Windows with no Bash.
    PowerShell,
}

/// Why a command is over.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Ending {
    /// It exited.
    Exited {
        /// How.
        status: ExitStatus,
        /// Processes that it had started were still there, and were ended.
        left_running: bool,
    },
    /// Its time ran out.
    TimedOut,
    /// It was told to stop.
    Stopped,
}

impl Ending {
    /// Whether it exited with 0.
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Exited { status, .. } if status.success())
    }
}

/// A command that is over, with what it printed.
pub struct Finished {
    /// Why it is over.
    pub ending: Ending,
    /// Its standard output.
    pub stdout: Capture,
    /// Its standard error.
    pub stderr: Capture,
}

/// Runs `command` outside the sandbox until it exits, `limit` passes or `stop` fires. Its input is the caller's to set.
///
/// None of its processes is left when this returns or is dropped.
pub async fn run(command: Command, limit: Duration, stop: &CancellationToken) -> io::Result<Finished> {
    run_confined(command, None, limit, stop).await
}

pub(crate) async fn run_confined(
    mut command: Command,
    confine: Option<Confine>,
    limit: Duration,
    stop: &CancellationToken,
) -> io::Result<Finished> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut job = Job::spawn(command, confine)?;
    let pipes = job.take_pipes();
    let (mut stdout, mut stderr) = (Capture::default(), Capture::default());

    let reading = async { _ = tokio::join!(stdout.fill(pipes.1), stderr.fill(pipes.2)) };
    let ending = alongside(&mut job, limit, stop, reading).await?;
    Ok(Finished { ending, stdout, stderr })
}

/// As [`run`], for a command that has been started, and whose output `reading` takes.
pub(crate) async fn alongside(
    job: &mut Job,
    limit: Duration,
    stop: &CancellationToken,
    reading: impl Future<Output = ()>,
) -> io::Result<Ending> {
    let is_read = AtomicBool::new(false);
    let mut supervising = std::pin::pin!(supervise(job, limit, stop, || is_read.load(Ordering::Relaxed)));
    let mut reading = std::pin::pin!(reading);
    tokio::select! {
        () = &mut reading => {
            is_read.store(true, Ordering::Relaxed);
            supervising.await
        }
        ending = &mut supervising => {
            let _ = timeout(DRAINING, reading).await;
            ending
        }
    }
}

async fn supervise(
    job: &mut Job,
    limit: Duration,
    stop: &CancellationToken,
    is_output_closed: impl Fn() -> bool,
) -> io::Result<Ending> {
    let ending = tokio::select! {
        status = job.wait() => {
            Ending::Exited { status: status?, left_running: job.leaves_processes(SETTLING, is_output_closed).await }
        }
        () = sleep(limit) => Ending::TimedOut,
        () = stop.cancelled() => Ending::Stopped,
    };
    job.end().await;
    Ok(ending)
}
