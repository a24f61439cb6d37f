//! Models by name: `provider:name`.

use std::sync::Arc;

use super::{Connection, Model, Provider};
use crate::base::error::{Error, Result};

/// A model's name, taken apart at its first colon.
#[derive(Debug, Clone, Copy)]
pub enum Name<'a> {
    /// A model behind an API. An empty name stands for the provider's default.
    Remote(&'static Provider, &'a str),
    /// A model in the process: a repository or a folder. An empty one stands for the default model.
    Local(&'a str),
}

impl<'a> Name<'a> {
    /// Reads `provider:name`, or a bare provider.
    pub fn parse(text: &'a str) -> Result<Self> {
        let (provider, model) = text.split_once(':').unwrap_or((text, ""));
        let (provider, model) = (provider.trim().to_lowercase(), model.trim());
        match Provider::find(&provider) {
            Some(provider) => Ok(Self::Remote(provider, model)),
            None if provider == "local" => Ok(Self::Local(model)),
            None => {
                let providers: Vec<&str> = Provider::all().iter().map(|provider| provider.name).collect();
                Err(Error::usage(format!(
                    "unknown model {text:?}; write PROVIDER:NAME, where PROVIDER is local, {}",
                    providers.join(", ")
                )))
            }
        }
    }
}

/// The model of this name, with its key and address from the provider's usual environment variables.
///
/// `local` needs the cargo feature of that name.
pub fn from_env(name: &str) -> Result<Arc<dyn Model>> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    match Name::parse(name)? {
        Name::Remote(provider, model) => {
            let key = provider.key_variables.iter().find_map(|name| variable(name));
            let (base_url, environment) =
                (variable(provider.base_url_variable), Some(Connection::process_environment()));
            provider.connect(model, Connection { key, base_url, environment, ..Connection::default() })
        }
        #[cfg(feature = "local")]
        Name::Local(source) => Ok(Arc::new(super::Local::new(source)?)),
        #[cfg(not(feature = "local"))]
        Name::Local(_) => {
            Err(Error::usage("this program was built without local models; turn on the cargo feature `local`"))
        }
    }
}
