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

/// The values in the environment and in a `.env` that are plainly some other program's keys.
pub fn other_keys(dotenv: &str) -> Vec<String> {
    let in_file = dotenv.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| {
        let value = value.split(" #").next().unwrap_or(value).trim().trim_matches(['"', '\'']);
        (name.trim().to_uppercase(), value.to_owned())
    });
    let in_environment =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    // Hiding a path or a plain word wherever it occurs would garble results.
    let is_key = |(name, value): &(String, String)| {
        ["_KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|end| name.ends_with(end))
            && !value.starts_with(['/', '~', '.', '$'])
            && !value.chars().all(|letter| letter.is_ascii_lowercase() || letter == '_')
    };
    in_file.chain(in_environment).filter(is_key).map(|(_, value)| value).collect()
}
