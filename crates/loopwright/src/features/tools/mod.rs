//! The built-in tools. Each function makes one, and [`standard`] makes all that need no network.

mod ask;
#[cfg(feature = "shell")]
mod bash;
mod blocking;
mod calculate;
#[cfg(feature = "shell")]
pub(crate) mod command;
mod date;
mod expert;
#[cfg(feature = "files")]
mod files;
#[cfg(feature = "shell")]
mod jobs;
mod plan;
#[cfg(feature = "web")]
mod web;

pub use ask::{ask_user, propose_plan};
#[cfg(feature = "shell")]
pub use bash::bash;
pub use calculate::calculate;
pub use date::get_current_date;
pub use expert::ask_cloud_expert;
#[cfg(feature = "files")]
pub use files::{Buffers, Editor, edit_file, list_files, read_file, search_files, write_file};
#[cfg(feature = "shell")]
pub use jobs::{JobInfo, JobReminder, Jobs};
pub use plan::update_plan;
#[cfg(feature = "web")]
pub use web::{SearchService, WeatherService, get_weather, web_fetch, web_search};

use loopwright::Tool;

/// The shell, the file tools, `calculate`, `get_current_date` and `update_plan`.
#[cfg(feature = "shell")]
pub fn standard() -> Vec<Tool> {
    vec![
        bash(),
        read_file(),
        write_file(),
        edit_file(),
        list_files(),
        search_files(),
        calculate(),
        get_current_date(),
        update_plan(),
    ]
}

/// As [`standard`], for a small model: fewer arguments, and no line numbers for it to copy into an edit.
#[cfg(feature = "shell")]
pub fn small() -> Vec<Tool> {
    [bash::plain()].into_iter().chain(files::plain()).chain([calculate(), get_current_date(), update_plan()]).collect()
}
