//! The seccomp filter that holds the watched calls. `seccompiler` cannot ask for notifications, so it is written out.

use std::io::{self, IoSlice};
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::calls::{OPENS, WATCHED, WRITING};
use super::guard::GUARDED;

/// `AUDIT_ARCH_*` of `linux/audit.h`: the machine's number in ELF, marked as 64-bit and little-endian.
pub(super) const ARCH: u32 = 0xc000_0000
    | match () {
        () if cfg!(target_arch = "x86_64") => libc::EM_X86_64,
        () if cfg!(target_arch = "aarch64") => libc::EM_AARCH64,
        () => libc::EM_RISCV,
    } as u32;
/// From here on, numbers are those of x86-64's 32-bit flavour.
pub(super) const X32: u32 = 0x4000_0000;

pub(super) fn program(has_guard: bool) -> &'static [sock_filter] {
    static PROGRAMS: LazyLock<[Vec<sock_filter>; 2]> = LazyLock::new(|| [false, true].map(compile));
    &PROGRAMS[usize::from(has_guard)]
}

fn compile(has_guard: bool) -> Vec<sock_filter> {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, k, jt, jf };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let test = |how, value, skipped_if_so, skipped_if_not| step(BPF_JMP | how, value, skipped_if_so, skipped_if_not);
    let end = |action| step(BPF_RET, action, 0, 0);
    let (notify, allow) = (end(libc::SECCOMP_RET_USER_NOTIF), end(libc::SECCOMP_RET_ALLOW));

    let mut program = vec![load(offset_of!(seccomp_data, arch)), test(BPF_JEQ, ARCH, 1, 0), notify];
    program.extend([load(offset_of!(seccomp_data, nr)), test(BPF_JGE, X32, 0, 1), notify]);
    for (number, place_of_flags) in OPENS.iter().filter(|_| !has_guard) {
        program
            .extend([test(BPF_JEQ, *number as u32, 0, 4), load(offset_of!(seccomp_data, args) + 8 * place_of_flags)]);
        program.extend([test(BPF_JSET, WRITING as u32, 0, 1), notify, allow]);
    }
    for number in WATCHED.iter().map(|(number, _)| number).chain(GUARDED.iter().filter(|_| has_guard)) {
        program.extend([test(BPF_JEQ, *number as u32, 0, 1), notify]);
    }
    // No filter sees what goes through io_uring. Programs use plain calls where it is missing, as in Docker.
    let missing = end(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    program.extend([test(BPF_JEQ, libc::SYS_io_uring_setup as u32, 0, 1), missing, allow]);
    program
}

/// Puts the filter on this process, and sends its listener to the supervisor. Safe to call between fork and exec.
pub(super) fn install(program: &[sock_filter], supervisor: &UnixStream) -> io::Result<()> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW
        // A signal must not fail a call while an observer takes its time over it.
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `seccomp` only reads the program and returns a new descriptor, and `prctl` takes no pointer.
    let listener = unsafe {
        let apply = || libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        let mut listener = apply();
        // Only an administrator may filter a process that can still gain privileges.
        if listener < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EACCES) {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            listener = apply();
        }
        if listener < 0 {
            return Err(io::Error::last_os_error());
        }
        OwnedFd::from_raw_fd(listener as i32)
    };
    let (sent, mut space) = ([listener.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut message = SendAncillaryBuffer::new(&mut space);
    message.push(SendAncillaryMessage::ScmRights(&sent));
    rustix::net::sendmsg(supervisor, &[IoSlice::new(&[0])], &mut message, SendFlags::NOSIGNAL)?;
    Ok(())
}
