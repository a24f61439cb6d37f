//! HTTP as the web tools use it: bounded in time and in size.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use crate::features::tools::blocking::within;
use loopwright::net::{client_for, with_roots};
use loopwright::{Scope, ToolError, text};

pub(super) const MOST_BODY_BYTES: usize = 5 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Awaits all the requests of one call, under one limit on time.
pub(super) async fn in_time<T>(
    scope: &Scope,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, ToolError> {
    within(scope, TIME_LIMIT, "The request timed out. Try once more, or go on without it.", work).await
}

/// The body up to [`MOST_BODY_BYTES`], and whether there was more.
pub(super) async fn read_body(mut response: Response) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MOST_BODY_BYTES {
            body.truncate(MOST_BODY_BYTES);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// A JSON service at an address that the user chose.
pub(super) struct Service {
    name: &'static str,
    url: Url,
    client: Client,
}

impl Service {
    /// The service at `path` under `address`, which may also be the whole URL.
    pub fn at(name: &'static str, address: &str, path: &str) -> Result<Self, ToolError> {
        let mut url =
            Url::parse(address.trim()).map_err(|error| failure(name, &format!("its address is wrong: {error}")))?;
        let base = url.path().trim_end_matches('/');
        url.set_path(&format!("{}{path}", base.strip_suffix(path).unwrap_or(base)));
        Ok(Self { name, client: with_roots(|| client_for(&url))?, url })
    }

    pub fn get(&self) -> RequestBuilder {
        self.client.get(self.url.clone())
    }

    pub fn post(&self) -> RequestBuilder {
        self.client.post(self.url.clone())
    }

    /// The JSON object that answers `request`. A refusal fails with the service's own reason.
    pub async fn ask(&self, request: RequestBuilder) -> Result<Value, ToolError> {
        let broken = |error: reqwest::Error| self.failure(&text::with_causes(&error.without_url()));
        let response = request.header("accept", "application/json").send().await.map_err(broken)?;
        let status = response.status();
        let (body, _) = read_body(response).await.map_err(broken)?;
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() {
            return Err(self.failure(&refusal(status, &json)));
        }
        if json.is_object() { Ok(json) } else { Err(self.failure("its reply is not the JSON that was expected")) }
    }

    pub fn failure(&self, reason: &str) -> ToolError {
        failure(self.name, reason)
    }
}

fn failure(service: &str, reason: &str) -> ToolError {
    ToolError::new(format!("{service} failed: {reason}. Tell the user, and do not guess the answer."))
}

fn refusal(status: StatusCode, body: &Value) -> String {
    let places = ["/reason", "/detail/error", "/error/message", "/error/detail", "/error", "/detail"];
    match places.iter().find_map(|place| body.pointer(place)?.as_str()) {
        Some(reason) => format!("HTTP {status}: {}", text::head(reason, 1000)),
        None => format!("HTTP {status}"),
    }
}

/// The items of a JSON array, or none if the service left it out.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
