//! From a provider and the user's settings to a model.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::endpoint::Endpoint;
use super::route::Route;
use super::{KeySource, KnownModel, Provider, Remote};
use crate::base::error::Error;
use crate::model::{Model, Price};

/// How to reach a [`Provider`]. Whatever is left out, or blank, takes the provider's default.
#[derive(Clone, Default)]
pub struct Connection {
    /// The address, written as for the provider's `base_url_variable`.
    pub base_url: Option<String>,
    /// The API key.
    pub key: Option<String>,
    /// Where keys come from, if there is no fixed one.
    pub key_source: Option<Arc<dyn KeySource>>,
    /// The variables from which `bedrock`, `vertex` and `azure` read their region and project, and their cloud's
    /// credentials if there is no key. Without them, no credentials are looked for.
    pub environment: Option<HashMap<String, String>>,
    /// A name of its own, for one of several hosts that speak this provider's format.
    pub alias: Option<Alias>,
    /// What the user knows of the model. It outranks the catalogue, field by field.
    pub known: KnownModel,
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

/// What a host is called, in the names of its models and in messages.
#[derive(Debug, Clone, Default)]
pub struct Alias {
    /// What stands before the colon in `provider:name`.
    pub name: String,
    /// Where the user sets its address.
    pub address_setting: String,
    /// Where the user sets its key.
    pub key_setting: String,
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
                let name = connection.alias.as_ref().map_or(self.name, |alias| &alias.name);
                return Err(Error::usage(format!("{name} has no default model; name one, as in {name}:NAME")));
            }
            (model, _) => model,
        };
        let endpoint = Endpoint::new(self, model, &connection).map_err(Error::Usage)?;
        let route = Route::of(&endpoint, &connection).map_err(Error::Usage)?;
        let temperature = connection.temperature.map(|temperature| route.format.temperature(temperature));
        Ok(Arc::new(Remote {
            name: format!("{}:{model}", endpoint.label.name),
            price: connection.price,
            patches: [route.patch, Value::Object(connection.extra_body)].into_iter().chain(temperature).collect(),
            endpoint,
            path: route.path,
            format: route.format,
            profile: Mutex::default(),
        }))
    }
}

impl Connection {
    /// This process's variables, for [`Connection::environment`].
    pub fn process_environment() -> HashMap<String, String> {
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
    }

    /// Whether a header of this name carries a secret.
    pub fn is_secret_header(name: &str) -> bool {
        ["auth", "key", "token", "secret", "cookie", "password"].iter().any(|word| name.to_lowercase().contains(word))
    }
}
