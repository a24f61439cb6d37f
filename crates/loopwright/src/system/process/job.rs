//! A running command, with everything that it starts.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{Instant, sleep};

use super::Confine;
use super::system::{Processes, TheirEnds};

/// Time between asking processes to end and killing them.
const GRACE: Duration = Duration::from_millis(400);
const TIME_TO_DIE: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(5);

/// A command that is cut off from our terminal. Dropping it kills all of its processes, and so does our own death.
pub(crate) struct Job {
    processes: Processes,
    may_detach: bool,
}

impl Job {
    /// Starts `command`, whose program, environment and pipes are the caller's choice.
    pub fn spawn(command: Command, confine: Option<Confine>) -> io::Result<Self> {
        Ok(Self { processes: Processes::spawn(command, confine, None)?, may_detach: false })
    }

    /// Starts a command that has been connected to [`Streams`](super::Streams). With `may_detach`, if it exits by
    /// itself, a process that has detached is left alone.
    pub fn spawn_on(ends: TheirEnds, command: Command, confine: Option<Confine>, may_detach: bool) -> io::Result<Self> {
        Ok(Self { processes: Processes::spawn(command, confine, Some(ends))?, may_detach })
    }

    /// Our ends of the streams that the caller made pipes.
    pub fn take_pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        let child = self.processes.child();
        child.map(|child| (child.stdin.take(), child.stdout.take(), child.stderr.take())).unwrap_or_default()
    }

    /// Waits for its first process.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.processes.wait().await
    }

    /// For a command that has exited: whether, after `patience`, processes are left that must be ended.
    pub async fn leaves_processes(&mut self, patience: Duration, is_output_closed: impl Fn() -> bool) -> bool {
        if self.ends_within(patience).await {
            return false;
        }
        if self.may_detach {
            self.processes.spare_detached(is_output_closed());
        }
        !self.ends_within(Duration::ZERO).await
    }

    /// The ids of the processes that were left alone.
    pub fn detached(&self) -> Vec<i32> {
        self.processes.spared()
    }

    /// Waits up to `patience` for every process to be gone, and tells whether they are.
    pub async fn ends_within(&mut self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while !self.processes.are_gone() {
            if Instant::now() >= deadline {
                return false;
            }
            sleep(POLL).await;
        }
        true
    }

    /// Asks every process to end, then kills those that did not. Takes half a second at most.
    pub async fn end(&mut self) {
        self.processes.ask_to_end();
        self.ends_within(GRACE).await;
        self.processes.kill();
        self.ends_within(TIME_TO_DIE).await;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.processes.kill();
    }
}
