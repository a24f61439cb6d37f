//! Where one model is served, and what every request to it carries.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::credentials::{Credentials, KeyHeader, sensitive};
use super::provider::Api;
use super::transport::address;
use super::{Alias, Connection, KnownModel, Provider, cloud};
use crate::base::text::one_line;

pub(super) const ANTHROPIC_VERSION: &str = "2026-10-21";
const QUOTE_BYTES: usize = 500;
/// A shorter key is a placeholder such as `none`, and hiding that word everywhere would garble results.
const SHORTEST_SECRET: usize = 8;

pub(super) struct Endpoint {
    pub provider: &'static Provider,
    /// What messages call it and its settings.
    pub label: Alias,
    /// The model's name as the server knows it.
    pub model: String,
    pub known: KnownModel,
    /// Its path ends in a slash.
    pub base: Url,
    pub headers: HeaderMap,
    pub key_header: KeyHeader,
    pub credentials: Credentials,
    pub first_byte_timeout: Duration,
    pub idle_timeout: Duration,
    pub client: OnceLock<Result<Client, String>>,
    secrets: Mutex<Vec<String>>,
}

impl Endpoint {
    /// The error is one line for the user.
    pub fn new(provider: &'static Provider, model: &str, connection: &Connection) -> Result<Self, String> {
        let label = connection.alias.clone().unwrap_or_else(|| Alias {
            name: provider.name.to_owned(),
            address_setting: provider.base_url_variable.to_owned(),
            key_setting: provider.key_variables.join(" or "),
        });
        let custom_base = filled(&connection.base_url);
        let regional = if custom_base.is_none() { cloud::address(provider, connection)? } else { None };
        let base = address::parse(provider, custom_base.or(regional.as_deref()), &label)?;
        let is_usual = address::is_usual(provider, &base);
        let key = filled(&connection.key);
        // Chat Completions is what most servers of one's own speak, and they seldom want a key.
        let may_be_keyless = !is_usual && (provider.name == "openai-chat" || connection.alias.is_some());
        let credentials = match (key, &connection.key_source) {
            (Some(_), _) => Credentials::Fixed,
            (None, Some(source)) => Credentials::Changing(source.clone()),
            (None, None) => match cloud::credentials(provider, connection, &base, &label)? {
                Some(credentials) => credentials,
                None if provider.needs_key && !may_be_keyless => return Err(provider.lacks_a_key(&label)),
                None => Credentials::Fixed,
            },
        };
        let key_header = match provider.api {
            Api::Anthropic if !is_usual => KeyHeader::BearerAndApiKey,
            Api::Gemini | Api::Vertex => KeyHeader::Google,
            _ => KeyHeader::Bearer,
        };
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if matches!(provider.api, Api::Anthropic) {
            headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
        }
        if let Some(key) = key {
            key_header.add(key, &label.key_setting, &mut headers).map_err(|failure| failure.message)?;
        }
        for (name, value) in &connection.headers {
            let header = HeaderName::try_from(name).ok().zip(sensitive(value));
            let (name, value) =
                header.ok_or_else(|| format!("the header {name:?} has a character that HTTP forbids; correct it"))?;
            headers.insert(name, value);
        }
        // A server of one's own may load a model and read a long prompt on a CPU before it says a word,
        // and some hold a tool call back until it is whole.
        let is_slow = provider.server.is_some() || address::is_nearby(&base);
        let (first_byte_minutes, idle_minutes) = if is_slow { (30, 15) } else { (10, 5) };
        let provider = provider.behind(&base);
        let listed = if provider.server.is_some() { None } else { KnownModel::find(provider.name, model) };
        let endpoint = Self {
            provider,
            label,
            model: model.to_owned(),
            known: connection.known.clone().or(listed.unwrap_or_default()),
            base,
            headers,
            key_header,
            credentials,
            first_byte_timeout: connection.first_byte_timeout.unwrap_or(Duration::from_mins(first_byte_minutes)),
            idle_timeout: connection.idle_timeout.unwrap_or(Duration::from_mins(idle_minutes)),
            client: OnceLock::new(),
            secrets: Mutex::default(),
        };
        [key, endpoint.base.password()].into_iter().flatten().for_each(|secret| endpoint.hide(secret));
        endpoint.hide_those_in(&endpoint.headers);
        Ok(endpoint)
    }

    fn hide(&self, secret: &str) {
        let mut secrets = self.secrets.lock();
        if secret.len() >= SHORTEST_SECRET && !secrets.iter().any(|known| known == secret) {
            secrets.push(secret.to_owned());
        }
    }

    /// A server's error may quote the headers that it got.
    pub fn hide_those_in(&self, headers: &HeaderMap) {
        let secret = headers.iter().filter(|(name, _)| Connection::is_secret_header(name.as_str()));
        let values = secret.filter_map(|(_, value)| value.to_str().ok()?.split_whitespace().last());
        // AWS's signature is new for each request, and good for no other.
        values.filter(|value| !value.starts_with("Signature=")).for_each(|value| self.hide(value));
    }

    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = self.secrets.lock().clone();
        if let Credentials::Changing(source) = &self.credentials {
            secrets.extend(source.secrets().into_iter().filter(|secret| secret.len() >= SHORTEST_SECRET));
        }
        secrets
    }

    /// Someone else's words on one short line. Keys go first, since half a key would no longer be found.
    pub fn quote(&self, words: &str) -> String {
        let redacted = self.secrets().iter().fold(words.to_owned(), |words, key| words.replace(key, "[redacted]"));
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
