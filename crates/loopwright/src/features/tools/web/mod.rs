//! The tools that use the network.

mod fetch;
mod http;
mod page;
mod search;
mod weather;

pub use fetch::web_fetch;
pub use search::{SearchService, web_search};
pub use weather::{WeatherService, get_weather};
