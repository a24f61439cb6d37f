//! Landlock and seccomp.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::LazyLock;

use landlock::{ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr};
use landlock::{RulesetCreated, RulesetCreatedAttr, Scope};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The same calls under other numbers, for x86-64's 32-bit flavour.
const X32: i64 = 0x4000_0000;

fn writing() -> BitFlags<AccessFs> {
    AccessFs::from_write(ABI::V3)
}

/// Forbids all writing until folders are allowed, and any Unix socket that was not made inside.
pub(super) fn landlock() -> io::Result<RulesetCreated> {
    let build = || {
        // Before its second version, Landlock forbids moving a file from one folder to another.
        let ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))?;
        ruleset
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(writing() | AccessFs::ResolveUnix)?
            .scope(Scope::from_all(ABI::V6))?
            .create()
    };
    build().map_err(|_| io::Error::other("this kernel has no Landlock, or it is turned off; it needs Linux 5.19"))
}

pub(super) fn allow_writing(ruleset: &mut RulesetCreated, folder: BorrowedFd<'_>) -> io::Result<()> {
    ruleset.add_rule(PathBeneath::new(folder, writing())).map(drop).map_err(|_| io::Error::last_os_error())
}

pub(super) fn seccomp() -> io::Result<&'static BpfProgram> {
    static PROGRAM: LazyLock<Result<BpfProgram, String>> =
        LazyLock::new(|| compile().map_err(|error| format!("seccomp cannot be used: {error}")));
    PROGRAM.as_ref().map_err(|problem| io::Error::other(problem.as_str()))
}

fn compile() -> Result<BpfProgram, seccompiler::BackendError> {
    let argument = |place, test, value: i32| SeccompCondition::new(place, SeccompCmpArgLen::Dword, test, value as u64);
    let can_tell_sockets_apart =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::ResolveUnix).is_ok();
    // Other families, such as vsock, lead out of the network namespace.
    let mut families = vec![libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    families.extend(can_tell_sockets_apart.then_some(libc::AF_UNIX));
    let other_family =
        families.into_iter().map(|family| argument(0, SeccompCmpOp::Ne, family)).collect::<Result<_, _>>()?;

    let mut refused = BTreeMap::from([(libc::SYS_socket, vec![SeccompRule::new(other_family)?])]);
    if !can_tell_sockets_apart {
        // One of a pair of datagram sockets can still send to any path. Raw ones are the same under another number.
        let is_datagram = argument(1, SeccompCmpOp::MaskedEq(0xe), libc::SOCK_DGRAM)?;
        refused.insert(libc::SYS_socketpair, vec![SeccompRule::new(vec![is_datagram])?]);
    }
    // The kernel's keyring holds credentials, and io_uring makes calls that this filter never sees.
    for call in [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup, libc::SYS_bpf] {
        refused.insert(call, Vec::new());
    }
    let aliases: Vec<_> = refused.keys().map(|call| (call | X32, Vec::new())).collect();
    refused.extend(aliases);
    let error = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(refused, SeccompAction::Allow, error, std::env::consts::ARCH.try_into()?)?.try_into()
}

pub(super) fn enforce(landlock: RulesetCreated, seccomp: &BpfProgram) -> io::Result<()> {
    landlock.restrict_self().map_err(|_| io::Error::last_os_error())?;
    seccompiler::apply_filter(seccomp).map_err(|_| io::Error::last_os_error())
}
