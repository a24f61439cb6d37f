//! Telling the run's own servers from the machine's. Seatbelt knows only ports, so a port is the machine's if it was
//! open while no command of the run was running.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Each command holds this for as long as it runs.
pub(super) type OthersPorts = BTreeSet<u16>;

#[derive(Default)]
pub(super) struct Loopback(Mutex<Weak<OthersPorts>>);

impl Loopback {
    /// `None` if they cannot be listed. Then no port may be taken for the run's own.
    pub fn others(&self) -> Option<Arc<OthersPorts>> {
        let mut known = self.0.lock();
        known.upgrade().or_else(|| listening().map(Arc::new).inspect(|ports| *known = Arc::downgrade(ports)))
    }
}

fn listening() -> Option<OthersPorts> {
    // A list that lacks this one cannot be trusted.
    let own = TcpListener::bind("127.0.0.1:0").ok()?;
    let netstat = Command::new("/usr/sbin/netstat").args(["-an", "-p", "tcp"]).stdin(Stdio::null()).output().ok()?;
    let mut ports = ports_in(&String::from_utf8_lossy(&netstat.stdout));
    ports.remove(&own.local_addr().ok()?.port()).then_some(ports)
}

fn ports_in(table: &str) -> OthersPorts {
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, local, _, "LISTEN", ..] => local.rsplit('.').next()?.parse().ok(),
        _ => None,
    };
    table.lines().filter_map(port).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_listening_ports_are_read_from_the_table() {
        let table = "Active Internet connections (including servers)
            Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
            tcp4       0      0  192.0.2.7.52100        192.0.2.9.443          ESTABLISHED
            tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
            tcp6       0      0  ::1.6379               *.*                    LISTEN
            tcp46      0      0  *.8080                 *.*                    LISTEN";
        assert_eq!(super::ports_in(table), [5432, 6379, 8080].into());
    }
}
