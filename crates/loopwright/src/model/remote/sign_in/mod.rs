//! Signing in through the user's browser, where a vendor documents that for other people's programs.
//!
//! Both ways are OAuth's authorization code with PKCE, and the browser comes back to a port on loopback.

mod browser;
mod chatgpt;
mod id_token;
mod openrouter;

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use url::Url;

pub use browser::Browser;
pub use chatgpt::ChatGpt;
pub use openrouter::openrouter;

use super::transport::{client, read_up_to};
use crate::base::text::{one_line, with_causes};

const TIMEOUT: Duration = Duration::from_secs(30);
const ANSWER_BYTES: usize = 1 << 20;

/// Why a sign-in, or the renewal of one, has failed: one line with the cause.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SignInError {
    message: String,
    /// The server was not reached or was busy, so what is stored may still be good.
    may_heal: bool,
}

type Result<T> = std::result::Result<T, SignInError>;

impl SignInError {
    fn new(message: impl AsRef<str>) -> Self {
        Self { message: one_line(&message.as_ref().replace(char::is_control, " "), 400), may_heal: false }
    }

    fn transient(message: impl AsRef<str>) -> Self {
        Self { may_heal: true, ..Self::new(message) }
    }
}

enum Content<'a> {
    None,
    Form(&'a [(&'a str, &'a str)]),
    Json(Value),
}

/// One request to a vendor's sign-in service. An answer that is no JSON comes as null.
async fn call(url: &str, content: Content<'_>) -> Result<Value> {
    let url = web_address(url)?;
    let (client, host) = (client(&url).map_err(SignInError::new)?, url.origin().ascii_serialization());
    let request = match content {
        Content::None => client.get(url),
        Content::Json(body) => client.post(url).json(&body),
        Content::Form(fields) => {
            let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            client.post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body)
        }
    };
    let response = request.timeout(TIMEOUT).send().await;
    let response = response.map_err(|error| {
        SignInError::transient(format!("cannot reach {host}: {}", with_causes(&error.without_url())))
    })?;
    let (status, mut body) = (response.status(), Vec::new());
    read_up_to(response, ANSWER_BYTES, &mut body).await;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    if status.is_success() {
        return Ok(answer);
    }
    let reasons = [&answer["error_description"], &answer["error"]["message"], &answer["error"]];
    let reason = reasons.into_iter().find_map(Value::as_str).unwrap_or("no reason given");
    let may_heal = status.is_server_error() || status.as_u16() == 429;
    Err(SignInError { may_heal, ..SignInError::new(format!("{host} refused ({}): {reason}", status.as_u16())) })
}

fn web_address(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| SignInError::new("the sign-in service has no http:// or https:// address"))
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)
        .map(|()| bytes)
        .map_err(|_| SignInError::new("the system gives no random numbers"))
}
