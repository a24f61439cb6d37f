//! Which processes descend from a command, on macOS: those of its process group. A daemon that leaves it is lost.

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::streams::TheirEnds;

const MOST_NAMED: usize = 256;

/// macOS has nowhere to keep one.
#[derive(Clone, Copy)]
pub(super) struct Mark(pub u64);

impl Mark {
    pub fn random() -> Self {
        Self(0)
    }

    pub fn put_on_this_process(self) {}
}

/// The processes of one command.
pub(super) struct Family {
    /// The first process, whose id also names the group and the session.
    leader: Pid,
    is_spared: bool,
}

impl Family {
    pub fn new(leader: Pid, _: Mark) -> Self {
        Self { leader, is_spared: false }
    }

    /// Sends `signal` once to each process. One that has just gone is no error.
    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.leader, signal);
    }

    pub fn is_alive(&self) -> bool {
        !self.is_spared && test_kill_process_group(self.leader).is_ok()
    }

    /// They have detached if none of them prints to the command's output any more.
    pub fn spare_detached(&mut self, _: TheirEnds, is_output_closed: bool) {
        self.is_spared = is_output_closed;
    }

    #[allow(unsafe_code)]
    pub fn spared(&self) -> Vec<i32> {
        let mut pids = [0; MOST_NAMED];
        if self.is_spared {
            let bytes = size_of_val(&pids) as libc::c_int;
            // SAFETY: it writes at most `bytes` into `pids`.
            unsafe { libc::proc_listpgrppids(self.leader.as_raw_pid(), pids.as_mut_ptr().cast(), bytes) };
        }
        pids.into_iter().take_while(|pid| *pid != 0).collect()
    }
}
