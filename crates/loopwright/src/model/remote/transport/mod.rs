//! HTTP, the same for every wire format: sending, time limits and redirects.

pub(super) mod address;
mod body;
mod client;
mod events;
mod frames;

use std::time::Duration;

use loopwright_core::{Failure, FailureKind};
use reqwest::header::{HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, Response, StatusCode};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;

pub(super) use body::Body;
pub(super) use client::{client, read_up_to};
pub(super) use events::{Broken, Event, Events};

use super::api_error::{ApiError, Sent};
use super::credentials::Credentials;
use super::endpoint::Endpoint;
use crate::base::text::with_causes;
use events::Limits;

const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
const ERROR_BODY_BYTES: usize = 64 << 10;
const ANSWER_BYTES: usize = 8 << 20;
const MOST_REDIRECTS: usize = 3;

impl Endpoint {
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
        let mut url = self.base.join(path).unwrap_or_else(|_| self.base.clone());
        let query = [url.query(), self.base.query()].into_iter().flatten().collect::<Vec<_>>().join("&");
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        let mut headers = self.headers.clone();
        headers
            .extend(sent.map(|sent| super::options::headers(&sent.request.options)).transpose()?.unwrap_or_default());
        let cache_key = sent.and_then(|sent| HeaderValue::try_from(sent.request.cache_key.as_ref()?).ok());
        if let Some(key) = cache_key.filter(|_| self.provider.name == "xai") {
            headers.entry("x-grok-conv-id").or_insert(key);
        }
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_with_a_fresh_key(&url, body.as_ref(), &headers).await?;
            match response.status() {
                status if status.is_success() => return Ok(response),
                status if status.is_redirection() => url = self.follow(&url, &response)?,
                _ => return Err(self.refused(response, sent).await),
            }
        }
        Err(permanent(format!("{} redirects in a circle; check {}", self.address(), self.label.address_setting)))
    }

    /// A key that changes may have expired early, and then the request goes once more with the next.
    async fn send_with_a_fresh_key(
        &self,
        url: &Url,
        body: Option<&Body>,
        headers: &HeaderMap,
    ) -> Result<Response, Failure> {
        let Credentials::Changing(source) = &self.credentials else {
            return self.send_once(url, body, headers, None).await;
        };
        let key = source.key(None).await?;
        let response = self.send_once(url, body, headers, Some(&key)).await?;
        if !matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Ok(response);
        }
        let next = source.key(Some(&key)).await?;
        if next == key { Ok(response) } else { self.send_once(url, body, headers, Some(&next)).await }
    }

    async fn send_once(
        &self,
        url: &Url,
        body: Option<&Body>,
        headers: &HeaderMap,
        key: Option<&str>,
    ) -> Result<Response, Failure> {
        let client =
            self.client.get_or_init(|| client(&self.base)).as_ref().map_err(|problem| permanent(problem.clone()))?;
        let (method, mut headers) = (if body.is_some() { Method::POST } else { Method::GET }, headers.clone());
        if let Some(key) = key {
            self.key_header.add(key, &self.label.key_setting, &mut headers)?;
            self.hide_those_in(&headers);
        } else if let Credentials::Cloud(signer) = &self.credentials {
            let unsigned = http::Request::builder().method(&method).uri(url.as_str()).body(());
            let (mut request, ()) =
                unsigned.map_err(|error| permanent(format!("{error}; check the address")))?.into_parts();
            request.headers = headers;
            signer.sign(&mut request, body).await?;
            headers = request.headers;
            self.hide_those_in(&headers);
        }
        let request = client.request(method, url.clone()).headers(headers);
        let request = body.cloned().map(reqwest::Body::wrap).into_iter().fold(request, reqwest::RequestBuilder::body);
        request.send().await.map_err(|error| self.unsent(error))
    }

    /// Neither the key nor the conversation may go to a host that the user did not name.
    fn follow(&self, from: &Url, response: &Response) -> Result<Url, Failure> {
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        let keeps_body = matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let target = location.and_then(|location| from.join(location).ok());
        target.filter(|target| keeps_body && target.origin() == from.origin()).ok_or_else(|| {
            let (address, variable) = (self.address(), &self.label.address_setting);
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
        let variable = &self.label.address_setting;
        let advice = match self.provider.server {
            Some(server) => format!("start it with `{}`, or set {variable}", server.start_command()),
            None if address::is_nearby(&self.base) => format!("start the server, or correct {variable}"),
            None => format!("check the network, any proxy, and {variable}"),
        };
        let message = format!("cannot reach {} at {}: {cause}; {advice}", self.label.name, self.address());
        Failure::new(FailureKind::Unreachable, message)
    }

    pub fn broken(&self, broken: &Broken) -> Failure {
        let message = format!("{} at {} {}", self.label.name, self.address(), self.quote(&broken.to_string()));
        match broken {
            Broken::NotAnApi => permanent(format!("{message}; check {}", self.label.address_setting)),
            _ => Failure::new(FailureKind::Transient, message),
        }
    }
}

fn permanent(message: String) -> Failure {
    Failure::new(FailureKind::Permanent, message)
}
