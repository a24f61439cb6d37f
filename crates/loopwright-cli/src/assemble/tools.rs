//! Which tools are offered.

use std::sync::{Arc, LazyLock};

use loopwright::Tool;
use loopwright::model::{Model, Name};
use loopwright::testing::Scripted;
use loopwright::tools::{self, SearchService, WeatherService};

use crate::settings::Settings;
use crate::settings::variables::{BRAVE, GEOCODING, SEARXNG, Service, TAVILY, WEATHER};
use crate::stop::{Result, Stop};

/// It takes these in place of the work itself. `--tools` can still name them.
const TOO_MUCH_FOR_A_SMALL_MODEL: [&str; 1] = ["update_plan"];

/// The tools that can work with these settings, or those of them that `--tools` names.
pub fn offered(settings: &Settings, model: &str, expert: Option<Arc<dyn Model>>) -> Result<Vec<Tool>> {
    let mut usable = built_in(weather(settings), search(settings));
    if settings.options.tools.is_empty() && matches!(Name::parse(model), Ok(Name::Local(_))) {
        usable.retain(|tool| !TOO_MUCH_FOR_A_SMALL_MODEL.contains(&tool.spec().name.as_str()));
    }
    usable.extend(expert.map(tools::ask_cloud_expert));
    only(usable, &settings.options.tools)
}

/// Every built-in tool, for its name and description only.
pub fn every_built_in() -> &'static [Tool] {
    static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
        let usual = built_in(WeatherService::default(), Some(SearchService::searxng("")));
        [usual, vec![tools::ask_cloud_expert(Scripted::new())]].concat()
    });
    &ALL
}

fn built_in(weather: WeatherService, search: Option<SearchService>) -> Vec<Tool> {
    let mut all = tools::standard();
    all.extend([tools::get_weather(weather), tools::web_fetch()]);
    all.extend(search.map(tools::web_search));
    all
}

/// Those of `usable` that are `wanted`; all, if none is named.
pub fn only(mut usable: Vec<Tool>, wanted: &[String]) -> Result<Vec<Tool>> {
    if wanted.is_empty() {
        return Ok(usable);
    }
    let wanted: Vec<&str> = wanted.iter().flat_map(|names| names.split(',')).map(str::trim).collect();
    let is_named = |tool: &Tool, name: &str| tool.spec().name.eq_ignore_ascii_case(name);
    let is_missing = |name: &&&str| {
        !name.is_empty() && !name.eq_ignore_ascii_case("none") && !usable.iter().any(|tool| is_named(tool, name))
    };
    if let Some(missing) = wanted.iter().find(is_missing) {
        let names: Vec<&str> = usable.iter().map(|tool| tool.spec().name.as_str()).collect();
        return Err(Stop::usage(match *missing {
            "web_search" => "web_search needs a service; set BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_URL".to_owned(),
            "ask_cloud_expert" => "ask_cloud_expert needs a model; name one with --expert".to_owned(),
            _ => format!("there is no tool named {missing:?}; choose from {}, or none", names.join(", ")),
        }));
    }
    usable.retain(|tool| wanted.iter().any(|name| is_named(tool, name)));
    Ok(usable)
}

/// One address serves both of Open-Meteo's APIs, unless the second is set too.
fn weather(settings: &Settings) -> WeatherService {
    let (usual, forecast) = (WeatherService::default(), settings.endpoint(WEATHER).address);
    WeatherService {
        geocoding_url: settings.endpoint(GEOCODING).address.or(forecast.clone()).unwrap_or(usual.geocoding_url),
        forecast_url: forecast.unwrap_or(usual.forecast_url),
    }
}

fn search(settings: &Settings) -> Option<SearchService> {
    let with_key = |service: Service, make: fn(String) -> SearchService| {
        let endpoint = settings.endpoint(service);
        Some(endpoint.address.into_iter().fold(make(endpoint.key?), SearchService::base_url))
    };
    let own = settings.endpoint(SEARXNG).address.map(SearchService::searxng);
    own.or_else(|| with_key(BRAVE, SearchService::brave)).or_else(|| with_key(TAVILY, SearchService::tavily))
}
