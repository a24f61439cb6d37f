//! Telling the public internet from this machine and the networks round it, and an HTTP client for tools.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, redirect};
use url::{Host, Url};
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// A client for requests to `url`. Building one reads the system's certificates, so it waits for a call.
///
/// It follows no redirect: that could carry a key to another host, or a fetch past its checks.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(concat!("loopwright/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_LIMIT)
        .redirect(redirect::Policy::none());
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    };
    // A proxy would take loopback to mean itself.
    if is_loopback { builder.no_proxy() } else { builder }
}

/// Builds a client with the system's certificates or, in a bare container that has none, with Mozilla's.
pub fn with_roots(builder: impl Fn() -> ClientBuilder) -> reqwest::Result<Client> {
    build_with_roots(builder, ClientBuilder::build)
}

/// The same for another kind of client, such as one that blocks.
pub(crate) fn build_with_roots<C>(
    builder: impl Fn() -> ClientBuilder,
    build: impl Fn(ClientBuilder) -> reqwest::Result<C>,
) -> reqwest::Result<C> {
    let mozillas = TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok());
    build(builder()).or_else(|_| build(builder().tls_certs_only(mozillas)))
}

/// Whether anyone could reach `address`, so that reaching it gives a model nothing private.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0, ..] // this network
            | [100, 64..128, ..] // behind a carrier's NAT, and many VPNs
            | [192, 0, 0, _] // protocol assignments
            | [198, 18..20, ..] // benchmarks
            | [224..=255, ..] // multicast, reserved and broadcast
    );
    !(special || address.is_loopback() || address.is_private() || address.is_link_local() || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        // Protocol assignments such as Teredo, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::is_public;

    #[test]
    fn local_and_special_addresses_are_not_public() {
        let addresses = "0.0.0.0 127.0.0.1 127.9.9.9 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.1.1 \
                         100.64.0.1 192.0.0.8 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fc00::1 fd00::2 ff02::1 \
                         ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1 2001:db8::1";
        for address in addresses.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn their_neighbours_are_public() {
        for address in "11.0.0.1 172.32.0.1 100.128.0.1 223.1.1.1 2600::1 ::ffff:11.0.0.1 64:ff9b::b00:1".split(' ') {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
