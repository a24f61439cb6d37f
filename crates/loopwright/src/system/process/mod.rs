//! Child processes, which outlive us only if they are allowed to detach.

mod capture;
mod colours;
mod family;
mod guardian;
mod job;
mod printed;
mod programs;
mod screen;
mod streams;

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use capture::Capture;
pub use colours::Colours;
pub(crate) use job::Job;
pub(crate) use printed::{Printed, plain};
pub use programs::system_program;
pub use streams::Input;
pub(crate) use streams::{Streams, collects_lines, discard, take_the_terminal};

/// Time for helpers such as `>(tee log)` to finish by themselves once the command has exited.
const SETTLING: Duration = Duration::from_millis(100);
/// Time to empty the pipes. A process out of our reach could hold them open for ever.
const DRAINING: Duration = Duration::from_millis(100);

/// Puts a new process in the sandbox. It runs between fork and exec, so it may only make system calls.
pub(crate) type Confine = Box<dyn FnMut() -> io::Result<()> + Send + Sync>;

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
    let pipes = (job.child.stdout.take(), job.child.stderr.take());
    let (mut stdout, mut stderr) = (Capture::default(), Capture::default());

    let reading = async { _ = tokio::join!(stdout.fill(pipes.0), stderr.fill(pipes.1)) };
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
    let (mut reading, mut supervising) = (std::pin::pin!(reading), std::pin::pin!(supervise(job, limit, stop)));
    tokio::select! {
        () = &mut reading => supervising.await,
        ending = &mut supervising => {
            let _ = timeout(DRAINING, reading).await;
            ending
        }
    }
}

async fn supervise(job: &mut Job, limit: Duration, stop: &CancellationToken) -> io::Result<Ending> {
    let ending = tokio::select! {
        status = job.child.wait() => Ending::Exited { status: status?, left_running: job.leaves_processes(SETTLING).await },
        () = sleep(limit) => Ending::TimedOut,
        () = stop.cancelled() => Ending::Stopped,
    };
    job.end().await;
    Ok(ending)
}
