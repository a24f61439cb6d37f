//! A command may connect to the run's own servers and to granted ports. The guard makes each connection itself, to
//! the very address that it checked, so this holds on kernels whose Landlock knows nothing of sockets.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::Guard;
use super::caller::Caller;
use crate::system::sandbox::layout::is_temporary;
use crate::system::sandbox::linux::network::{OUR_TABLES, listeners};
use crate::system::sandbox::notes::Cause;
use crate::system::watch::guard::{Address, Ruling};

const DNS_PORT: u16 = 53;

/// Where a connection goes, once that has been allowed.
enum Target {
    Internet(SocketAddr),
    /// A socket's file, held open so that its name cannot come to mean another.
    File(OwnedFd),
    Abstract(Vec<u8>),
    Nowhere,
}

impl Guard {
    pub(super) fn bind(&self, caller: Caller, address: &Address) -> Ruling {
        let Address::Path(path) = address else { return Ruling::Allow };
        if caller.view_of(path).symlink_metadata().is_ok() {
            return Ruling::Allow;
        }
        let ruling = self.change(caller, &crate::system::watch::Action::Create(path.clone()));
        if matches!(ruling, Ruling::Allow) {
            self.command.sandbox.system.own.lock().socket_files.insert(path.clone());
        }
        ruling
    }

    pub(super) fn listen(&self, caller: Caller, socket: i32) -> Ruling {
        if let Some(inode) = caller.inode_of(socket) {
            self.command.sandbox.system.own.lock().servers.insert(inode);
            self.publisher.iter().for_each(|publisher| _ = publisher.send(inode));
        }
        Ruling::Allow
    }

    pub(super) fn connect(&self, caller: Caller, number: i32, address: Address) -> Ruling {
        let Some(flags) = caller.flags_of(number) else { return Ruling::Refuse(libc::EBADF) };
        let borrowed = caller.borrow(number).ok();
        let is_stream =
            borrowed.as_ref().is_none_or(|socket| net::sockopt::socket_type(socket) == Ok(SocketType::STREAM));
        let target = match address {
            Address::Internet(address) => self.internet(caller, address, is_stream),
            Address::Path(path) => self.socket_file(caller, &path),
            Address::Abstract(name) => self.abstract_name(caller, name),
            Address::Other => Ok(Target::Nowhere),
        };
        let target = match target {
            // A socket that we made would not be of the run's network, which confines these by itself.
            Ok(Target::Internet(_) | Target::Abstract(_) | Target::Nowhere)
                if borrowed.is_none() && self.has_namespaces =>
            {
                return Ruling::Allow;
            }
            Ok(target) => target,
            Err(errno) => return Ruling::Refuse(errno),
        };
        let blocks = flags & libc::O_NONBLOCK == 0;
        Ruling::Answer(Box::new(move |reply| {
            let answer = move || {
                let fresh = || {
                    let socket = target.socket(blocks)?;
                    reply.replace(number, socket.as_fd(), flags & libc::O_CLOEXEC != 0).map(|()| socket)
                };
                let result = borrowed.map_or_else(fresh, Ok).and_then(|socket| target.connect(&socket));
                reply.send(result);
            };
            // The server may be waiting for the guard too.
            if blocks { drop(std::thread::spawn(answer)) } else { answer() }
        }))
    }

    fn internet(&self, caller: Caller, address: SocketAddr, is_stream: bool) -> Result<Target, i32> {
        let (command, ip, port) = (&self.command, address.ip().to_canonical(), address.port());
        let is_local = ip.is_loopback() || ip.is_unspecified();
        let reaches = |server: &SocketAddr| {
            server.port() == port
                && (server.ip().is_unspecified() || ip.is_unspecified() || server.ip().to_canonical() == ip)
        };
        let is_granted =
            is_local && (command.proxy_port.get() == Some(&port) || command.hosts.name(&ip.to_string(), port));
        if port == DNS_PORT || (!is_local && is_stream) {
            command.note(Cause::Network, "");
        }
        if !is_local || is_granted || !is_stream {
            return if is_granted || self.has_namespaces {
                Ok(Target::Internet(address))
            } else {
                Err(libc::ENETUNREACH)
            };
        }
        let server_in =
            |tables: &Path| listeners(tables).into_iter().find(|(server, _)| reaches(server)).map(|(_, inode)| inode);
        let server = server_in(&caller.network_tables());
        let is_own = |inode| self.has_namespaces || command.sandbox.system.own.lock().servers.contains(&inode);
        if server.is_some_and(is_own) {
            return Ok(Target::Internet(address));
        }
        if server.or_else(|| server_in(Path::new(OUR_TABLES))).is_some() && port != DNS_PORT {
            let is_localhost = ip.is_unspecified() || ["127.0.0.1", "::1"].contains(&ip.to_string().as_str());
            command.note(Cause::Port, if is_localhost { format!("localhost:{port}") } else { address.to_string() });
        }
        if self.has_namespaces { Ok(Target::Internet(address)) } else { Err(libc::ECONNREFUSED) }
    }

    fn socket_file(&self, caller: Caller, path: &Path) -> Result<Target, i32> {
        let command = &self.command;
        let how = OFlags::PATH | OFlags::CLOEXEC;
        let file = rustix::fs::open(caller.view_of(Path::new("/")), how, Mode::empty()).and_then(|root| {
            rustix::fs::openat2(root, path, how, Mode::empty(), ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS)
        });
        let (folder, kind) = command.layout.entry(path);
        let is_own = (self.has_namespaces && is_temporary(folder, kind) && !self.is_beside_a_grant(path, folder))
            || command.sandbox.scratch.holds(path)
            || command.sandbox.system.own.lock().socket_files.contains(path)
            || command.approved.iter().any(|approved| approved == path);
        let is_users = path.metadata().is_ok_and(|file| file.file_type().is_socket());
        match file {
            Ok(file) if is_own => Ok(Target::File(file)),
            Err(error) if !is_users => Err(error.raw_os_error()),
            _ if !is_users => Err(libc::ECONNREFUSED),
            _ => {
                // The C library tries these on its way to the files that it can read.
                let is_in_passing = ["/run/systemd", "/run/nscd", "/run/dbus", "/var/lib/sss"]
                    .iter()
                    .any(|folder| path.starts_with(folder));
                let mut notes = command.notes.lock();
                if is_in_passing {
                    notes.add_for_failure(Cause::Socket, command.show(path))
                } else {
                    notes.add(Cause::Socket, command.show(path))
                }
                Err(libc::EACCES)
            }
        }
    }

    fn abstract_name(&self, caller: Caller, name: Vec<u8>) -> Result<Target, i32> {
        let shown = format!("@{}", String::from_utf8_lossy(&name).replace('\0', "@"));
        let inodes_in = |tables: &Path| -> Vec<u64> {
            let table = String::from_utf8_lossy(&std::fs::read(tables.join("unix")).unwrap_or_default()).into_owned();
            let rows =
                table.lines().filter_map(|row| row.strip_suffix(&shown)?.split_whitespace().nth(6)?.parse().ok());
            rows.collect()
        };
        let inodes = inodes_in(&caller.network_tables());
        if inodes
            .iter()
            .any(|inode| self.has_namespaces || self.command.sandbox.system.own.lock().servers.contains(inode))
        {
            return Ok(Target::Abstract(name));
        }
        if !inodes_in(Path::new(OUR_TABLES)).is_empty() {
            self.command.note(Cause::Socket, shown);
        }
        Err(libc::ECONNREFUSED)
    }
}

impl Target {
    /// For where the command's own socket cannot be borrowed.
    fn socket(&self, blocks: bool) -> io::Result<OwnedFd> {
        let family = match self {
            Self::Internet(SocketAddr::V4(_)) => AddressFamily::INET,
            Self::Internet(SocketAddr::V6(_)) => AddressFamily::INET6,
            Self::File(_) | Self::Abstract(_) => AddressFamily::UNIX,
            Self::Nowhere => return Err(io::Error::from_raw_os_error(libc::EPERM)),
        };
        let flags = if blocks { SocketFlags::CLOEXEC } else { SocketFlags::CLOEXEC | SocketFlags::NONBLOCK };
        Ok(net::socket_with(family, SocketType::STREAM, flags, None)?)
    }

    fn connect(&self, socket: &OwnedFd) -> io::Result<()> {
        Ok(match self {
            Self::Internet(address) => net::connect(socket, address),
            Self::File(file) => {
                net::connect(socket, &SocketAddrUnix::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?)
            }
            Self::Abstract(name) => net::connect(socket, &SocketAddrUnix::new_abstract_name(name)?),
            Self::Nowhere => net::connect_unspec(socket),
        }?)
    }
}
