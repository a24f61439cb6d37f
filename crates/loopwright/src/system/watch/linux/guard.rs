//! What the sandbox needs beyond changes: it also hears of reads, sockets and signals, and can answer a call in the
//! kernel's place.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use libc::{AT_FDCWD, c_long};

use super::calls::{OPENS, WRITING};
use super::thread::Thread;
use crate::system::watch::Action;

/// Held only for a [`Guard`], as are the opens that only read.
pub(super) const GUARDED: [c_long; 5] =
    [libc::SYS_connect, libc::SYS_bind, libc::SYS_listen, libc::SYS_kill, libc::SYS_utimensat];

/// Rules on a command's calls before any observer hears of them.
pub(crate) trait Guard: Send {
    fn judge(&mut self, thread: u32, request: Request<'_>) -> Ruling;

    /// Whether a path can be read whatever its links lead to. To follow those costs more than all the rest.
    fn is_plain(&self, named: &Path) -> bool;
}

pub(crate) enum Request<'a> {
    Change(&'a Action),
    /// `named` is the path as the program gave it, and `path` where that leads.
    Read {
        named: PathBuf,
        path: PathBuf,
        closes_on_exec: bool,
    },
    /// Opens a path in a folder that the command cannot see.
    Miss {
        path: PathBuf,
        writes: bool,
    },
    Connect {
        socket: i32,
        address: Address,
    },
    Bind {
        address: Address,
    },
    Listen {
        socket: i32,
    },
    Signal {
        target: i32,
        signal: i32,
    },
}

pub(crate) enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    Abstract(Vec<u8>),
    Other,
}

pub(crate) enum Ruling {
    Allow,
    /// The call fails with this `errno`.
    Refuse(i32),
    /// The kernel never sees the call. It waits until the reply is used, on whatever thread.
    Answer(Box<dyn FnOnce(Reply)>),
}

/// The answer to one held call. Sending it fails only if the caller has been killed meanwhile.
pub(crate) struct Reply {
    pub(super) listener: Arc<OwnedFd>,
    pub(super) id: u64,
}

impl Reply {
    /// The call returns 0, or the error.
    pub fn send(self, result: io::Result<()>) {
        let error = result.map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EIO), |()| 0);
        let mut reply = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags: 0 };
        // SAFETY: the call only reads the reply.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut reply) };
    }

    /// The call returns a descriptor of `file`.
    pub fn send_file(self, file: BorrowedFd<'_>, closes_on_exec: bool) {
        if let Err(error) = self.add(file, libc::SECCOMP_ADDFD_FLAG_SEND as u32, 0, closes_on_exec) {
            self.send(Err(error));
        }
    }

    /// Puts `file` in the place of the caller's descriptor `number`.
    pub fn replace(&self, number: i32, file: BorrowedFd<'_>, closes_on_exec: bool) -> io::Result<()> {
        self.add(file, libc::SECCOMP_ADDFD_FLAG_SETFD as u32, number, closes_on_exec)
    }

    fn add(&self, file: BorrowedFd<'_>, flags: u32, number: i32, closes_on_exec: bool) -> io::Result<()> {
        let (srcfd, newfd_flags) = (file.as_raw_fd() as u32, if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 });
        let request = libc::seccomp_notif_addfd { id: self.id, flags, srcfd, newfd: number as u32, newfd_flags };
        // SAFETY: the call only reads the request.
        let added =
            unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) };
        if added < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

/// `action` is what the observers make of the call.
pub(super) fn ruling(
    guard: &mut dyn Guard,
    thread: Thread,
    call: &libc::seccomp_data,
    action: Option<&Action>,
) -> Ruling {
    let number = c_long::from(call.nr);
    let touched;
    let [first, second, third, fourth, ..] = call.args;
    let request = match (action, number) {
        (Some(action), _) => Ok(Some(Request::Change(action))),
        (_, libc::SYS_connect) => {
            address(thread, second, third, true).map(|address| Some(Request::Connect { socket: first as i32, address }))
        }
        (_, libc::SYS_bind) => address(thread, second, third, false).map(|address| Some(Request::Bind { address })),
        (_, libc::SYS_listen) => Ok(Some(Request::Listen { socket: first as i32 })),
        (_, libc::SYS_kill) => Ok(Some(Request::Signal { target: first as i32, signal: second as i32 })),
        (_, libc::SYS_utimensat) => {
            let follows_link = fourth as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
            let path = thread.path_at(second).and_then(|path| thread.resolve(first as i32, path, follows_link));
            touched = path.ok().map(Action::SetAttributes);
            Ok(touched.as_ref().map(Request::Change))
        }
        (_, libc::SYS_openat) => open(guard, thread, first as i32, second, third as i32),
        (_, libc::SYS_openat2) => {
            thread.number_at(third).and_then(|flags| open(guard, thread, first as i32, second, flags as i32))
        }
        _ if OPENS.iter().any(|(open, _)| *open == number) => open(guard, thread, AT_FDCWD, first, second as i32),
        _ => Ok(None),
    };
    match request {
        Ok(request) => request.map_or(Ruling::Allow, |request| guard.judge(thread.0, request)),
        // What cannot be looked at is not let through.
        Err(error) => Ruling::Refuse(error.raw_os_error().unwrap_or(libc::ENOENT)),
    }
}

fn open(guard: &dyn Guard, thread: Thread, folder: i32, name: u64, flags: i32) -> io::Result<Option<Request<'static>>> {
    let (named, writes) = (thread.path_at(name)?, flags & WRITING != 0);
    if flags & libc::O_PATH != 0 || named.as_os_str().is_empty() || (!writes && guard.is_plain(&named)) {
        return Ok(None);
    }
    Ok(match thread.resolve(folder, named.clone(), flags & libc::O_NOFOLLOW == 0) {
        Ok(_) if writes => None,
        Ok(path) => Some(Request::Read { named, path, closes_on_exec: flags & libc::O_CLOEXEC != 0 }),
        Err(_) if named.is_absolute() => Some(Request::Miss { path: named, writes }),
        Err(_) => thread
            .resolve(folder, PathBuf::new(), false)
            .ok()
            .map(|start| Request::Miss { path: start.join(named), writes }),
    })
}

fn address(thread: Thread, pointer: u64, length: u64, follows_link: bool) -> io::Result<Address> {
    let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
    let length = (length as u32 as usize).clamp(2, bytes.len());
    thread.read(pointer, &mut bytes[..length])?;
    let port = u16::from_be_bytes([bytes[2], bytes[3]]);
    Ok(match (i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])), &bytes[2..length]) {
        (libc::AF_INET, _) => Address::Internet((Ipv4Addr::from(std::array::from_fn(|at| bytes[4 + at])), port).into()),
        (libc::AF_INET6, _) => {
            Address::Internet((Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|at| bytes[8 + at])), port).into())
        }
        (libc::AF_UNIX, [0, name @ ..]) => Address::Abstract(name.to_vec()),
        (libc::AF_UNIX, path @ [_, ..]) => {
            let path = OsStr::from_bytes(path.split(|byte| *byte == 0).next().unwrap_or(path));
            Address::Path(thread.resolve(AT_FDCWD, path.into(), follows_link)?)
        }
        _ => Address::Other,
    })
}
