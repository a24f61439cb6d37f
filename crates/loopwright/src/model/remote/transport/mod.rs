//! HTTP, the same for every wire format: addresses, keys, time limits and redirects.

mod address;
mod body;
mod events;

use std::sync::OnceLock;
use std::time::Duration;

use loopwright_core::{Failure, FailureKind};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Certificate, Client, Response, StatusCode, redirect};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

pub(super) use body::Body;
pub(super) use events::{Broken, Event, Events};

use super::api_error::{ApiError, Sent};
use super::provider::Api;
use super::{Connection, KnownModel, Provider};
use crate::base::text::{one_line, with_causes};
use events::Limits;

const ANTHROPIC_VERSION: &str = "2026-10-21";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
const ERROR_BODY_BYTES: usize = 64 << 10;
const ANSWER_BYTES: usize = 8 << 20;
const QUOTE_BYTES: usize = 500;
const MOST_REDIRECTS: usize = 3;
/// A shorter key is a placeholder such as `none`, and hiding that word everywhere would garble results.
const SHORTEST_SECRET: usize = 8;

/// Where one model is served.
pub(super) struct Endpoint {
    pub provider: &'static Provider,
    /// The model's name as the server knows it.
    pub model: String,
    pub known: KnownModel,
    pub secrets: Vec<String>,
    /// Its path ends in a slash.
    base: Url,
    headers: HeaderMap,
    first_byte_timeout: Duration,
    idle_timeout: Duration,
    client: OnceLock<Result<Client, String>>,
}

impl Endpoint {
    /// The error is one line for the user.
    pub fn new(provider: &'static Provider, model: &str, connection: &Connection) -> Result<Self, String> {
        let custom_base = filled(&connection.base_url);
        let base = address::parse(provider, custom_base)?;
        let key = filled(&connection.key);
        // Chat Completions is what most servers of one's own speak, and they seldom want a key.
        let may_be_keyless = provider.name == "openai-chat" && !address::is_usual(provider, &base);
        if key.is_none() && provider.needs_key && !may_be_keyless {
            return Err(format!("{} needs an API key; set {}", provider.name, provider.key_variables[0]));
        }
        // A server of one's own may load a model and read a long prompt on a CPU before it says a word,
        // and some hold a tool call back until it is whole.
        let is_slow = provider.server.is_some() || address::is_nearby(&base);
        let (first_byte_minutes, idle_minutes) = if is_slow { (30, 15) } else { (10, 5) };
        let in_headers = connection.headers.iter().filter(|(name, _)| Connection::is_secret_header(name));
        let in_headers = in_headers.filter_map(|(_, value)| value.split_whitespace().last());
        let secrets = [key, base.password()]
            .into_iter()
            .flatten()
            .chain(in_headers)
            .filter(|secret| secret.len() >= SHORTEST_SECRET);
        Ok(Self {
            provider,
            model: model.to_owned(),
            known: if provider.server.is_some() {
                KnownModel::default()
            } else {
                KnownModel::find(provider.name, model)
            },
            secrets: secrets.map(str::to_owned).collect(),
            headers: headers(provider, &base, key, &connection.headers)?,
            base,
            first_byte_timeout: connection.first_byte_timeout.unwrap_or(Duration::from_mins(first_byte_minutes)),
            idle_timeout: connection.idle_timeout.unwrap_or(Duration::from_mins(idle_minutes)),
            client: OnceLock::new(),
        })
    }

    /// Sends a request and returns its reply's events, which end after `most_bytes`.
    pub async fn stream(&self, path: &str, body: Body, most_bytes: usize, sent: Sent<'_>) -> Result<Events, Failure> {
        let started = Instant::now();
        let opening = async {
            let response = self.send(path, Some(body), Some(sent)).await?;
            let limits = Limits { idle: self.idle_timeout, most_bytes };
            Events::open(response, limits).await.map_err(|broken| self.broken(&broken))
        };
        let opened = timeout(self.first_byte_timeout, opening).await;
        opened.unwrap_or_else(|_| Err(self.broken(&Broken::NeverBegan(started.elapsed()))))
    }

    /// Asks a small question with a JSON answer: a POST if there is a body, else a GET.
    pub async fn ask(&self, path: &str, body: Option<Value>, limit: Duration) -> Result<Value, Failure> {
        let asking = async {
            let response = self.send(path, body.map(|body| Body::from_iter([body.to_string().into()])), None).await?;
            let mut answer = Vec::new();
            read_up_to(response, ANSWER_BYTES, &mut answer).await;
            serde_json::from_slice(&answer).map_err(|_| self.broken(&Broken::NotAnApi))
        };
        timeout(limit, asking).await.unwrap_or_else(|_| Err(self.broken(&Broken::NeverBegan(limit))))
    }

    /// Returns only a successful response.
    async fn send(&self, path: &str, body: Option<Body>, sent: Option<Sent<'_>>) -> Result<Response, Failure> {
        let client =
            self.client.get_or_init(|| client(&self.base)).as_ref().map_err(|problem| permanent(problem.clone()))?;
        let mut url = self.base.join(path).unwrap_or_else(|_| self.base.clone());
        url.set_query(self.base.query());
        for _ in 0..=MOST_REDIRECTS {
            let request = match &body {
                Some(body) => client.post(url.clone()).body(reqwest::Body::wrap(body.clone())),
                None => client.get(url.clone()),
            };
            let response = request.headers(self.headers.clone()).send().await.map_err(|error| self.unsent(error))?;
            match response.status() {
                status if status.is_success() => return Ok(response),
                status if status.is_redirection() => url = self.follow(&url, &response)?,
                _ => return Err(self.refused(response, sent).await),
            }
        }
        Err(permanent(format!("{} redirects in a circle; check {}", self.address(), self.provider.base_url_variable)))
    }

    /// Neither the key nor the conversation may go to a host that the user did not name.
    fn follow(&self, from: &Url, response: &Response) -> Result<Url, Failure> {
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        let keeps_body = matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let target = location.and_then(|location| from.join(location).ok());
        target.filter(|target| keeps_body && target.origin() == from.origin()).ok_or_else(|| {
            let (address, variable) = (self.address(), self.provider.base_url_variable);
            let target = self.quote(location.unwrap_or("nowhere"));
            permanent(format!(
                "{address} redirects to {target}, which was not followed; set {variable} to the right address"
            ))
        })
    }

    async fn refused(&self, response: Response, sent: Option<Sent<'_>>) -> Failure {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let mut body = Vec::new();
        // The status is enough to act on, so a body that stalls is taken as far as it came.
        let limit = ERROR_BODY_TIMEOUT.min(self.idle_timeout);
        let _ = timeout(limit, read_up_to(response, ERROR_BODY_BYTES, &mut body)).await;
        ApiError::in_response(status, &headers, &body).failure(self, sent)
    }

    fn unsent(&self, error: reqwest::Error) -> Failure {
        if !error.is_connect() {
            // Most often a pooled connection that the server had closed.
            return self.broken(&Broken::Cut(with_causes(&error.without_url())));
        }
        let root = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source()).last();
        let cause = self.quote(&root.map(ToString::to_string).unwrap_or_default());
        let variable = self.provider.base_url_variable;
        let advice = match self.provider.server {
            Some(server) => format!("start it with `{}`, or set {variable}", server.start_command()),
            None if address::is_nearby(&self.base) => format!("start the server, or correct {variable}"),
            None => format!("check the network, any proxy, and {variable}"),
        };
        let message = format!("cannot reach {} at {}: {cause}; {advice}", self.provider.name, self.address());
        Failure::new(FailureKind::Unreachable, message)
    }

    pub fn broken(&self, broken: &Broken) -> Failure {
        let message = format!("{} at {} {}", self.provider.name, self.address(), self.quote(&broken.to_string()));
        match broken {
            Broken::NotAnApi => permanent(format!("{message}; check {}", self.provider.base_url_variable)),
            _ => Failure::new(FailureKind::Transient, message),
        }
    }

    /// Someone else's words on one short line. Keys go first, since half a key would no longer be found.
    pub fn quote(&self, words: &str) -> String {
        let redacted = self.secrets.iter().fold(words.to_owned(), |words, secret| words.replace(secret, "[redacted]"));
        one_line(&redacted.replace(char::is_control, " "), QUOTE_BYTES)
    }

    /// The base URL without the parts that can hold a secret.
    pub fn address(&self) -> String {
        format!("{}{}", self.base.origin().ascii_serialization(), self.base.path().trim_end_matches('/'))
    }

    pub fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }
}

fn filled(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn permanent(message: String) -> Failure {
    Failure::new(FailureKind::Permanent, message)
}

fn headers(provider: &Provider, base: &Url, key: Option<&str>, more: &[(String, String)]) -> Result<HeaderMap, String> {
    let secret = |value: String| {
        let mut header = HeaderValue::from_str(&value).ok().filter(|_| value.is_ascii()).ok_or_else(|| {
            format!(
                "the key holds a line break or another character that no key has; copy it into {} again",
                provider.key_variables[0]
            )
        })?;
        header.set_sensitive(true);
        Ok::<_, String>(header)
    };
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    if let Some(key) = key {
        headers.insert(AUTHORIZATION, secret(format!("Bearer {key}"))?);
    }
    if matches!(provider.api, Api::Anthropic) {
        headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
        // Of the servers that imitate this API, some read one header and some the other.
        if let Some(key) = key.filter(|_| !address::is_usual(provider, base)) {
            headers.insert("x-api-key", secret(key.to_owned())?);
        }
    }
    for (name, value) in more {
        let header = HeaderName::try_from(name).ok().zip(secret(value.clone()).ok());
        let (name, value) =
            header.ok_or_else(|| format!("the header {name:?} has a character that HTTP forbids; correct it"))?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn client(base: &Url) -> Result<Client, String> {
    let is_loopback = address::is_loopback(base);
    let builder = || {
        let builder = Client::builder()
            .user_agent(concat!("loopwright/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(redirect::Policy::none());
        if is_loopback { builder.no_proxy() } else { builder }
    };
    // Reading the system's certificates takes longer than all the rest of a start.
    let built = match base.scheme() == "http" && (is_loopback || !has_tls_proxy()) {
        true => builder().tls_certs_only([]).build(),
        false => builder().build(),
    };
    // A bare container has no certificates at all.
    let our_roots = || TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok());
    let built = built.or_else(|_| builder().tls_certs_only(our_roots()).build());
    built.map_err(|error| format!("cannot set up HTTPS: {}; check the proxy variables", with_causes(&error)))
}

fn has_tls_proxy() -> bool {
    let variables = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    variables.iter().any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
}

async fn read_up_to(mut response: Response, limit: usize, body: &mut Vec<u8>) {
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
}
