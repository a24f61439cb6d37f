//! The hosts that tools and commands may reach.

use crate::base::text::wildcard;

/// As `Access::network`: any public host.
pub const INTERNET: &str = "*";

/// The hosts that the user has granted, each with its one port or with all.
#[derive(Debug, Clone, Default)]
pub(crate) struct Hosts(Vec<(String, Option<u16>)>);

impl Hosts {
    /// `None` unless `written` is `HOST` or `HOST:PORT`.
    pub fn add(&mut self, written: &str) -> Option<()> {
        // A scheme with no default port, so that a port that is written is never dropped as the default.
        let url = url::Url::parse(&format!("net://{}", written.to_lowercase())).ok()?;
        let is_bare = url.path().is_empty() && url.username().is_empty() && url.query().is_none();
        self.0.push((plain_host(url.host_str().filter(|_| is_bare)?), url.port()));
        Some(())
    }

    /// Whether the host is granted by its very name, and so at whatever address.
    pub fn name(&self, host: &str, port: u16) -> bool {
        self.at(port).any(|name| name == plain_host(host))
    }

    pub fn cover(&self, host: &str, port: u16) -> bool {
        self.at(port).any(|pattern| wildcard(pattern, &plain_host(host)))
    }

    fn at(&self, port: u16) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(_, only)| only.is_none_or(|only| only == port)).map(|(name, _)| name.as_str())
    }

    /// The granted ports of this machine. `None` stands for all.
    pub fn loopback_ports(&self) -> impl Iterator<Item = Option<u16>> {
        self.0.iter().filter(|(name, _)| name == "localhost").map(|(_, port)| *port)
    }

    /// Whether all that `others` grants is granted here.
    pub fn include(&self, others: &Self) -> bool {
        let has = |(wanted, port): &(String, Option<u16>)| {
            self.0.iter().any(|(name, only)| {
                (only.is_none() || only == port)
                    && (name == wanted || (wanted != "localhost" && wildcard(name, wanted)))
            })
        };
        others.0.iter().all(has)
    }

    pub fn has_any(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn has_remote_ones(&self) -> bool {
        self.0.iter().any(|(name, _)| name != "localhost")
    }
}

fn plain_host(host: &str) -> String {
    match host.trim_matches(['[', ']']).trim_end_matches('.') {
        "127.0.0.1" | "::1" => "localhost".to_owned(),
        host => host.to_lowercase(),
    }
}
