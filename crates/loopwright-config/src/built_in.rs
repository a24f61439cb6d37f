//! The built-in tools, apart from any settings.

use std::sync::LazyLock;

use loopwright::knowledge::Memory;
use loopwright::model::Absent;
use loopwright::tools::{self, SearchService, WeatherService};
use loopwright::{Mode, Tool};

/// Those that are offered only at times, or whose description depends on the project.
const OTHER_NAMES: &str = "delegate job load_skill recall find_tools start_teammate review_plan stop_teammate wait_for_team \
                           add_tasks list_tasks send_message give_up_task merge_worktree";

pub(crate) fn tools(weather: WeatherService, search: Option<SearchService>) -> Vec<Tool> {
    let mut all = tools::standard();
    all.extend([tools::get_weather(weather), tools::web_fetch()]);
    all.extend(search.map(tools::web_search));
    all
}

/// The tools whose descriptions never vary. They are for reading those descriptions, not for calling.
pub fn with_fixed_specs() -> &'static [Tool] {
    static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
        let usual = tools(WeatherService::default(), Some(SearchService::searxng("")));
        let asking = vec![tools::ask_cloud_expert(Absent), tools::ask_user(), tools::propose_plan(Mode::Auto)];
        [usual, asking, vec![Memory::at("").remember()]].concat()
    });
    &ALL
}

pub(crate) fn names() -> Vec<&'static str> {
    with_fixed_specs().iter().map(Tool::name).chain(OTHER_NAMES.split_whitespace()).collect()
}
