//! Watching through seccomp's user notifications.

mod calls;
mod filter;
pub(crate) mod guard;
mod release;
mod supervisor;
mod thread;

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use rustix::fs::{Mode, OFlags};

use super::{Action, Attempt, Observer, Verdict};
use crate::system::process::Confine;
pub(crate) use thread::Syscall;

/// The supervisor of one command. Once this is dropped, a process that is left can no longer change files.
pub(crate) struct Watch {
    stop: PipeWriter,
    supervisor: Option<JoinHandle<Option<Arc<OwnedFd>>>>,
}

impl Watch {
    /// The function must be the last thing that the command's first process does before `exec`.
    pub fn start(observers: Vec<Box<dyn Observer>>) -> io::Result<(Self, Confine)> {
        Self::guarded(None, observers)
    }

    /// As [`start`](Self::start), with a guard that rules on each call first.
    pub fn guarded(
        guard: Option<Box<dyn guard::Guard>>,
        observers: Vec<Box<dyn Observer>>,
    ) -> io::Result<(Self, Confine)> {
        let ((ours, theirs), (stopped, stop)) = (UnixStream::pair()?, io::pipe()?);
        let program = filter::program(guard.is_some());
        let supervisor = std::thread::Builder::new()
            .name("loopwright-watch".to_owned())
            .spawn(move || supervisor::run(&ours, &stopped, guard, observers))?;
        Ok((Self { stop, supervisor: Some(supervisor) }, Box::new(move || filter::install(program, &theirs))))
    }

    /// Stops watching, and lets the processes that are left go on as they please, also once we are gone.
    pub fn release(mut self) -> io::Result<()> {
        self.stop().map_or(Ok(()), |listener| release::hand_over(&listener))
    }

    /// Gives the listener.
    fn stop(&mut self) -> Option<Arc<OwnedFd>> {
        let supervisor = self.supervisor.take()?;
        // Closing the pipe is not enough while a child that is being started shares it.
        let _ = rustix::io::write(&self.stop, &[0]);
        supervisor.join().ok()?
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Observer for mpsc::Sender<Action> {
    fn before(&mut self, attempt: &Attempt) -> Verdict {
        let _ = self.send(attempt.action.clone());
        Verdict::Allow
    }
}

pub(super) fn probe() -> Result<(), String> {
    let (sender, seen) = mpsc::channel();
    let trial = Watch::start(vec![Box::new(sender)]).and_then(|(_watch, install)| {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", ": > /dev/null"]).env_clear().stdin(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(install) }.status()
    });
    let expected = Action::Write { path: "/dev/null".into(), only_appends: false };
    match trial {
        Ok(status) if status.success() && seen.try_iter().any(|action| action == expected) => Ok(()),
        Ok(_) => Err("Linux does not let this user look into a command's system calls".to_owned()),
        Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
            Err("another program already watches this one's system calls".to_owned())
        }
        Err(error) => Err(format!("seccomp cannot watch system calls here ({error}); it needs Linux 5.19")),
    }
}

/// A watched process cannot gain privileges, which only matters to a user who lacks them.
pub(crate) fn can_watch_sudo() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether any process has the file open for writing. `None` if that cannot be told, as for another user's file.
pub(crate) fn is_open_for_writing(path: &Path) -> Option<bool> {
    /// Not in `libc` for every target.
    const F_SETSIG: i32 = 10;
    let how = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, how, Mode::empty()).ok()?;
    // Linux grants a read lease only while nobody writes. A writer who comes before we give it back sends us a
    // signal, so that is changed to one that is ignored by default.
    // SAFETY: none of the calls takes a pointer.
    unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        if libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0 {
            libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK);
            return Some(false);
        }
    }
    (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock).then_some(true)
}
