//! Processes on Linux and macOS. A command has a session of its own, and a guardian that outlives us.

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod family;
#[cfg(not(target_os = "linux"))]
#[path = "macos.rs"]
mod family;
mod guardian;
mod programs;
mod streams;

use std::io;
use std::process::ExitStatus;

use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};

use super::Confine;
use family::{Family, Mark};
use guardian::Guardian;
pub use programs::{program_command, shell, shell_command, system_program};
pub(crate) use streams::{Keyboard, Reader, Streams, TheirEnds, take_the_terminal};

/// All processes of one command.
pub(super) struct Processes {
    child: Child,
    family: Family,
    /// `None` once every process is gone, when their ids may pass to strangers and must not be signalled.
    guardian: Option<Guardian>,
    output: Option<TheirEnds>,
}

impl Processes {
    pub fn spawn(mut command: Command, mut confine: Option<Confine>, output: Option<TheirEnds>) -> io::Result<Self> {
        let mark = Mark::random();
        let guardian = Guardian::spawn(mark)?;
        let enlist = guardian.enlister()?;
        // SAFETY: between fork and exec the closure only makes system calls. It neither allocates nor locks.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(move || {
                let session = rustix::process::setsid()?;
                // Under `nohup` every process would inherit the sign of one that has detached itself.
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                mark.put_on_this_process();
                enlist(session)?;
                confine.as_mut().map_or(Ok(()), |confine| confine())
            });
        }
        let child = command.spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let leader = leader.ok_or_else(|| io::Error::other("the new process has no id"))?;
        Ok(Self { child, family: Family::new(leader, mark), guardian: Some(guardian), output })
    }

    pub fn child(&mut self) -> Option<&mut Child> {
        Some(&mut self.child)
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Those that are spared do not count.
    pub fn are_gone(&mut self) -> bool {
        if self.guardian.is_some() && !matches!(self.child.try_wait(), Ok(None)) && !self.family.is_alive() {
            self.guardian = None;
        }
        self.guardian.is_none()
    }

    pub fn spare_detached(&mut self, is_output_closed: bool) {
        if let Some(output) = self.output {
            self.family.spare_detached(output, is_output_closed);
        }
    }

    pub fn spared(&self) -> Vec<i32> {
        self.family.spared()
    }

    pub fn ask_to_end(&self) {
        self.signal(Signal::TERM);
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        if self.guardian.is_some() {
            self.family.signal(signal);
        }
    }
}
