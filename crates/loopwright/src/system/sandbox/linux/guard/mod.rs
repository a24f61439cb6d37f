//! The guard rules on a command's calls as they happen: on what goes by a name or a content, which no mount or
//! Landlock rule can express, at any depth and with no walk. It also knows the cause of each refusal.
//!
//! It reads a path from the command's memory before the kernel does, so a program written to race it can get past.
//! Connections are safe from that, because the guard makes them itself.

mod caller;
mod changes;
mod git;
mod reads;
mod sockets;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, getpgid};
use tokio::sync::mpsc::UnboundedSender;

use crate::system::bounds::names_settings;
use crate::system::sandbox::Confinement;
use crate::system::sandbox::layout::Kind;
use crate::system::sandbox::notes::Cause;
use crate::system::watch::guard::{self, Reply, Request, Ruling};
use caller::Caller;

const SYSTEM: [&str; 5] = ["/usr", "/lib", "/lib64", "/etc", "/sys"];

/// What belongs to a run, and so is open to each of its commands.
#[derive(Default)]
pub(super) struct Own {
    /// The inodes of its listening sockets.
    servers: HashSet<u64>,
    socket_files: HashSet<PathBuf>,
    /// The process from which each running command descends.
    roots: HashSet<u32>,
}

pub(super) struct Guard {
    command: Arc<Confinement>,
    has_namespaces: bool,
    /// Hears of each socket that starts to listen.
    publisher: Option<UnboundedSender<u64>>,
    started: SystemTime,
    root: Option<u32>,
}

impl Guard {
    pub fn new(command: Arc<Confinement>, has_namespaces: bool, publisher: Option<UnboundedSender<u64>>) -> Self {
        Self { command, has_namespaces, publisher, started: SystemTime::now(), root: None }
    }

    fn refuse(&self, cause: Cause, path: &Path) -> Ruling {
        self.command.note(cause, self.command.show(path));
        Ruling::Refuse(libc::EACCES)
    }

    /// With no namespace of processes, a command could signal any of the user's.
    fn signal(&self, target: i32, signal: i32) -> Ruling {
        if self.has_namespaces || target == 0 {
            return Ruling::Allow;
        }
        let roots = self.command.sandbox.system.own.lock().roots.clone();
        let is_own = |process: Caller| process.ancestors().skip(1).any(|ancestor| roots.contains(&ancestor.0));
        let group: Vec<Caller> = match target {
            1.. => Some(Caller(target as u32)).into_iter().filter(|process| process.exists()).collect(),
            _ => Caller::all()
                .filter(|process| {
                    target == -1
                        || getpgid(Pid::from_raw(process.0 as i32)).ok() == Pid::from_raw(target.saturating_neg())
                })
                .collect(),
        };
        let own: Vec<u32> = group.iter().filter(|process| is_own(**process)).map(|process| process.0).collect();
        match (group.is_empty(), own.is_empty()) {
            (true, _) => Ruling::Refuse(libc::ESRCH),
            (false, true) => {
                if signal != 0 {
                    self.command.note(Cause::Process, target.to_string());
                }
                Ruling::Refuse(libc::EPERM)
            }
            // We send it, because Landlock would keep it from the run's other commands.
            (false, false) => Ruling::Answer(Box::new(move |reply| {
                // SAFETY: the call takes no pointer.
                own.into_iter().for_each(|process| _ = unsafe { libc::kill(process as i32, signal) });
                reply.send(Ok(()));
            })),
        }
    }
}

impl guard::Guard for Guard {
    fn judge(&mut self, thread: u32, request: Request<'_>) -> Ruling {
        let caller = Caller(thread);
        if self.root.is_none() && !self.has_namespaces {
            self.root =
                caller.ancestors().take_while(|ancestor| ancestor.0 != std::process::id()).last().map(|root| root.0);
            self.command.sandbox.system.own.lock().roots.extend(self.root);
        }
        match request {
            Request::Read { named, path, closes_on_exec } => self.read(caller, &named, &path, closes_on_exec),
            Request::Miss { path, writes } => self.miss(&path, writes),
            Request::Change(action) => self.change(caller, action),
            Request::Connect { socket, address } => self.connect(caller, socket, address),
            Request::Bind { address } => self.bind(caller, &address),
            Request::Listen { socket } => self.listen(caller, socket),
            Request::Signal { target, signal } => self.signal(target, signal),
        }
    }

    /// Most of what programs open is their own libraries, where no command can have put a link.
    fn is_plain(&self, named: &Path) -> bool {
        let (bounds, (place, kind)) = (&self.command.bounds, self.command.layout.entry(named));
        let is_installed = if place == "/" {
            SYSTEM.iter().any(|folder| named.starts_with(folder))
        } else {
            bounds.shared().toolchains.iter().any(|known| known == place)
        };
        is_installed
            && *kind == Kind::Readable
            && bounds.unreadable.is_empty()
            && named.components().all(|component| component != Component::ParentDir)
            && !bounds.is_inside(named)
            && !bounds.repository_folders().any(|folder| named.starts_with(folder))
            && !names_settings(named)
            && !bounds.shared().settings.iter().any(|settings| settings.file_name() == named.file_name())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.root.map(|root| self.command.sandbox.system.own.lock().roots.remove(&root));
    }
}

/// Answers an `open` with a file that holds `content`.
fn send_content(reply: Reply, content: &[u8], closes_on_exec: bool) {
    let file = || {
        let mut file = File::from(memfd_create("loopwright", MemfdFlags::CLOEXEC)?);
        file.write_all(content).and_then(|()| file.rewind())?;
        io::Result::Ok(file)
    };
    match file() {
        Ok(file) => reply.send_file(file.as_fd(), closes_on_exec),
        Err(error) => reply.send(Err(error)),
    }
}
