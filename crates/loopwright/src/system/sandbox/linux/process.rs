//! Namespaces and privileges. All but [`Identity::current`] and [`Network::new`] runs between fork and exec.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::process::{getegid, geteuid};

/// The user keeps their own ids in the sandbox, so that files have the right owner.
pub(super) struct Identity {
    user_map: String,
    group_map: String,
}

impl Identity {
    pub fn current() -> Self {
        let map = |id: u32| format!("{id} {id} 1");
        Self { user_map: map(geteuid().as_raw()), group_map: map(getegid().as_raw()) }
    }

    pub fn enter_namespaces(&self) -> io::Result<()> {
        let kinds =
            libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
        // SAFETY: it takes no pointer, and this process has one thread.
        check(unsafe { libc::unshare(kinds) })?;
        write(c"/proc/self/setgroups", "deny")?;
        write(c"/proc/self/uid_map", &self.user_map)?;
        write(c"/proc/self/gid_map", &self.group_map)
    }
}

/// A network namespace that several commands join, and the user namespace that owns it.
pub(crate) struct Network([File; 2]);

impl Network {
    pub fn new() -> io::Result<Self> {
        let (identity, mut founder) = (Identity::current(), Command::new("/bin/sh"));
        founder.args(["-c", "read -r _"]).env_clear().stdin(Stdio::piped());
        // SAFETY: the closure only makes system calls.
        let mut founder = unsafe { founder.pre_exec(move || identity.enter_namespaces()) }.spawn()?;
        let [user, network] = ["user", "net"].map(|kind| File::open(format!("/proc/{}/ns/{kind}", founder.id())));
        // This closes its input, so it exits. The open files keep the namespaces.
        founder.wait()?;
        Ok(Self([user?, network?]))
    }

    /// Files and processes are still the command's own.
    pub(super) fn join(&self) -> io::Result<()> {
        // SAFETY: neither call takes a pointer, and this process has one thread.
        unsafe {
            self.0.iter().try_for_each(|namespace| check(libc::setns(namespace.as_raw_fd(), 0)).map(drop))?;
            check(libc::unshare(libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC)).map(drop)
        }
    }
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?, text.as_bytes())?;
    Ok(())
}

/// Only a child enters the new namespace of processes. This returns in that child; the parent waits for it and
/// exits as it did.
pub(super) fn become_process_one() -> io::Result<()> {
    // SAFETY: this process has one thread, and the parent's branch makes only system calls and never returns.
    unsafe {
        let child = check(libc::fork())?;
        if child == 0 {
            check(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
            return Ok(());
        }
        // It holds the pipe whose closing tells that the command has started, and the run's lock.
        libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
        // A polite signal is for the command, which this must outlive.
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            libc::signal(signal, libc::SIG_IGN);
        }
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let mut status = 0;
        while libc::waitpid(child, &raw mut status, 0) < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        libc::_exit(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) })
    }
}

/// Not even root keeps a capability past `exec`, nor any file that loopwright was handed open.
pub(super) fn drop_privileges() -> io::Result<()> {
    // SAFETY: neither call takes a pointer.
    unsafe {
        check(libc::prctl(libc::PR_SET_SECUREBITS, libc::SECBIT_NOROOT | libc::SECBIT_NOROOT_LOCKED))?;
        check(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) as i32).map(drop)
    }
}

pub(super) fn bring_up_loopback(socket: impl AsRawFd) -> io::Result<()> {
    // SAFETY: all zeroes are a valid `ifreq`, and the call reads only that.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)).map(drop)
    }
}

/// Sets `MOUNT_ATTR_*` flags on the mount at `path` from `at`, and on all under it.
pub(super) fn restrict_mounts(at: std::os::fd::BorrowedFd<'_>, path: &CStr, flags: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: flags, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let how = libc::AT_RECURSIVE | libc::AT_EMPTY_PATH;
    // SAFETY: the call reads the path and the struct, whose size it is given.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            at.as_raw_fd(),
            path.as_ptr(),
            how,
            &raw const change,
            size_of_val(&change),
        )
    };
    check(result as i32).map(drop)
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
