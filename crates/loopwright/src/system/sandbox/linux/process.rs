//! Starting a command's first process. All but [`Program::new`] runs between fork and exec.

use std::ffi::{CStr, CString, OsString, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

const STACK_BYTES: usize = 128 << 10;
/// What root needs to work on other users' files: `CAP_CHOWN`, `CAP_DAC_OVERRIDE`, `CAP_FOWNER` and `CAP_FSETID`;
/// and `CAP_NET_BIND_SERVICE`. None of them gets past Landlock.
const KEPT_CAPABILITIES: u32 = 1 << 0 | 1 << 1 | 1 << 3 | 1 << 4 | 1 << 10;
const CAPABILITY_VERSION: u32 = 0x2008_0522;

/// A program with its arguments and variables, as `exec` takes them.
pub(super) struct Program {
    arguments: Texts,
    variables: Texts,
}

struct Texts {
    _texts: Vec<CString>,
    /// Of each text, and then 0.
    addresses: Vec<usize>,
}

impl Texts {
    fn new(texts: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let texts = texts.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            addresses: texts.iter().map(|text| text.as_ptr().expose_provenance()).chain([0]).collect(),
            _texts: texts,
        })
    }
}

struct Child<'a> {
    program: &'a Program,
    confine: &'a mut dyn FnMut() -> io::Result<()>,
    error: Option<io::Error>,
}

impl Program {
    pub fn new(words: &[&str], variables: impl IntoIterator<Item = (OsString, OsString)>) -> io::Result<Self> {
        let variables = variables.into_iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
        Ok(Self {
            arguments: Texts::new(words.iter().map(|word| word.as_bytes().to_vec()))?,
            variables: Texts::new(variables)?,
        })
    }

    /// Returns only if it cannot be started.
    pub fn exec(&self) -> io::Error {
        let [arguments, variables] = [&self.arguments, &self.variables].map(|texts| texts.addresses.as_ptr().cast());
        // SAFETY: both are lists of texts that end in a null pointer, and the first has the program's name.
        unsafe { libc::execvpe(*arguments, arguments, variables) };
        io::Error::last_os_error()
    }

    /// Runs it in a child, which calls `confine` first. This process waits, and exits as the child did.
    ///
    /// Only a child enters a namespace of processes, and only its descendants can be inspected everywhere, so this one
    /// stays as the parent of all orphans. The child borrows its memory: a second copy would cost milliseconds.
    pub fn run_as_child(&self, confine: &mut dyn FnMut() -> io::Result<()>) -> io::Error {
        extern "C" fn start(child: *mut c_void) -> c_int {
            // SAFETY: it points to the `Child` below, whose owner sleeps until this has exited or called `exec`.
            let child = unsafe { &mut *child.cast::<Child<'_>>() };
            child.error = Some((child.confine)().err().unwrap_or_else(|| child.program.exec()));
            1
        }
        let (mut child, mut stack) =
            (Child { program: self, confine, error: None }, [MaybeUninit::<u128>::uninit(); STACK_BYTES / 16]);
        // SAFETY: this process has one thread, the child has a stack of its own, and the rest are system calls.
        unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let how = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
            let first = libc::clone(start, stack.as_mut_ptr_range().end.cast(), how, (&raw mut child).cast());
            if let Some(error) = check(first).err().or(child.error) {
                return error;
            }
            // It holds the pipe whose closing tells that the command has started, and the run's lock.
            libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
            // A polite signal is for the command, which this must outlive.
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                libc::signal(signal, libc::SIG_IGN);
            }
            let mut status = 0;
            while libc::wait(&raw mut status) != first
                && io::Error::last_os_error().raw_os_error() != Some(libc::ECHILD)
            {}
            libc::_exit(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) })
        }
    }
}

/// Puts this process under `landlock`. It cannot gain a privilege again, nor keep a file that loopwright has open.
pub(super) fn drop_privileges(landlock: &OwnedFd) -> io::Result<()> {
    // The effective, permitted and inheritable ones of the first 32 capabilities, and then of the rest.
    let (mut header, mut sets) = ([CAPABILITY_VERSION, 0], [0_u32; 6]);
    // SAFETY: the two calls on capabilities use only the header and the sets, and the others take no pointer.
    unsafe {
        check(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) as i32)?;
        let kept = [sets[0] & KEPT_CAPABILITIES, sets[1] & KEPT_CAPABILITIES, 0, 0, 0, 0];
        check(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()) as i32)?;
        check(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
        check(libc::syscall(libc::SYS_landlock_restrict_self, landlock.as_raw_fd(), 0) as i32)?;
        check(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) as i32).map(drop)
    }
}

/// Sets `MOUNT_ATTR_*` flags on the mount at `path` from `at`, and on all under it.
pub(super) fn restrict_mounts(at: BorrowedFd<'_>, path: &CStr, flags: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: flags, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (at, how, size) = (at.as_raw_fd(), libc::AT_RECURSIVE | libc::AT_EMPTY_PATH, size_of_val(&change));
    // SAFETY: the call reads the path and the struct, whose size it is given.
    check(unsafe { libc::syscall(libc::SYS_mount_setattr, at, path.as_ptr(), how, &raw const change, size) } as i32)
        .map(drop)
}

pub(super) fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
