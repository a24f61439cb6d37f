//! Landlock and seccomp.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use landlock::{ABI, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr};
use landlock::{RulesetCreated, RulesetCreatedAttr, Scope};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use rustix::fs::{CWD, Mode, OFlags};
use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp};
use seccompiler::{SeccompCondition, SeccompFilter, SeccompRule, sock_filter};

use super::namespaces::{DEVICES, Namespaces};
use crate::system::sandbox::layout::{Kind, Layout, is_temporary};

/// The same calls under other numbers, for x86-64's 32-bit flavour.
const X32: i64 = 0x4000_0000;

/// Whether Landlock can keep a command from Unix sockets that it did not make.
static CAN_TELL_SOCKETS_APART: LazyLock<bool> = LazyLock::new(|| {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::ResolveUnix).is_ok()
});

/// Forbids all reading and writing but what `layout` allows. Connections are for the guard to make.
pub(super) fn landlock(layout: &Layout, namespaces: Option<&Namespaces>) -> io::Result<OwnedFd> {
    let (reading, writing) = (BitFlags::from(AccessFs::ReadFile), AccessFs::from_write(ABI::V3) | AccessFs::ReadFile);
    let build = || {
        // Before its second version, Landlock forbids moving a file from one folder to another.
        let needed = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))?;
        let wanted =
            needed.set_compatibility(CompatLevel::BestEffort).handle_access(writing | AccessFs::ResolveUnix)?;
        match namespaces {
            Some(_) => wanted.create(),
            None => {
                wanted.handle_access(AccessNet::ConnectTcp)?.scope(Scope::AbstractUnixSocket | Scope::Signal)?.create()
            }
        }
    };
    let missing = || io::Error::other("this kernel has no Landlock, or it is turned off; it needs Linux 5.19");
    let mut rules = Rules { ruleset: build().map_err(|_| missing())?, layout, root: namespaces.map(Namespaces::root) };

    rules.allow_reading(Path::new("/"));
    let devices = DEVICES.iter().map(|device| Path::new(OsStr::from_bytes(device.to_bytes())));
    devices.chain(["/dev/ptmx", "/dev/pts"].map(Path::new)).for_each(|device| rules.allow(device, writing));
    // No device can be made, and none would open, outside these.
    let writing = writing & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    for (path, kind) in layout.iter() {
        match kind {
            Kind::Readable => rules.allow_reading(path),
            Kind::Masked(other) => rules.allow(other, reading),
            // A rule also holds for what is mounted under its folder.
            Kind::Redirected(own) if is_temporary(path, kind) && layout.within(path).next().is_none() => {
                rules.allow(own, writing | AccessFs::ResolveUnix)
            }
            Kind::Redirected(other) => rules.allow(other, writing),
            kind if kind.is_writable() => rules.allow(path, writing),
            _ => {}
        }
    }
    Option::<OwnedFd>::from(rules.ruleset).ok_or_else(missing)
}

struct Rules<'a> {
    ruleset: RulesetCreated,
    layout: &'a Layout,
    /// That of the run's namespaces, whose `/proc` and overlays are not the machine's.
    root: Option<BorrowedFd<'a>>,
}

impl Rules<'_> {
    /// What cannot be opened or added stays forbidden.
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) {
        let inner = self.root.zip(path.strip_prefix("/").ok().filter(|rest| !rest.as_os_str().is_empty()));
        let (start, path) = inner.unwrap_or((CWD, path));
        if let Ok(opened) =
            rustix::fs::openat(start, path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        {
            let _ = (&mut self.ruleset).add_rule(PathBeneath::new(opened, rights));
        }
    }

    /// A rule holds for all under its folder, so one with something hidden in it is allowed entry by entry.
    fn allow_reading(&mut self, path: &Path) {
        let has_mounts = self.root.is_some();
        let must_stay_closed = |(path, kind): (&Path, &Kind)| match kind {
            Kind::Closed | Kind::Private => !has_mounts || path.is_dir(),
            Kind::Masked(_) | Kind::Temporary => !has_mounts,
            _ => false,
        };
        if path != "/" && !self.layout.within(path).any(must_stay_closed) {
            return self.allow(path, AccessFs::ReadFile.into());
        }
        for entry in path.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink())
                && !self.layout.names(&path)
                && path != Path::new("/dev")
            {
                self.allow_reading(&path);
            }
        }
    }
}

pub(super) fn seccomp(has_own_network: bool, has_guard: bool) -> io::Result<&'static BpfProgram> {
    static PROGRAMS: [[OnceLock<Result<BpfProgram, String>>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let compiled = || compile(has_own_network, has_guard).map_err(|error| format!("seccomp cannot be used: {error}"));
    let program = PROGRAMS[usize::from(has_own_network)][usize::from(has_guard)].get_or_init(compiled);
    program.as_ref().map_err(|problem| io::Error::other(problem.as_str()))
}

fn compile(has_own_network: bool, has_guard: bool) -> Result<BpfProgram, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let when = |tests: &[(u8, SeccompCmpOp, i32)]| {
        let condition = |(place, test, value): &(u8, SeccompCmpOp, i32)| {
            SeccompCondition::new(*place, SeccompCmpArgLen::Dword, test.clone(), *value as u64)
        };
        SeccompRule::new(tests.iter().map(condition).collect::<Result<_, _>>()?)
    };
    // A datagram needs no `connect`, so the guard never sees where it goes. Raw ones are the same under another number.
    let is_datagram = (1, MaskedEq(0xe), libc::SOCK_DGRAM);
    let can_have_unix_sockets = has_guard || *CAN_TELL_SOCKETS_APART;

    // Other families, such as vsock, lead out of a network namespace.
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]
        .into_iter()
        .chain(can_have_unix_sockets.then_some(libc::AF_UNIX));
    let mut sockets = vec![when(&families.map(|family| (0, Ne, family)).collect::<Vec<_>>())?];
    let mut refused = BTreeMap::new();
    if !*CAN_TELL_SOCKETS_APART {
        sockets.push(when(&[(0, Eq, libc::AF_UNIX), is_datagram.clone()])?);
        refused.insert(libc::SYS_socketpair, vec![when(std::slice::from_ref(&is_datagram))?]);
    }
    if !has_own_network {
        for family in [libc::AF_INET, libc::AF_INET6] {
            sockets.push(when(&[(0, Eq, family), (1, MaskedEq(0xc), 4)])?);
            sockets.push(when(&[(0, Eq, family), is_datagram.clone()])?);
            sockets.push(when(&[(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?);
        }
        // With this flag, sending connects.
        for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            refused.insert(call, vec![when(&[(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)])?]);
        }
    }
    refused.insert(libc::SYS_socket, sockets);
    // The kernel's keyring holds credentials, and io_uring makes calls that no filter sees.
    for call in [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup, libc::SYS_bpf] {
        refused.insert(call, Vec::new());
    }
    let error = SeccompAction::Errno(libc::EPERM as u32);
    let filter: BpfProgram =
        SeccompFilter::new(refused, SeccompAction::Allow, error, std::env::consts::ARCH.try_into()?)?.try_into()?;
    Ok([&preamble()[..], &filter].concat())
}

/// Refuses the 32-bit flavour. Also keeps a program from hiding from the guard, as gpg and ssh would: it is told that
/// it has done so.
fn preamble() -> [sock_filter; 7] {
    let step = |code: u32, k: u32, skipped_if_not| sock_filter { code: code as u16, k, jt: 0, jf: skipped_if_not };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    [
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
        step(BPF_JMP | libc::BPF_JGE, X32 as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_prctl as u32, 3),
        load(std::mem::offset_of!(libc::seccomp_data, args)),
        step(BPF_JMP | BPF_JEQ, libc::PR_SET_DUMPABLE as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO, 0),
    ]
}
