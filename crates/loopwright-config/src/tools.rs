//! Which tools are offered.

use std::sync::Arc;

use loopwright::knowledge::Memory;
use loopwright::mcp::Servers;
use loopwright::model::Model;
use loopwright::tools::{self, SearchService, WeatherService};
use loopwright::{CallPattern, Staff, Tool, Toolbox, async_trait};

use crate::built_in;
use crate::error::{Error, Result};
use crate::options::OnAsk;
use crate::profile::Profile;
use crate::resources::Resources;
use crate::settings::Settings;
use crate::variables::{BRAVE, GEOCODING, SEARXNG, Service, TAVILY, WEATHER};

/// The tools that do the work, for the agent and its sub-agents alike.
pub fn shared(
    settings: &Settings,
    resources: &Resources,
    profile: Profile,
    expert: Option<Arc<dyn Model>>,
) -> Vec<Tool> {
    let mut tools = built_in::tools(profile.class, weather(settings), search(settings));
    tools.extend(expert.map(tools::ask_cloud_expert));
    tools.extend(resources.memory.iter().filter_map(Memory::recall).chain(resources.skills.tool_for(profile.window)));
    tools
}

/// The main agent's tools: the usual ones, or those that `--tools` names.
pub fn offered(
    settings: &Settings,
    resources: &Resources,
    profile: Profile,
    mut tools: Vec<Tool>,
    staff: &Staff,
) -> Result<Vec<Tool>> {
    tools.extend(resources.memory.iter().map(Memory::remember).chain([staff.delegate()]));
    let (options, asking) =
        (&settings.options, [tools::ask_user(), tools::propose_plan(settings.mode_after_planning())]);
    if !options.tools.is_empty() {
        return only([tools, asking.into()].concat(), &options.tools);
    }
    // An unlisted tool still works, so a question that was asked in a terminal can be answered from anywhere.
    let is_listed = profile.is_strong() && (resources.is_attended || options.on_ask == Some(OnAsk::Pause));
    tools.extend(asking.map(|tool| if is_listed { tool } else { tool.unlisted() }));
    Ok(profile.suited(tools))
}

fn only(mut usable: Vec<Tool>, wanted: &[String]) -> Result<Vec<Tool>> {
    let wanted: Vec<&str> = wanted.iter().flat_map(|names| names.split(',')).map(str::trim).collect();
    let is_named = |tool: &Tool, name: &str| {
        name.parse::<CallPattern>().is_ok_and(|rule| !name.contains('*') && rule.covers_all_of(tool.name()))
    };
    let is_known = |name: &str| name.is_empty() || name.eq_ignore_ascii_case("none") || name.contains("__");
    let comes_with_bash = |name: &str| name == "job" && wanted.contains(&"bash");
    let is_missing =
        |name: &&&str| !(is_known(name) || comes_with_bash(name) || usable.iter().any(|tool| is_named(tool, name)));
    if let Some(missing) = wanted.iter().find(is_missing) {
        let names: Vec<&str> = usable.iter().map(Tool::name).collect();
        return Err(Error::usage(match *missing {
            "web_search" => "web_search needs a service; set BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_URL".to_owned(),
            "ask_cloud_expert" => "ask_cloud_expert needs a model; name one with --expert".to_owned(),
            _ => format!("there is no tool named {missing:?}; choose from {}, SERVER__TOOL, or none", names.join(", ")),
        }));
    }
    usable.retain(|tool| wanted.iter().any(|name| is_named(tool, name)));
    Ok(usable)
}

/// The MCP servers' tools, or those of them that `--tools` names.
pub struct McpTools {
    servers: Servers,
    named: Option<Vec<CallPattern>>,
}

impl McpTools {
    pub fn new(servers: Servers, names: &[String]) -> Self {
        let patterns = names.iter().filter_map(|name| name.parse().ok());
        Self { servers, named: (!names.is_empty()).then(|| patterns.collect()) }
    }

    fn is_wanted(&self, tool: &str) -> bool {
        self.named.as_ref().is_none_or(|named| named.iter().any(|name| name.names(tool)))
    }

    /// What those servers say of themselves that have a tool on offer.
    pub async fn instructions(&self, denied: &[CallPattern]) -> String {
        self.servers
            .instructions(|tool| self.is_wanted(tool) && !denied.iter().any(|rule| rule.covers_all_of(tool)))
            .await
    }
}

#[async_trait]
impl Toolbox for McpTools {
    async fn tools(&self) -> Vec<Tool> {
        self.servers.tools().await.into_iter().filter(|tool| self.is_wanted(tool.name())).collect()
    }

    fn secrets(&self) -> Vec<String> {
        self.servers.secrets()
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
