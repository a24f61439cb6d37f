//! `web_fetch`: one URL that the model chose, which therefore must not lead into the user's own network.

use std::net::SocketAddr;

use loopwright::{Access, Call};
use reqwest::Response;
use reqwest::header::{ACCEPT, LOCATION};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::{http, page};
use loopwright::net;
use loopwright::{Scope, Tool, ToolError, text};

const MOST_REDIRECTS: usize = 10;
const MOST_OUTPUT: usize = 30_000;
const ERROR_PAGE_BYTES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    url: String,
}

/// Fetches a page as Markdown, or text and JSON as they are.
pub fn web_fetch() -> Tool {
    Tool::scoped("web_fetch", "Read a web page.", async |arguments: Arguments, scope: Scope| {
        http::in_time(&scope, fetch(Target::parse(&arguments.url)?, &scope)).await
    })
    .access(|arguments: Arguments, _| Ok(Access::network(Target::parse(&arguments.url)?.authority())))
}

/// An http or https URL.
struct Target {
    url: Url,
    host: String,
    port: u16,
}

impl Target {
    fn parse(written: &str) -> Result<Self, ToolError> {
        let written = written.trim();
        let url = if written.contains("://") { Url::parse(written) } else { Url::parse(&format!("https://{written}")) };
        let bad = || ToolError::new(format!("Cannot fetch {written}. Give a full http:// or https:// URL."));
        url.ok().filter(|_| !written.starts_with(['/', '.'])).and_then(Self::new).ok_or_else(bad)
    }

    fn new(url: Url) -> Option<Self> {
        let (host, port) = (url.host_str()?.to_owned(), url.port_or_known_default()?);
        matches!(url.scheme(), "http" | "https").then_some(Self { url, host, port })
    }

    fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Whether leave to fetch this also covers `next`: the same server, or its step up to https.
    fn covers(&self, next: &Self) -> bool {
        self.host == next.host && (self.port == next.port || (self.port, next.port) == (80, 443))
    }
}

async fn fetch(mut target: Target, scope: &Scope) -> Result<String, ToolError> {
    for _ in 0..=MOST_REDIRECTS {
        let response = get(&target, scope).await?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(location) = location else { return present(response, scope).await };

        let location = String::from_utf8_lossy(location.as_bytes());
        let unusable = || ToolError::new(format!("The page redirects to {location}, which is not an http(s) URL."));
        let next = target.url.join(&location).ok().and_then(Target::new).ok_or_else(unusable)?;
        let redirect = Call::new("", "web_fetch", serde_json::json!({"url": next.url.as_str()}));
        let approved = Vec::from_iter(target.covers(&next).then(|| next.authority()));
        if !scope.may_follow(&redirect, &Access::network(next.authority()), &approved) {
            return Ok(format!("The page redirects elsewhere. To follow, call web_fetch with {}", next.url));
        }
        target = next;
    }
    Err(ToolError::new("The page redirects too many times. Try another URL."))
}

async fn get(target: &Target, scope: &Scope) -> Result<Response, ToolError> {
    let authority = target.authority();
    // A name that only the proxy can resolve has no addresses here, so nothing but the proxy can be reached.
    let addresses: Vec<SocketAddr> = tokio::net::lookup_host(&authority).await.into_iter().flatten().collect();
    if !addresses.iter().all(|it| net::is_public(it.ip()))
        && !scope.policy().allows_private_host(&target.host, target.port)
    {
        return Err(ToolError::new(format!(
            "Refused: {authority} is a local or private address. The user can allow it with --allow-net {authority}"
        )));
    }
    // Pinned, or a second look-up could give another answer than the one that was checked.
    let client = net::with_roots(|| net::client_for(&target.url).resolve_to_addrs(&target.host, &addresses))?;
    let request = client.get(target.url.clone()).header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
    request.send().await.map_err(|error| {
        let unknown = addresses.is_empty() && error.is_connect();
        let reason =
            if unknown { "no such host was found".to_owned() } else { text::with_causes(&error.without_url()) };
        ToolError::new(format!("Could not reach {authority}: {reason}. Check the URL, or try another."))
    })
}

async fn present(response: Response, scope: &Scope) -> Result<String, ToolError> {
    let status = response.status();
    let text = page::read(response).await;
    if !status.is_success() {
        let said = scope.secrets().redact(text.unwrap_or_default());
        let said = text::head(&said, ERROR_PAGE_BYTES);
        return Err(ToolError::new(format!("HTTP {status}. Check the URL, or try another.\n{said}").trim_end()));
    }
    match text? {
        blank if blank.trim().is_empty() => Ok("[The page has no text. It may need JavaScript.]".to_owned()),
        text => Ok(scope.bound(text, scope.output_limit().min(MOST_OUTPUT))),
    }
}
