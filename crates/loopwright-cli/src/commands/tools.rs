//! `tools`.

use std::io;

use loopwright::{Tool, ToolSpec};

use crate::args::Place;
use crate::assemble::{self, models};
use crate::settings::{Setting, Settings};
use crate::stop::Result;
use crate::terminal::{self, Screen};

pub fn tools(json: bool, place: &Place, flags: Vec<Setting>) -> Result<()> {
    let settings = Settings::load(flags, place.workspace.as_deref(), None)?;
    settings.warnings().iter().for_each(|warning| terminal::warning(warning));
    let expert = settings.options.expert.as_ref().map(|name| models::connect(name, &settings)).transpose()?;
    let screen = Screen::of(&io::stdout());
    let is_denied = |tool: &Tool| settings.options.deny.iter().any(|rule| rule.covers_all_of(&tool.spec().name));
    for tool in assemble::tools::offered(&settings, settings.options.model.as_deref().unwrap_or_default(), expert)?
        .iter()
        .filter(|tool| !is_denied(tool))
    {
        let spec = tool.spec();
        if json {
            terminal::print_json(spec)?;
        } else {
            let (name, arguments) = (screen.paint(terminal::BOLD, &spec.name), arguments(spec));
            terminal::print(&format!(
                "{name}{}",
                terminal::harmless(&format!("({arguments})\n    {}", spec.description))
            ))?;
        }
    }
    Ok(())
}

fn arguments(spec: &ToolSpec) -> String {
    let is_required =
        |name: &str| spec.parameters["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
    let names = spec.parameters["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    names.map(|name| if is_required(name) { name.clone() } else { format!("{name}?") }).collect::<Vec<_>>().join(", ")
}
