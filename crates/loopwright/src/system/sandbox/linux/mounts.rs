//! The command's view of the files: everything read-only, then the layout on top.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_change, move_mount, open_tree,
};

use super::Kind;
use super::process::restrict_mounts;

const DEVICES: [&CStr; 6] = [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty"];
const SHARED_MEMORY: &str = "/dev/shm";
const LOCKED: u64 = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID;

pub(super) struct Mounts {
    mounts: Vec<Mount>,
    folder: CString,
}

struct Mount {
    path: CString,
    what: What,
    /// Within a hidden folder, the way to the mount point must be made first.
    folders_to_make: Vec<CString>,
    /// Taken while all is still in view and writable.
    copy: Option<OwnedFd>,
}

enum What {
    Writable,
    Overlay(CString),
    ReadOnly,
    /// With the options of the empty file system that covers it.
    HiddenFolder(&'static CStr),
    HiddenFile,
}

impl Mounts {
    pub fn new(layout: &[(&Path, &Kind)], folder: &Path) -> io::Result<Self> {
        let text = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let mut mounts = Vec::new();
        for (position, &(path, kind)) in layout.iter().enumerate() {
            let has_more_within = layout.get(position + 1).is_some_and(|(next, _)| next.starts_with(path));
            let what = match kind {
                Kind::Writable => What::Writable,
                Kind::ReadOnly => What::ReadOnly,
                Kind::Hidden if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) => What::HiddenFile,
                Kind::Hidden => What::HiddenFolder(if has_more_within { c"mode=0111" } else { c"mode=0000" }),
                Kind::Overlaid { upper, work } => {
                    let [lower, upper, work] = [path, upper, work].map(|path| {
                        path.to_string_lossy().replace('\\', "\\\\").replace(',', "\\,").replace(':', "\\:")
                    });
                    // Without `volatile`, the end of each command would wait for the whole disk to be synced.
                    What::Overlay(CString::new(format!(
                        "lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile"
                    ))?)
                }
            };
            let around = layout[..position].iter().rfind(|(folder, _)| path.starts_with(folder));
            let emptied = around
                .map_or(Some(Path::new(SHARED_MEMORY)), |(folder, kind)| (**kind == Kind::Hidden).then_some(*folder));
            let way = path
                .ancestors()
                .take_while(|step| emptied.is_some_and(|emptied| step.starts_with(emptied) && *step != emptied));
            let folders_to_make = way.collect::<Vec<_>>().into_iter().rev().map(text).collect::<Result<_, _>>()?;
            mounts.push(Mount { path: text(path)?, what, folders_to_make, copy: None });
        }
        Ok(Self { mounts, folder: text(folder)? })
    }

    /// Runs between fork and exec. `on_writable` is told of each folder that may be written.
    pub fn apply(&mut self, on_writable: &mut dyn FnMut(BorrowedFd<'_>) -> io::Result<()>) -> io::Result<()> {
        mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let devices = DEVICES.map(|device| copy(device, MOUNT_ATTR_RDONLY).ok());
        for mount in &mut self.mounts {
            mount.copy = mount.take_copy()?;
        }
        restrict_mounts(CWD, c"/", LOCKED)?;

        for (path, device) in DEVICES.iter().zip(devices) {
            device.map_or(Ok(()), |device| attach(&device, path))?;
        }
        fresh_terminals_and_shared_memory();
        on_writable(rustix::fs::open(c"/dev", OFlags::PATH, Mode::empty())?.as_fd())?;
        for mount in &self.mounts {
            mount.put_in_place(on_writable)?;
        }
        for hidden in self.mounts.iter().filter(|mount| matches!(mount.what, What::HiddenFolder(_))) {
            rustix::mount::mount_remount(&hidden.path, MountFlags::BIND | MountFlags::RDONLY, c"")?;
        }
        // The working folder is still the one that has just been covered.
        Ok(rustix::process::chdir(&self.folder)?)
    }

    /// Some containers forbid this. Other processes are then listed, but their memory and variables stay closed.
    pub fn show_only_own_processes(&self) {
        let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        let _ = mount(c"proc", c"/proc", c"proc", flags, None);
    }
}

impl Mount {
    fn take_copy(&self) -> io::Result<Option<OwnedFd>> {
        let for_writing = MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID;
        Ok(match &self.what {
            What::Writable => Some(copy(&self.path, for_writing)?),
            What::ReadOnly => Some(copy(&self.path, LOCKED)?),
            // A device on a mount that allows none cannot be opened, and tools that look for a file pass it by.
            What::HiddenFile => Some(copy(c"/dev/null", LOCKED)?),
            What::HiddenFolder(_) => None,
            // Not every file system can hold an overlay. The cache then stays read-only.
            What::Overlay(options) => {
                match mount(c"overlay", &self.path, c"overlay", MountFlags::empty(), options.as_c_str()) {
                    Ok(()) => Some(copy(&self.path, for_writing)?),
                    Err(_) => None,
                }
            }
        })
    }

    fn put_in_place(&self, on_writable: &mut dyn FnMut(BorrowedFd<'_>) -> io::Result<()>) -> io::Result<()> {
        for folder in &self.folders_to_make {
            // It may have been made for an earlier mount. If it cannot be made, the mount fails.
            let _ = rustix::fs::mkdir(folder, Mode::from_raw_mode(0o111));
        }
        match (&self.what, &self.copy) {
            (What::HiddenFolder(options), _) => {
                Ok(mount(c"tmpfs", &self.path, c"tmpfs", MountFlags::empty(), *options)?)
            }
            (What::Writable | What::Overlay(_), Some(copy)) => {
                attach(copy, &self.path).and_then(|()| on_writable(copy.as_fd()))
            }
            (_, Some(copy)) => attach(copy, &self.path),
            (_, None) => Ok(()),
        }
    }
}

/// A mount of `path` that is attached nowhere yet. A link is taken as itself.
fn copy(path: &CStr, flags: u64) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let copy = open_tree(CWD, path, how)?;
    restrict_mounts(copy.as_fd(), c"", flags).map(|()| copy)
}

fn attach(copy: &OwnedFd, path: &CStr) -> io::Result<()> {
    Ok(move_mount(copy, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

/// Test runners need both. Where these fail, the machine's own stay closed.
fn fresh_terminals_and_shared_memory() {
    let _ = mount(c"tmpfs", SHARED_MEMORY, c"tmpfs", MountFlags::NOSUID | MountFlags::NODEV, None);
    if mount(c"devpts", c"/dev/pts", c"devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666").is_ok() {
        let _ = rustix::mount::mount_bind(c"/dev/pts/ptmx", c"/dev/ptmx");
    }
}
