//! The thread that answers one command's held system calls.

use std::collections::HashMap;
use std::io::{IoSliceMut, PipeReader};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

use super::calls::action_of;
use super::guard::{self, Guard, Reply, Ruling};
use super::thread::{Syscall, Thread};
use crate::system::watch::{Action, Attempt, Observer, Verdict};

const FIRST_TICK: Duration = Duration::from_millis(5);
/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`: the command and the supervisor take turns on one processor.
const SYNC_WAKE_UP: u64 = 1;

struct Supervisor {
    listener: Arc<OwnedFd>,
    guard: Option<Box<dyn Guard>>,
    observers: Vec<Box<dyn Observer>>,
    latest_calls: HashMap<Thread, Weak<Syscall>>,
}

/// Gives the listener back when the command's processes are gone, or when `stopped` can be read.
pub(super) fn run(
    command: &UnixStream,
    stopped: &PipeReader,
    guard: Option<Box<dyn Guard>>,
    observers: Vec<Box<dyn Observer>>,
) -> Option<Arc<OwnedFd>> {
    let listener = wait_for(command.as_fd(), stopped, None).and_then(|_| receive_listener(command))?;
    // SAFETY: the flags are passed by value. Before Linux 6.6 this fails, which only costs time.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    let mut supervisor = Supervisor { listener: Arc::new(listener), guard, observers, latest_calls: HashMap::new() };
    let mut next_tick = None;
    while let Some(is_ready) = wait_for(supervisor.listener.as_fd(), stopped, next_tick) {
        if is_ready {
            supervisor.answer();
            let soon = Instant::now() + FIRST_TICK;
            next_tick = Some(next_tick.map_or(soon, |planned: Instant| planned.min(soon)));
        }
        if next_tick.is_some_and(|moment| moment <= Instant::now()) {
            next_tick = supervisor.tick().map(|wait| Instant::now() + wait);
        }
    }
    Some(supervisor.listener)
}

/// Whether `source` can be read by the deadline. `None` if it is closed, or we are to stop.
fn wait_for(source: BorrowedFd<'_>, stopped: &PipeReader, deadline: Option<Instant>) -> Option<bool> {
    let mut polled =
        [source.as_raw_fd(), stopped.as_raw_fd()].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now()).as_millis() as i32 + 1;
    loop {
        // SAFETY: the call writes only to the two entries.
        if unsafe { libc::poll(polled.as_mut_ptr(), 2, deadline.map_or(-1, left)) } >= 0 {
            let [source, stopped] = polled.map(|polled| polled.revents);
            let is_ready = source & libc::POLLIN != 0;
            return (stopped == 0 && (is_ready || source & libc::POLLHUP == 0)).then_some(is_ready);
        }
    }
}

fn receive_listener(command: &UnixStream) -> Option<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(command, &mut [IoSliceMut::new(&mut [0])], &mut message, RecvFlags::CMSG_CLOEXEC).ok()?;
    message
        .drain()
        .find_map(|part| if let RecvAncillaryMessage::ScmRights(mut sent) = part { sent.next() } else { None })
}

impl Supervisor {
    fn answer(&mut self) {
        // SAFETY: all zeroes are a valid request, and the call writes only to it.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        if unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) } < 0 {
            return;
        }
        let (thread, call) = (Thread(request.pid), &request.data);
        let action = action_of(thread, call);
        let ruling = self.guard.as_deref_mut().map(|guard| guard::ruling(guard, thread, call, action.as_ref()));
        let verdict = match ruling.unwrap_or(Ruling::Allow) {
            Ruling::Allow => self.verdict(thread, call, action),
            Ruling::Refuse(errno) => Verdict::Refuse(errno),
            Ruling::Answer(answer) => return answer(Reply { listener: self.listener.clone(), id: request.id }),
        };
        let (error, flags) = match verdict {
            Verdict::Allow => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Verdict::Refuse(errno) => (-errno, 0),
        };
        let mut reply = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags };
        // SAFETY: the call only reads the reply. It fails if the thread has been killed meanwhile.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut reply) };
    }

    fn verdict(&mut self, thread: Thread, call: &libc::seccomp_data, action: Option<Action>) -> Verdict {
        let syscall = Arc::new(Syscall::new(thread, call.nr));
        let earlier = self.latest_calls.insert(thread, Arc::downgrade(&syscall));
        earlier.and_then(|earlier| earlier.upgrade()).inspect(|earlier| earlier.mark_as_returned());
        let Some(attempt) = action.map(|action| Attempt { action, syscall }) else {
            return Verdict::Allow;
        };
        let mut verdicts = self.observers.iter_mut().map(|observer| observer.before(&attempt));
        verdicts.find(|verdict| *verdict != Verdict::Allow).unwrap_or(Verdict::Allow)
    }

    fn tick(&mut self) -> Option<Duration> {
        self.latest_calls.retain(|_, syscall| syscall.strong_count() > 0);
        self.observers.iter_mut().filter_map(|observer| observer.tick()).min()
    }
}
