//! Which processes descend from a command, on Linux.
//!
//! Most stay in its process group. Daemons and `set -m` jobs leave it, so a command also
//! carries a [`Mark`] that its descendants inherit.

use std::os::unix::fs::MetadataExt;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, kill_process_group, setrlimit};

use super::streams::TheirEnds;

/// A random number, kept in a process's soft limit on file locks.
///
/// Linux has not enforced that limit since 2.4, yet hands it down through `fork`, `exec` and `setsid`.
/// Unlike a variable, it survives `env -i`, and finding it means reading nobody's environment.
#[derive(Clone, Copy)]
pub(super) struct Mark(pub u64);

impl Mark {
    pub fn random() -> Self {
        Self(fastrand::u64(1 << 40..1 << 62))
    }

    /// Safe to call between fork and exec.
    pub fn put_on_this_process(self) {
        // Under a low hard limit this fails, and the session alone tells who belongs.
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) });
    }
}

/// The processes of one command.
pub(super) struct Family {
    /// The first process, whose id also names the group and the session.
    leader: Pid,
    mark: Mark,
    /// Once this is set to the command's output, processes that have detached no longer count.
    spares_detached_from: Option<TheirEnds>,
}

impl Family {
    pub fn new(leader: Pid, mark: Mark) -> Self {
        Self { leader, mark, spares_detached_from: None }
    }

    /// Sends `signal` once to each process. One that has just gone is no error.
    pub fn signal(&self, signal: Signal) {
        let as_a_group = self.spares_detached_from.is_none();
        if as_a_group {
            let _ = kill_process_group(self.leader, signal);
        }
        for pid in self.members().filter(|pid| !as_a_group || rustix::process::getpgid(Some(*pid)) != Ok(self.leader)) {
            let _ = kill_process(pid, signal);
        }
    }

    pub fn is_alive(&self) -> bool {
        self.members().next().is_some()
    }

    /// Each process is judged by itself.
    pub fn spare_detached(&mut self, output: TheirEnds, _is_output_closed: bool) {
        self.spares_detached_from = Some(output);
    }

    pub fn spared(&self) -> Vec<i32> {
        let all = self.spares_detached_from.iter().flat_map(|_| self.descendants());
        all.filter(|pid| self.is_spared(*pid)).map(Pid::as_raw_pid).collect()
    }

    fn members(&self) -> impl Iterator<Item = Pid> {
        self.descendants().filter(|pid| !self.is_spared(*pid))
    }

    /// To detach is to start a session, to ignore a hang-up as `nohup` does, or to print elsewhere.
    fn is_spared(&self, pid: Pid) -> bool {
        let Some(output) = self.spares_detached_from else { return false };
        let folder = format!("/proc/{}", pid.as_raw_pid());
        let is_output = |stream| {
            std::fs::metadata(format!("{folder}/fd/{stream}")).is_ok_and(|file| (file.dev(), file.ino()) == output)
        };
        let status = std::fs::read_to_string(format!("{folder}/status")).unwrap_or_default();
        let ignored =
            status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        rustix::process::getsid(Some(pid)).is_ok_and(|session| session != self.leader)
            || ignored.is_some_and(|signals| signals & 1 << (libc::SIGHUP - 1) != 0)
            || !(is_output(1) || is_output(2))
    }

    fn descendants(&self) -> impl Iterator<Item = Pid> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        pids.filter(|pid| self.includes(*pid) && is_running(*pid))
    }

    // Through libc: rustix cannot read another's limit without setting it, nor take a kernel thread's session 0.
    #[allow(unsafe_code)]
    fn includes(&self, pid: Pid) -> bool {
        let pid = pid.as_raw_pid();
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: a null new limit makes `prlimit64` only write to `limit`, and `getsid` takes no pointer.
        let session = unsafe {
            libc::prlimit64(pid, libc::RLIMIT_LOCKS, std::ptr::null(), &raw mut limit);
            libc::getsid(pid)
        };
        limit.rlim_cur == self.mark.0 || session == self.leader.as_raw_pid()
    }
}

/// In a container whose first process collects no orphans, the dead stay listed for good.
fn is_running(pid: Pid) -> bool {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    let after_name = stat.rsplit(|byte| *byte == b')').next();
    after_name.and_then(|fields| fields.get(1)).is_some_and(|state| !b"ZX".contains(state))
}
