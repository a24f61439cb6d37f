//! Which tools are offered.

use std::sync::{Arc, LazyLock};

use loopwright::knowledge::Memory;
use loopwright::mcp::Servers;
use loopwright::model::{Absent, Model, Name};
use loopwright::tools::{self, SearchService, WeatherService};
use loopwright::{CallPattern, Staff, Tool, Toolbox, async_trait};

use super::Kit;
use crate::settings::Settings;
use crate::settings::variables::{BRAVE, GEOCODING, SEARXNG, Service, TAVILY, WEATHER};
use crate::stop::{Result, Stop};

/// It takes these in place of the work itself. `--tools` can still name them.
const TOO_MUCH_FOR_A_SMALL_MODEL: [&str; 2] = ["update_plan", "delegate"];

/// Those that are offered only at times, or whose description depends on the project.
const OTHER_NAMES: &str = "delegate job load_skill recall find_tools start_teammate review_plan stop_teammate wait_for_team \
                           add_tasks list_tasks send_message give_up_task";

/// The tools that do the work, for the agent and its sub-agents alike.
pub fn for_work(settings: &Settings, kit: &Kit, expert: Option<Arc<dyn Model>>) -> Vec<Tool> {
    let mut tools = built_in(weather(settings), search(settings));
    tools.extend(expert.map(tools::ask_cloud_expert));
    tools.extend(kit.memory.recall().into_iter().chain(kit.skills.tool()));
    tools
}

pub fn suited_to(model: &str, mut tools: Vec<Tool>) -> Vec<Tool> {
    let is_small = matches!(Name::parse(model), Ok(Name::Local(_)));
    tools.retain(|tool| !(is_small && TOO_MUCH_FOR_A_SMALL_MODEL.contains(&tool.name())));
    tools
}

/// The main agent's tools: the usual ones, or those that `--tools` names.
pub fn offered(settings: &Settings, kit: &Kit, model: &str, mut tools: Vec<Tool>, staff: &Staff) -> Result<Vec<Tool>> {
    tools.extend([kit.memory.remember(), staff.delegate()]);
    if settings.options.tools.is_empty() { Ok(suited_to(model, tools)) } else { only(tools, &settings.options.tools) }
}

/// The built-in tools whose descriptions are always the same, for those descriptions only.
pub fn every_built_in() -> &'static [Tool] {
    static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
        let usual = built_in(WeatherService::default(), Some(SearchService::searxng("")));
        [usual, vec![tools::ask_cloud_expert(Absent), Memory::at("").remember()]].concat()
    });
    &ALL
}

pub fn every_name() -> Vec<&'static str> {
    every_built_in().iter().map(Tool::name).chain(OTHER_NAMES.split_whitespace()).collect()
}

fn built_in(weather: WeatherService, search: Option<SearchService>) -> Vec<Tool> {
    let mut all = tools::standard();
    all.extend([tools::get_weather(weather), tools::web_fetch()]);
    all.extend(search.map(tools::web_search));
    all
}

fn only(mut usable: Vec<Tool>, wanted: &[String]) -> Result<Vec<Tool>> {
    let wanted: Vec<&str> = wanted.iter().flat_map(|names| names.split(',')).map(str::trim).collect();
    let is_named = |tool: &Tool, name: &str| tool.name().eq_ignore_ascii_case(name);
    let is_missing = |name: &&&str| {
        !name.is_empty()
            && !name.eq_ignore_ascii_case("none")
            && !name.contains("__")
            && !usable.iter().any(|tool| is_named(tool, name))
    };
    if let Some(missing) = wanted.iter().find(is_missing) {
        let names: Vec<&str> = usable.iter().map(Tool::name).collect();
        return Err(Stop::usage(match *missing {
            "web_search" => "web_search needs a service; set BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_URL".to_owned(),
            "ask_cloud_expert" => "ask_cloud_expert needs a model; name one with --expert".to_owned(),
            _ => format!("there is no tool named {missing:?}; choose from {}, SERVER__TOOL, or none", names.join(", ")),
        }));
    }
    usable.retain(|tool| wanted.iter().any(|name| is_named(tool, name)));
    Ok(usable)
}

/// The MCP servers' tools, or those of them that `--tools` names.
pub struct OfServers(Servers, Option<Vec<CallPattern>>);

impl OfServers {
    pub fn new(settings: &Settings, kit: &Kit) -> Self {
        let named = &settings.options.tools;
        Self(
            kit.servers.clone(),
            (!named.is_empty()).then(|| named.iter().filter_map(|name| name.parse().ok()).collect()),
        )
    }
}

#[async_trait]
impl Toolbox for OfServers {
    async fn tools(&self) -> Vec<Tool> {
        let is_wanted =
            |tool: &Tool| self.1.as_ref().is_none_or(|named| named.iter().any(|name| name.names(tool.name())));
        self.0.tools().await.into_iter().filter(is_wanted).collect()
    }

    fn secrets(&self) -> Vec<String> {
        self.0.secrets()
    }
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
