//! The variables that loopwright reads for keys and addresses.

use loopwright::model::Provider;

/// The variables that hold a service's address and its key.
#[derive(Debug, Clone, Copy)]
pub struct Service {
    pub address: &'static str,
    pub keys: &'static [&'static str],
}

pub const WEATHER: Service = Service { address: "OPEN_METEO_URL", keys: &[] };
pub const GEOCODING: Service = Service { address: "OPEN_METEO_GEOCODING_URL", keys: &[] };
pub const BRAVE: Service = Service { address: "BRAVE_BASE_URL", keys: &["BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"] };
pub const TAVILY: Service = Service { address: "TAVILY_BASE_URL", keys: &["TAVILY_API_KEY"] };
pub const SEARXNG: Service = Service { address: "SEARXNG_URL", keys: &[] };
/// The hub's address is read from the environment alone, as its other clients do.
pub const HUB_TOKEN: &str = "HF_TOKEN";

impl From<&Provider> for Service {
    fn from(provider: &Provider) -> Self {
        Self { address: provider.base_url_variable, keys: provider.key_variables }
    }
}

fn services() -> impl Iterator<Item = Service> {
    Provider::all().iter().map(Service::from).chain([WEATHER, GEOCODING, BRAVE, TAVILY, SEARXNG])
}

pub fn is_key(name: &str) -> bool {
    name == HUB_TOKEN || services().any(|service| service.keys.contains(&name))
}

pub fn is_read(name: &str) -> bool {
    is_key(name) || services().any(|service| service.address == name)
}

/// The names of all that [`is_read`].
pub fn all() -> impl Iterator<Item = &'static str> {
    services().flat_map(|service| service.keys.iter().copied().chain([service.address])).chain([HUB_TOKEN])
}

/// An address without its password and its query.
pub fn without_secrets(address: &str) -> &str {
    address.rsplit('@').next().and_then(|rest| rest.split('?').next()).unwrap_or_default()
}
