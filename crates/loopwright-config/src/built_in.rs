//! The built-in tools, apart from any settings.

use std::sync::LazyLock;

use loopwright::knowledge::Memory;
use loopwright::model::Absent;
use loopwright::prompt::ModelClass;
use loopwright::tools::{self, SearchService, WeatherService};
use loopwright::{Mode, Tool};

/// Those that are offered only at times, or whose description depends on the project.
const OTHER_NAMES: &str = "delegate job load_skill recall find_tools start_teammate review_plan stop_teammate wait_for_team \
                           add_tasks list_tasks send_message give_up_task merge_worktree";

pub(crate) fn tools(class: ModelClass, weather: WeatherService, search: Option<SearchService>) -> Vec<Tool> {
    let mut all = if class == ModelClass::Strong { tools::standard() } else { tools::small() };
    all.extend([tools::get_weather(weather), tools::web_fetch()]);
    all.extend(search.map(tools::web_search));
    all
}

/// The tools whose descriptions vary only by class. They are for reading those descriptions, not for calling.
pub fn with_fixed_specs(class: ModelClass) -> Vec<Tool> {
    let usual = tools(class, WeatherService::default(), Some(SearchService::searxng("")));
    let asking = vec![tools::ask_cloud_expert(Absent), tools::ask_user(), tools::propose_plan(Mode::Auto)];
    [usual, asking, vec![Memory::at("").remember()]].concat()
}

pub(crate) fn names() -> Vec<&'static str> {
    static FIXED: LazyLock<Vec<Tool>> = LazyLock::new(|| with_fixed_specs(ModelClass::Strong));
    FIXED.iter().map(Tool::name).chain(OTHER_NAMES.split_whitespace()).collect()
}
