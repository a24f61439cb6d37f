//! A running command, with everything that it starts.

use std::io;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

use super::Confine;
use super::family::{Family, Mark};
use super::guardian::Guardian;
use super::streams::FileId;

/// Time between asking processes to end and killing them.
const GRACE: Duration = Duration::from_millis(400);
const TIME_TO_DIE: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(5);

/// A command in a session of its own, so without our terminal. Dropping it kills all of its processes.
pub(crate) struct Job {
    /// The first process, for its pipes and its exit status.
    pub child: Child,
    family: Family,
    /// `None` once every process is gone, when their ids may pass to strangers and must not be signalled.
    guardian: Option<Guardian>,
    /// Its output, if processes may detach from it.
    output: Option<FileId>,
}

impl Job {
    /// Starts `command`, whose program, environment and pipes are the caller's choice.
    pub fn spawn(mut command: Command, mut confine: Option<Confine>) -> io::Result<Self> {
        let mark = Mark::random();
        let guardian = Guardian::spawn(mark)?;
        let enlist = guardian.enlister()?;
        // SAFETY: between fork and exec the closure only makes system calls. It neither allocates nor locks.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(move || {
                let session = rustix::process::setsid()?;
                mark.put_on_this_process();
                enlist(session)?;
                confine.as_mut().map_or(Ok(()), |confine| confine())
            });
        }
        let child = command.spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let leader = leader.ok_or_else(|| io::Error::other("the new process has no id"))?;
        Ok(Self {
            child,
            family: Family { leader, mark, spares_detached_from: None },
            guardian: Some(guardian),
            output: None,
        })
    }

    /// If the command exits by itself, a process that has detached will be left alone. `output` is where it prints.
    pub fn let_detach_from(&mut self, output: FileId) {
        self.output = Some(output);
    }

    /// For a command that has exited: whether, after `patience`, processes are left that must be ended.
    pub async fn leaves_processes(&mut self, patience: Duration) -> bool {
        if self.ends_within(patience).await {
            return false;
        }
        self.family.spares_detached_from = self.output;
        !self.ends_within(Duration::ZERO).await
    }

    /// The ids of the processes that were left alone.
    pub fn detached(&self) -> Vec<i32> {
        self.family.spared().map(Pid::as_raw_pid).collect()
    }

    /// Waits up to `patience` for every process to be gone, and tells whether they are.
    pub async fn ends_within(&mut self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while self.guardian.is_some() {
            if !matches!(self.child.try_wait(), Ok(None)) && !self.family.is_alive() {
                self.guardian = None;
            } else if Instant::now() < deadline {
                sleep(POLL).await;
            } else {
                return false;
            }
        }
        true
    }

    /// Asks every process to end, then kills those that did not. Takes half a second at most.
    pub async fn end(&mut self) {
        for (signal, patience) in [(Signal::TERM, GRACE), (Signal::KILL, TIME_TO_DIE)] {
            self.signal(signal);
            self.ends_within(patience).await;
        }
    }

    fn signal(&self, signal: Signal) {
        if self.guardian.is_some() {
            self.family.signal(signal);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
