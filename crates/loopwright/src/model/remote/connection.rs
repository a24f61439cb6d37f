//! From a provider and the user's settings to a model.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::provider::Api;
use super::transport::Endpoint;
use super::{Provider, Remote, format};
use crate::base::error::Error;
use crate::model::{Model, Price};

/// How to reach a [`Provider`]. Whatever is left out, or blank, takes the provider's default.
#[derive(Clone, Default)]
pub struct Connection {
    /// The address, written as for the provider's `base_url_variable`.
    pub base_url: Option<String>,
    /// The API key.
    pub key: Option<String>,
    /// The model's price, in place of the built-in one.
    pub price: Option<Price>,
    /// The longest wait for the first byte of a reply: 10 minutes, or 30 for a server of one's own.
    pub first_byte_timeout: Option<Duration>,
    /// The longest silence within a reply: 5 minutes, or 15 for a server of one's own.
    pub idle_timeout: Option<Duration>,
    /// More headers for each request, as names and values.
    pub headers: Vec<(String, String)>,
    /// The sampling temperature. Many current models refuse one, and then go without.
    pub temperature: Option<f64>,
    /// More fields for each request's body. Objects are merged with ours, and `null` takes a field out.
    pub extra_body: Map<String, Value>,
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An address can hold a password before its `@`.
        let address = self.base_url.as_deref().and_then(|url| url.rsplit('@').next());
        f.debug_struct("Connection")
            .field("base_url", &address)
            .field("key", &self.key.as_ref().map(|_| "[hidden]"))
            .field("price", &self.price)
            .field("first_byte_timeout", &self.first_byte_timeout)
            .field("idle_timeout", &self.idle_timeout)
            .finish_non_exhaustive()
    }
}

impl Provider {
    /// Makes the model of this name. Nothing is sent until it is used.
    ///
    /// # Errors
    ///
    /// [`Error::Usage`] if the name is empty, or the key or the address is missing or malformed.
    pub fn connect(&'static self, model_name: &str, connection: Connection) -> Result<Arc<dyn Model>, Error> {
        let model = match (model_name.trim(), self.default_model) {
            ("", Some(default)) => default,
            ("", None) => {
                return Err(Error::usage(format!("{0} has no default model; name one, as in {0}:NAME", self.name)));
            }
            (model, _) => model,
        };
        let endpoint = Endpoint::new(self, model, &connection).map_err(Error::Usage)?;
        let (known, mut extra) = (endpoint.known.clone(), Value::Object(connection.extra_body));
        if let Some(temperature) = connection.temperature {
            let field = json!({"temperature": temperature});
            format::merge(&mut extra, &if matches!(self.api, Api::Ollama) { json!({"options": field}) } else { field });
        }
        let format: Box<dyn format::Format> = match self.api {
            Api::Anthropic => Box::new(format::Anthropic::new(model, known)),
            Api::Responses => Box::new(format::Responses::new(model, known)),
            Api::Chat(quirks) => Box::new(format::Chat::new(model, known, quirks)),
            Api::Ollama => Box::new(format::Ollama::new(model)),
        };
        Ok(Arc::new(Remote {
            name: format!("{}:{model}", self.name),
            price: connection.price,
            extra,
            endpoint,
            format,
        }))
    }
}

impl Connection {
    /// Whether a header of this name carries a secret.
    pub fn is_secret_header(name: &str) -> bool {
        ["auth", "key", "token", "secret", "cookie", "password"].iter().any(|word| name.to_lowercase().contains(word))
    }
}
