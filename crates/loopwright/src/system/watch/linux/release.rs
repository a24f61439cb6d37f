//! Letting go of watched processes that are to outlive us.
//!
//! A filter cannot be taken off, and with no listener each call that it holds would fail. So a small process of its
//! own lets them all pass, and exits with the last of those that it serves.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::process::{Pid, WaitOptions, waitpid};

pub(super) fn hand_over(listener: &OwnedFd) -> io::Result<()> {
    // SAFETY: both children only make system calls, and never return.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        0 => unsafe {
            libc::setsid();
            if libc::fork() == 0 {
                allow_all(listener.as_raw_fd());
            }
            libc::_exit(0)
        },
        child => Ok(waitpid(Pid::from_raw(child), WaitOptions::empty()).map(drop)?),
    }
}

/// # Safety
/// Only in a forked child, since it closes every other file.
unsafe fn allow_all(listener: i32) {
    // SAFETY: all zeroes are a valid request, and each call uses only the one struct that it is given.
    unsafe {
        libc::dup2(listener, 0);
        libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0);
        libc::chdir(c"/".as_ptr());
        libc::prctl(libc::PR_SET_NAME, c"service-keeper".as_ptr());
        let mut polled = libc::pollfd { fd: 0, events: libc::POLLIN, revents: 0 };
        while polled.revents & !libc::POLLIN == 0 {
            let mut request: libc::seccomp_notif = std::mem::zeroed();
            let is_held = libc::poll(&raw mut polled, 1, -1) > 0 && polled.revents == libc::POLLIN;
            if is_held && libc::ioctl(0, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) == 0 {
                let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                let mut reply = libc::seccomp_notif_resp { id: request.id, val: 0, error: 0, flags };
                libc::ioctl(0, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut reply);
            }
        }
    }
}
