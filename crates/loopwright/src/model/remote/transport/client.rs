//! The HTTP client, with its proxies and its roots of trust.

use reqwest::{Client, Response};
use url::Url;

use super::address;
use crate::base::net::{client_for, with_roots};
use crate::base::text::with_causes;

/// A burst of requests opens more than it needs, and each holds 25 KB and a descriptor.
const MOST_IDLE_CONNECTIONS: usize = 256;

/// A client for the server at `base`. It follows no redirect. The error is one line for the user.
pub fn client(base: &Url) -> Result<Client, String> {
    let is_direct = address::is_loopback(base) || address::is_metadata_service(base);
    let pooled = || client_for(base).pool_max_idle_per_host(MOST_IDLE_CONNECTIONS);
    let builder = || if is_direct { pooled().no_proxy() } else { pooled() };
    // Reading the system's certificates takes longer than all the rest of a start.
    let built = match base.scheme() == "http" && (is_direct || !has_tls_proxy()) {
        true => builder().tls_certs_only([]).build(),
        false => with_roots(builder),
    };
    built.map_err(|error| format!("cannot set up HTTPS: {}; check the proxy variables", with_causes(&error)))
}

fn has_tls_proxy() -> bool {
    let variables = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    variables.iter().any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
}

/// What has come stays in `body` if the future is dropped.
pub async fn read_up_to(mut response: Response, limit: usize, body: &mut Vec<u8>) {
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
}
