//! What `/proc` tells of the process that made a call.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

/// A thread or a process, by its id on this machine.
#[derive(Debug, Clone, Copy)]
pub(super) struct Caller(pub u32);

impl Caller {
    pub fn all() -> impl Iterator<Item = Self> {
        fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    fn entry(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    fn field(self, file: &str, name: &str) -> Option<String> {
        let text = fs::read(self.entry(file)).ok()?;
        String::from_utf8_lossy(&text).lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
    }

    pub fn exists(self) -> bool {
        self.entry("").exists()
    }

    /// It, its parent, and so on.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |process| {
            process.field("status", "PPid:")?.parse().ok().filter(|id| *id > 0).map(Self)
        })
    }

    pub fn program(self) -> Option<PathBuf> {
        fs::read_link(self.entry("exe")).ok()
    }

    pub fn arguments(self) -> Vec<String> {
        String::from_utf8_lossy(&fs::read(self.entry("cmdline")).unwrap_or_default())
            .split('\0')
            .map(str::to_owned)
            .collect()
    }

    /// The path by which we reach what it sees at `path`.
    pub fn view_of(self, path: &Path) -> PathBuf {
        self.entry("root").join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn network_tables(self) -> PathBuf {
        self.entry("net")
    }

    pub fn inode_of(self, descriptor: i32) -> Option<u64> {
        self.field(&format!("fdinfo/{descriptor}"), "ino:")?.parse().ok()
    }

    /// The `O_*` flags of a descriptor.
    pub fn flags_of(self, descriptor: i32) -> Option<i32> {
        i32::from_str_radix(&self.field(&format!("fdinfo/{descriptor}"), "flags:")?, 8).ok()
    }

    /// A copy of one of its descriptors. Docker forbids this.
    pub fn borrow(self, descriptor: i32) -> io::Result<OwnedFd> {
        let process = self
            .field("status", "Tgid:")
            .and_then(|id| Pid::from_raw(id.parse().ok()?))
            .ok_or(io::ErrorKind::NotFound)?;
        Ok(pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, descriptor, PidfdGetfdFlags::empty())?)
    }
}
