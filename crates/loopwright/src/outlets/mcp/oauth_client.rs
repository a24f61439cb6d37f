//! OAuth's requests on a system with no certificates, where the SDK cannot build a client of its own.

use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use rmcp::transport::auth::{
    OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy, OAuthHttpRequest,
};

use crate::base::net::{client_for, with_roots};
use crate::base::text::with_causes;

const MOST_BYTES: usize = 1 << 20;
const MOST_REDIRECTS: usize = 10;

/// The server names the addresses, so they are held to the SDK's policy, which keeps private ones out of its reach.
pub(super) struct RootedClient(pub OAuthAddressPolicy);

impl OAuthHttpClient for RootedClient {
    fn execute(&self, operation: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(operation.request)?;
            *request.timeout_mut() = operation.timeout;
            let url = request.url().clone();
            if !self.0.allows_url(&url) {
                return Err(format!("this server may not lead to {url}").into());
            }
            let resolver = Arc::new(Resolver { host: url.host_str().unwrap_or_default().to_owned(), policy: self.0 });
            let may_follow = operation.redirect_policy == OAuthHttpRedirectPolicy::Follow;
            let redirects = || if may_follow { within(url.origin()) } else { Policy::none() };
            let client = with_roots(|| client_for(&url).dns_resolver(resolver.clone()).redirect(redirects()))?;

            let mut response = client.execute(request).await.map_err(|error| with_causes(&error))?;
            let mut whole = http::Response::new(Vec::new());
            (*whole.status_mut(), *whole.headers_mut()) = (response.status(), response.headers().clone());
            while let Some(chunk) = response.chunk().await? {
                whole.body_mut().extend_from_slice(&chunk);
                if whole.body().len() > MOST_BYTES {
                    return Err(format!("the reply from {url} is too long").into());
                }
            }
            Ok(whole)
        })
    }
}

/// Only this origin has been checked.
fn within(origin: url::Origin) -> Policy {
    Policy::custom(move |attempt| {
        let stays = attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS;
        if stays { attempt.follow() } else { attempt.stop() }
    })
}

/// Checks where `host` leads. Any other name is that of the user's proxy.
struct Resolver {
    host: String,
    policy: OAuthAddressPolicy,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (name, policy) = (name.as_str().to_owned(), self.policy);
        let is_proxy = name != self.host;
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<SocketAddr> = found.filter(|at| is_proxy || policy.allows_resolved_ip(at.ip())).collect();
            if allowed.is_empty() {
                return Err(format!("this server may not lead to {name}").into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_public_server_cannot_name_this_machine_but_a_proxy_can_be_on_it() {
        let resolves = async |server: &str, host: &str| {
            let policy = OAuthAddressPolicy::new(&server.parse().unwrap());
            Resolver { host: host.to_owned(), policy }.resolve("localhost".parse().unwrap()).await.is_ok()
        };
        assert!(!resolves("https://mcp.example", "localhost").await);
        assert!(resolves("http://localhost", "localhost").await);
        assert!(resolves("https://mcp.example", "login.example").await);
    }
}
