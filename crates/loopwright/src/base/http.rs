//! The HTTP client for addresses other than models'.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, redirect};
use url::{Host, Url};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// A client for requests to `url`. Building one reads the system's certificates, so it waits for a call.
///
/// It follows no redirect: that could carry a key to another host, or a fetch past its checks.
pub(crate) fn client_for(url: &Url) -> ClientBuilder {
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
