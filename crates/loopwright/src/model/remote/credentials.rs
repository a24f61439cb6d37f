//! What a request proves its sender with: a fixed key, one that changes, or a cloud's own credentials.

use std::sync::Arc;

use async_trait::async_trait;
use http::request::Parts;
use loopwright_core::{Failure, FailureKind};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};

use super::transport::Body;

/// A key that can change during a run, such as a token that expires.
#[async_trait]
pub trait KeySource: Send + Sync + 'static {
    /// The key for the next request. `refused` is one that the server has just answered with a 401 or a 403.
    async fn key(&self, refused: Option<&str>) -> Result<String, Failure>;

    /// The secrets that it holds now.
    fn secrets(&self) -> Vec<String>;
}

/// Adds a cloud's own proof to a request.
#[async_trait]
pub(super) trait Sign: Send + Sync {
    async fn sign(&self, request: &mut Parts, body: Option<&Body>) -> Result<(), Failure>;
}

pub(super) enum Credentials {
    /// No key, or one that is among the fixed headers.
    Fixed,
    Changing(Arc<dyn KeySource>),
    #[cfg_attr(not(any(feature = "bedrock", feature = "entra", feature = "vertex")), expect(dead_code))]
    Cloud(Box<dyn Sign>),
}

/// The headers that carry a key.
#[derive(Clone, Copy)]
pub(super) enum KeyHeader {
    Bearer,
    /// Of the servers that imitate Anthropic's API, some read one header and some the other.
    BearerAndApiKey,
    Google,
}

impl KeyHeader {
    /// `setting` is where the key came from.
    pub fn add(self, key: &str, setting: &str, headers: &mut HeaderMap) -> Result<(), Failure> {
        let value = |text: &str| {
            let problem = "the key holds a line break or another character that no key has";
            sensitive(text).ok_or_else(|| Failure::new(FailureKind::Permanent, format!("{problem}; correct {setting}")))
        };
        match self {
            // Google refuses an API key as a bearer token, and an access token as anything else.
            Self::Google if !key.starts_with("ya29.") => {
                headers.insert("x-goog-api-key", value(key)?);
                return Ok(());
            }
            Self::BearerAndApiKey => drop(headers.insert("x-api-key", value(key)?)),
            Self::Bearer | Self::Google => {}
        }
        headers.insert(AUTHORIZATION, value(&format!("Bearer {key}"))?);
        Ok(())
    }
}

/// A header's value that is kept out of logs. `None` if HTTP forbids it.
pub(super) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
}
