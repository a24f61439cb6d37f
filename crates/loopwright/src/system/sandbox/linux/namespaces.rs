//! A run's own users, network, processes and mounts. They are made once, and each command joins them.

use std::ffi::{CStr, CString};
use std::fs::{self, File, Permissions};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID};
use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType};
use rustix::process::{Pid, Signal, WaitOptions, getegid, geteuid, kill_process, waitpid};
use tempfile::TempDir;

use super::mounts::{attach, copy};
use super::process::{Program, check, restrict_mounts};
use crate::base::storage::private_folder;
use crate::system::process::system_program;
use crate::system::sandbox::caches::Overlay;

pub(super) const DEVICES: [&CStr; 6] =
    [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty"];
/// The user namespace owns the others, and so is joined first.
const KINDS: [&str; 5] = ["user", "net", "pid", "ipc", "mnt"];
const SOCKETS_AT_ONCE: usize = 16;

pub(super) struct Namespaces {
    first: First,
    kinds: Vec<File>,
    root: OwnedFd,
    /// Each cache that has an overlay, and where that is mounted.
    overlays: Vec<(PathBuf, PathBuf)>,
    /// Unused sockets of this network, for IPv4 and IPv6.
    sockets: Mutex<[Vec<OwnedFd>; 2]>,
}

/// Process 1. It waits for the end of its input, so it ends however we do, and the kernel then kills all the others.
struct First {
    id: Pid,
    lifeline: UnixStream,
    /// The kernel's scratch folders for the overlays.
    work: Vec<TempDir>,
}

impl Drop for First {
    fn drop(&mut self) {
        let _ = kill_process(self.id, Signal::KILL);
        for work in std::mem::take(&mut self.work) {
            // The kernel leaves these with no permissions at all.
            for folder in ["work", "work/incompat", "work/incompat/volatile"] {
                let _ = fs::set_permissions(work.path().join(folder), Permissions::from_mode(0o700));
            }
        }
        // It is gone only when each of the others has been collected, which is not up to us.
        let id = self.id;
        let _ = std::thread::Builder::new().spawn(move || waitpid(Some(id), WaitOptions::empty()));
    }
}

impl Namespaces {
    /// The overlays and the shared memory are mounted in `folder`, from where each command takes what it may have.
    pub fn new(folder: Option<&Path>, caches: &[Overlay]) -> io::Result<Self> {
        let (mut mounts, mut overlays, mut work) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(folder) = folder {
            mounts.push((c"tmpfs", Self::shared_memory(folder), String::new()));
            for (number, Overlay { real, changes }) in caches.iter().enumerate() {
                private_folder(changes)?;
                let scratch = TempDir::with_prefix_in("work-", folder.parent().unwrap_or(folder))?;
                let [lower, upper, own] = [real, changes, scratch.path()]
                    .map(|path| path.to_string_lossy().replace('\\', "\\\\").replace(',', "\\,").replace(':', "\\:"));
                // Without `volatile`, the end of a run would wait for the whole disk to be synced.
                let options = format!("lowerdir={lower},upperdir={upper},workdir={own},userxattr,volatile");
                mounts.push((c"overlay", folder.join(number.to_string()), options));
                overlays.push((real.clone(), folder.join(number.to_string())));
                work.push(scratch);
            }
        }
        let prepare = |(kind, place, options): (&'static CStr, PathBuf, String)| {
            private_folder(&place)?;
            io::Result::Ok((kind, CString::new(place.as_os_str().as_bytes())?, CString::new(options)?))
        };
        let first = First::start(&mounts.into_iter().map(prepare).collect::<io::Result<Vec<_>>>()?, work)?;

        let process = PathBuf::from(format!("/proc/{}", first.id.as_raw_pid()));
        let kinds = KINDS.iter().map(|kind| File::open(process.join("ns").join(kind))).collect::<io::Result<_>>()?;
        let root = rustix::fs::open(process.join("root"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        // Not every file system can hold an overlay.
        let device = |path: &Path| path.metadata().map(|folder| folder.dev()).ok();
        overlays.retain(|(_, view)| {
            device(&process.join("root").join(view.strip_prefix("/").unwrap_or(view))) != device(view)
        });
        Ok(Self { first, kinds, root, overlays, sockets: Mutex::default() })
    }

    pub fn shared_memory(folder: &Path) -> PathBuf {
        folder.join("shm")
    }

    pub fn overlay(&self, cache: &Path) -> Option<PathBuf> {
        self.overlays.iter().find(|(real, _)| real == cache).map(|(_, view)| view.clone())
    }

    /// Someone may have killed process 1.
    pub fn are_alive(&self) -> bool {
        net::recv(&self.first.lifeline, &mut [0], RecvFlags::DONTWAIT) == Err(rustix::io::Errno::AGAIN)
    }

    /// Their `/`.
    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    /// The folder in `/proc` that describes their network.
    pub fn network_tables(&self) -> PathBuf {
        format!("/proc/{}/net", self.first.id.as_raw_pid()).into()
    }

    /// Runs between fork and exec. The command gets a copy of the mounts, for its own layout.
    pub fn join(&self) -> io::Result<()> {
        self.enter(KINDS.len())?;
        // SAFETY: the call takes no pointer, and this process has one thread.
        check(unsafe { libc::unshare(libc::CLONE_NEWNS) }).map(drop)
    }

    fn enter(&self, count: usize) -> io::Result<()> {
        // SAFETY: the call takes no pointer.
        self.kinds[..count].iter().try_for_each(|kind| check(unsafe { libc::setns(kind.as_raw_fd(), 0) }).map(drop))
    }

    /// A TCP socket of their network. A program with threads cannot join that, so a child makes several at a time.
    pub fn socket(&self, is_v6: bool) -> io::Result<OwnedFd> {
        let unused = &mut self.sockets.lock()[usize::from(is_v6)];
        if unused.is_empty() {
            let (ours, theirs) = UnixDatagram::pair()?;
            // SAFETY: the child only makes system calls, and never returns.
            match check(unsafe { libc::fork() })? {
                0 => unsafe { libc::_exit(self.enter(2).and_then(|()| send_sockets(&theirs, is_v6)).is_err().into()) },
                child => drop(waitpid(Pid::from_raw(child), WaitOptions::empty())),
            }
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(SOCKETS_AT_ONCE))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            net::recvmsg(
                &ours,
                &mut [IoSliceMut::new(&mut [0])],
                &mut control,
                RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT,
            )?;
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(sockets) = message {
                    unused.extend(sockets);
                }
            }
        }
        unused.pop().ok_or_else(|| io::Error::other("the sandbox's network gave no socket"))
    }
}

fn tcp_socket(is_v6: bool) -> io::Result<OwnedFd> {
    let family = if is_v6 { AddressFamily::INET6 } else { AddressFamily::INET };
    Ok(net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?)
}

fn send_sockets(channel: &UnixDatagram, is_v6: bool) -> io::Result<()> {
    let sockets = [(); SOCKETS_AT_ONCE].map(|()| tcp_socket(is_v6).ok());
    let mut handed = [channel.as_fd(); SOCKETS_AT_ONCE];
    for (place, socket) in handed.iter_mut().zip(&sockets) {
        *place = socket.as_ref().ok_or(io::ErrorKind::Other)?.as_fd();
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(SOCKETS_AT_ONCE))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&handed));
    Ok(net::sendmsg(channel, &[IoSlice::new(b".")], &mut control, SendFlags::DONTWAIT).map(drop)?)
}

impl First {
    fn start(mounts: &[(&CStr, CString, CString)], work: Vec<TempDir>) -> io::Result<Self> {
        let ((lifeline, theirs), (mut errors, failure)) = (UnixStream::pair()?, io::pipe()?);
        let program = Program::new(&[&system_program("cat").to_string_lossy()], [])?;
        let kinds =
            libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
        // SAFETY: with no stack given this is a fork. The child only makes system calls, and never returns.
        let id = check(unsafe { libc::syscall(libc::SYS_clone, kinds | libc::SIGCHLD, 0, 0, 0, 0) } as i32)?;
        let Some(id) = Pid::from_raw(id) else {
            drop(lifeline);
            let error = become_first(&theirs, mounts).err().unwrap_or_else(|| program.exec());
            let _ = rustix::io::write(&failure, &error.raw_os_error().unwrap_or(libc::EIO).to_ne_bytes());
            unsafe { libc::_exit(1) }
        };
        let first = Self { id, lifeline, work };
        drop((theirs, failure));
        map_ids(id)?;
        net::send(&first.lifeline, b".", SendFlags::NOSIGNAL)?;
        let mut error = [0; 4];
        if errors.read_exact(&mut error).is_ok() {
            Err(io::Error::from_raw_os_error(i32::from_ne_bytes(error)))
        } else {
            Ok(first)
        }
    }
}

/// Files keep their owners. Only root may map others' ids than its own.
fn map_ids(process: Pid) -> io::Result<()> {
    let write = |name: &str, text: &str| fs::write(format!("/proc/{}/{name}", process.as_raw_pid()), text);
    write("setgroups", "deny")?;
    for (name, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        let ours = fs::read_to_string(format!("/proc/self/{name}"))?;
        let same =
            |row: &str| Some(format!("{0} {0} {1}\n", row.split_whitespace().next()?, row.split_whitespace().last()?));
        write(name, &ours.lines().filter_map(same).collect::<String>())
            .or_else(|_| write(name, &format!("{own} {own} 1")))?;
    }
    Ok(())
}

fn become_first(lifeline: &UnixStream, mounts: &[(&CStr, CString, CString)]) -> io::Result<()> {
    // The ids are mapped once this arrives.
    if rustix::io::read(lifeline, &mut [0])? == 0 {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    rustix::process::setsid()?;
    rustix::process::chdir(c"/")?;
    mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    for (kind, place, options) in mounts {
        let _ = mount(*kind, place, *kind, MountFlags::empty(), options.as_c_str());
    }
    let devices = DEVICES.map(|device| copy(device, 0).ok());
    restrict_mounts(CWD, c"/", MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID)?;
    for (path, device) in DEVICES.iter().zip(devices) {
        device.map_or(Ok(()), |device| attach(&device, path))?;
    }
    if mount(c"devpts", c"/dev/pts", c"devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666").is_ok() {
        let _ = mount_bind(c"/dev/pts/ptmx", c"/dev/ptmx");
    }
    // A container that forbids this gets the other tier, where ids in `/proc` are at least the true ones.
    mount(c"proc", c"/proc", c"proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)?;

    // SAFETY: all zeroes are a valid `ifreq`, and `ioctl` reads only that. The other calls take no pointer.
    unsafe {
        let mut loopback: libc::ifreq = std::mem::zeroed();
        loopback.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        loopback.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        check(libc::ioctl(tcp_socket(false)?.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const loopback))?;
        // So the kernel collects the orphans that come to it.
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        (0..3).try_for_each(|stream| check(libc::dup2(lifeline.as_raw_fd(), stream)).map(drop))?;
        check(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) as i32).map(drop)
    }
}
