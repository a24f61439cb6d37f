//! Looking into a command's thread: its memory, its view of the files, and how far it has got.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{Mode, OFlags};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;
/// A read that is aligned to this never crosses into a page that is not mapped.
const PIECE: u64 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Thread(pub u32);

impl Thread {
    pub fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: the call writes only to `buffer`, and no more than its length.
        let count = unsafe { libc::process_vm_readv(self.0.cast_signed(), &ours, 1, &theirs, 1, 0) };
        if count < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    pub fn number_at(self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    /// A null pointer is an empty path, as some calls take it.
    pub fn path_at(self, address: u64) -> io::Result<PathBuf> {
        let mut bytes = Vec::new();
        while address != 0 && bytes.len() < libc::PATH_MAX as usize {
            let (known, next) = (bytes.len(), address.wrapping_add(bytes.len() as u64));
            bytes.resize(known + (PIECE - next % PIECE) as usize, 0);
            self.read(next, &mut bytes[known..])?;
            if let Some(end) = bytes[known..].iter().position(|byte| *byte == 0) {
                bytes.truncate(known + end);
                break;
            }
        }
        Ok(OsString::from_vec(bytes).into())
    }

    /// Where `path` leads from the thread's descriptor `folder`. Its last name need not exist.
    pub fn resolve(self, folder: i32, mut path: PathBuf, follows_link: bool) -> io::Result<PathBuf> {
        let process = PathBuf::from(format!("/proc/{}", self.0));
        let start = if folder == libc::AT_FDCWD { process.join("cwd") } else { process.join(format!("fd/{folder}")) };
        if path.as_os_str().is_empty() {
            return fs::read_link(start);
        }
        for _ in 0..MOST_LINKS {
            // Through /proc we get the thread's own mounts, and "self" must mean the thread.
            let own = ["/proc/self", "/proc/thread-self"].iter().find_map(|own| path.strip_prefix(own).ok());
            let seen = match (own, path.strip_prefix("/dev/fd"), path.strip_prefix("/")) {
                (Some(rest), ..) => process.join(rest),
                (_, Ok(rest), _) => process.join("fd").join(rest),
                (.., Ok(rest)) => process.join("root").join(rest),
                _ => start.join(&path),
            };
            let Some((parent, name)) = seen.parent().zip(path.file_name()) else { return Ok(open_folder(&seen)?.1) };
            let (opened, parent) = open_folder(parent)?;
            match follows_link.then(|| rustix::fs::readlinkat(opened, name, Vec::new())) {
                Some(Ok(target)) => path = parent.join(OsString::from_vec(target.into_bytes())),
                _ => return Ok(parent.join(name)),
            }
        }
        Err(ErrorKind::NotFound.into())
    }
}

/// The folder, and its path with no link in it.
fn open_folder(path: &Path) -> io::Result<(impl std::os::fd::AsFd + use<>, PathBuf)> {
    let folder = rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let real = fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd()))?;
    Ok((folder, real))
}

/// One system call of a thread. Linux tells us when it starts, but not when it ends.
pub(crate) struct Syscall {
    thread: Thread,
    number: i32,
    has_returned: AtomicBool,
}

impl Syscall {
    pub(super) fn new(thread: Thread, number: i32) -> Self {
        Self { thread, number, has_returned: AtomicBool::new(false) }
    }

    pub(super) fn mark_as_returned(&self) {
        self.has_returned.store(true, Ordering::Relaxed);
    }

    /// Whether the call is known to be over: its thread is gone, has made another, or sleeps in another.
    pub fn has_returned(&self) -> bool {
        let has_moved_on = || match fs::read_to_string(format!("/proc/{}/syscall", self.thread.0)) {
            Ok(line) => {
                line.split(' ').next().and_then(|word| word.parse().ok()).is_some_and(|now: i32| now != self.number)
            }
            Err(_) => !Path::new(&format!("/proc/{}/cwd", self.thread.0)).exists(),
        };
        if !self.has_returned.load(Ordering::Relaxed) && has_moved_on() {
            self.mark_as_returned();
        }
        self.has_returned.load(Ordering::Relaxed)
    }
}
