//! The command's network is a loopback of its own. For each grant, a socket is opened in there and handed out to us.

use std::collections::BTreeSet;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType};
use tokio::io::Interest;
use tokio::task::JoinSet;

use super::process::bring_up_loopback;
use crate::system::sandbox::proxy::{self, Doors, Reach};

/// Above the ports that the kernel hands out. Commands that share a loopback each need their own.
fn proxy_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    61_803 + TAKEN.fetch_add(1, Ordering::Relaxed) % 2_048
}

/// The child's side.
pub(super) struct Listeners {
    ports: BTreeSet<u16>,
    channel: Option<UnixDatagram>,
}

pub(super) fn prepare(reach: Reach) -> io::Result<(Listeners, Doors)> {
    let proxy_port = reach.needs_proxy().then(proxy_port);
    let mut doors = Doors { proxy_port, ..Doors::default() };
    let granted = reach.hosts.loopback_ports().flat_map(|port| port.map_or_else(ports_in_use, |port| vec![port]));
    let ports: BTreeSet<u16> = granted.chain(doors.proxy_port).collect();
    if ports.is_empty() {
        return Ok((Listeners { ports, channel: None }, doors));
    }
    let (theirs, ours) = UnixDatagram::pair()?;
    ours.set_nonblocking(true)?;
    let (ours, refused) = (tokio::net::UnixDatagram::from_std(ours)?, doors.refused.clone());
    doors.tasks.spawn(async move {
        let mut serving = JoinSet::new();
        loop {
            let listener = TcpListener::from(ours.async_io(Interest::READABLE, || receive(&ours)).await?);
            let (port, reach, refused) = (listener.local_addr()?.port(), reach.clone(), refused.clone());
            match proxy_port == Some(port) {
                true => serving
                    .spawn(proxy::listen(listener, move |stream| proxy::proxy(stream, reach.clone(), refused.clone()))),
                false => serving.spawn(proxy::listen(listener, move |stream| proxy::relay(stream, port))),
            };
        }
    });
    Ok((Listeners { ports, channel: Some(theirs) }, doors))
}

impl Listeners {
    /// Runs between fork and exec, in the new namespace.
    pub fn open(&self) -> io::Result<()> {
        let socket = || net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None);
        bring_up_loopback(socket()?)?;
        let Some(channel) = &self.channel else { return Ok(()) };
        for port in &self.ports {
            let listener = socket()?;
            net::sockopt::set_socket_reuseaddr(&listener, true)?;
            match net::bind(&listener, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, *port)) {
                // A background job has the same relay open already.
                Err(rustix::io::Errno::ADDRINUSE) => continue,
                bound => bound?,
            }
            net::listen(&listener, 128)?;
            let (mut space, handed) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [listener.as_fd()]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&handed));
            // Nobody reads until the command has started, so waiting for room would hang.
            net::sendmsg(channel, &[IoSlice::new(b".")], &mut control, SendFlags::DONTWAIT)?;
        }
        Ok(())
    }
}

fn receive(channel: impl AsFd) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let handed = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
        _ => None,
    });
    handed.ok_or(io::ErrorKind::InvalidData.into())
}

/// The TCP ports that this machine listens on.
fn ports_in_use() -> Vec<u16> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| std::fs::read_to_string(table).unwrap_or_default());
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
