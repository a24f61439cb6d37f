//! Between the run's loopback and the machine's: granted ports lead out, and a job's ports are published.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::net;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::mpsc;

use super::namespaces::Namespaces;
use crate::system::sandbox::proxy::{self, Servers, Variables};
use crate::system::sandbox::{Announce, Confinement};

pub(super) const OUR_TABLES: &str = "/proc/self/net";
/// A server that is gone after this long was only a test's.
const SETTLING: Duration = Duration::from_millis(150);
const MOST_PUBLISHED: usize = 16;

/// The relay of each granted port, for as long as a command has it.
pub(super) type Relays = Mutex<HashMap<u16, Weak<Servers>>>;

/// Gives the variables that lead to the command's proxy, and its relays.
pub(super) fn open_grants(
    command: &Arc<Confinement>,
    namespaces: Option<&Namespaces>,
    servers: &mut Servers,
) -> io::Result<(Variables, Vec<Arc<Servers>>)> {
    let listen = |port| {
        namespaces.map_or_else(|| TcpListener::bind((Ipv4Addr::LOCALHOST, port)), |inside| listen_inside(inside, port))
    };
    let variables =
        if command.hosts.has_remote_ones() { proxy::start(listen(0)?, command, servers)? } else { Vec::new() };

    // With no network of its own, the guard lets the command connect directly.
    let in_use = || listeners(Path::new(OUR_TABLES)).iter().map(|(address, _)| address.port()).collect();
    let granted = command.hosts.loopback_ports().filter(|_| namespaces.is_some());
    let mut relays = command.sandbox.system.relays.lock();
    let relay = |port: u16| {
        relays.get(&port).and_then(Weak::upgrade).or_else(|| {
            // A server of the run's own may have the port.
            let (listener, mut relay) = (listen(port).ok()?, Servers::new());
            relay.spawn(proxy::listen(listener, move |inside| relay_outwards(inside, port)));
            Some(Arc::new(relay)).inspect(|relay| drop(relays.insert(port, Arc::downgrade(relay))))
        })
    };
    let ports: BTreeSet<u16> = granted.flat_map(|port| port.map_or_else(in_use, |port| vec![port])).collect();
    Ok((variables, ports.into_iter().filter_map(relay).collect()))
}

fn listen_inside(namespaces: &Namespaces, port: u16) -> io::Result<TcpListener> {
    let socket = namespaces.socket(false)?;
    net::sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
    net::listen(&socket, 128)?;
    Ok(socket.into())
}

async fn relay_outwards(mut inside: TcpStream, port: u16) -> io::Result<()> {
    let addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
    copy_bidirectional(&mut inside, &mut TcpStream::connect(&addresses[..]).await?).await.map(drop)
}

async fn relay_inwards(mut outside: TcpStream, namespaces: Arc<Namespaces>, server: SocketAddr) -> io::Result<()> {
    let socket = std::net::TcpStream::from(namespaces.socket(server.is_ipv6())?);
    socket.set_nonblocking(true)?;
    copy_bidirectional(&mut outside, &mut TcpSocket::from_std_stream(socket).connect(server).await?).await.map(drop)
}

/// Publishes each socket whose inode is sent, if it turns out to be a TCP server.
pub(super) fn publish(
    namespaces: Option<Arc<Namespaces>>,
    announce: Announce,
    servers: &mut Servers,
) -> mpsc::UnboundedSender<u64> {
    let (sender, mut sockets) = mpsc::unbounded_channel();
    let tables = namespaces.as_ref().map_or_else(|| OUR_TABLES.into(), |namespaces| namespaces.network_tables());
    servers.spawn(async move {
        let (mut published, mut relays, mut inodes) = (BTreeSet::new(), Servers::new(), Vec::new());
        announce.from.cancelled().await;
        while sockets.recv_many(&mut inodes, usize::MAX).await > 0 {
            tokio::time::sleep(SETTLING).await;
            for (mut server, _) in listeners(&tables).into_iter().filter(|(_, inode)| inodes.contains(inode)) {
                let port = server.port();
                if published.len() == MOST_PUBLISHED || !published.insert(port) {
                    continue;
                }
                if server.ip().is_unspecified() {
                    server.set_ip(if server.is_ipv6() {
                        Ipv6Addr::LOCALHOST.into()
                    } else {
                        Ipv4Addr::LOCALHOST.into()
                    });
                }
                let mut address = server;
                if let Some(namespaces) = namespaces.clone() {
                    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
                    let listener = bind(port).or_else(|_| bind(0))?;
                    address = listener.local_addr()?;
                    relays.spawn(proxy::listen(listener, move |outside| {
                        relay_inwards(outside, namespaces.clone(), server)
                    }));
                }
                (announce.tell)(format!("port {port} is published: the user can open it at http://{address}"));
            }
            inodes.clear();
        }
        // The sender goes with the command's last process, and so must its servers.
        Ok(())
    });
    sender
}

/// The address and inode of each TCP server in the network that `tables` describes.
pub(super) fn listeners(tables: &Path) -> Vec<(SocketAddr, u64)> {
    const LISTENING: &str = "0A";
    let server = |row: &str| {
        let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = row.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (address, port) = local.split_once(':')?;
        let words =
            (0..address.len() / 8).map(|at| u32::from_str_radix(&address[8 * at..][..8], 16).map(u32::to_ne_bytes));
        let bytes = words.collect::<Result<Vec<_>, _>>().ok()?.concat();
        let address = <[u8; 4]>::try_from(&bytes[..])
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
        Some((SocketAddr::new(address.ok()?, u16::from_str_radix(port, 16).ok()?), inode.parse().ok()?))
    };
    let tables = ["tcp", "tcp6"].map(|table| std::fs::read_to_string(tables.join(table)).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(server).collect()
}
