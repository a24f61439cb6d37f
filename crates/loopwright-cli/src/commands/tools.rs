//! `tools`.

use std::io;
use std::sync::Arc;

use loopwright::core::{Epoch, ToolSpec};
use loopwright::model::{Absent, Model};

use crate::args::Place;
use crate::assemble::{self, Kit, models};
use crate::settings::{Setting, Settings};
use crate::stop::Result;
use crate::terminal::{self, Screen};
use crate::trace::figures;

pub async fn tools(json: bool, prompt: bool, place: &Place, flags: Vec<Setting>) -> Result<()> {
    let settings = Settings::load(flags, place.workspace.as_deref(), None)?;
    let kit = Kit::gather(&settings, Vec::new()).await?;
    settings.warnings().iter().chain(&kit.problems).for_each(|warning| terminal::warning(warning));
    // Listing tools needs no key.
    let model = settings.options.model.as_ref().and_then(|name| models::connect(name, &settings).ok());
    let model: Arc<dyn Model> = model.unwrap_or(Arc::new(Absent));
    let epoch = assemble::agent(&settings, &kit, model).await?.build()?.epoch().await;
    kit.servers.close().await;

    let screen = Screen::of(&io::stdout());
    match (json, prompt) {
        (true, _) => epoch.tools.iter().try_for_each(terminal::print_json),
        (_, true) => terminal::print(&whole_prompt(&epoch, &kit, screen)),
        _ => epoch.tools.iter().try_for_each(|tool| terminal::print(&described(tool, screen))),
    }
}

pub fn described(tool: &ToolSpec, screen: Screen) -> String {
    let rest = format!("({})\n    {}", arguments(tool), tool.description.replace('\n', "\n    "));
    screen.paint(terminal::BOLD, &tool.name) + &terminal::harmless(&rest)
}

fn whole_prompt(epoch: &Epoch, kit: &Kit, screen: Screen) -> String {
    let (mut parts, mut rest) = (vec![("system prompt".to_owned(), epoch.system.clone())], epoch.surroundings.as_str());
    for (name, text) in [("instructions", kit.instructions.clone()), ("memory", kit.memory.index())] {
        if let Some(after) = rest.strip_prefix(&text) {
            rest = after.trim_start();
            parts.push((name.to_owned(), text));
        }
    }
    parts.push(("surroundings".to_owned(), rest.to_owned()));
    parts.extend(epoch.tools.iter().map(|tool| (format!("tool {}", tool.name), serde_json::json!(tool).to_string())));
    parts.retain(|(_, text)| !text.is_empty());

    let heading = |name: &str, bytes: usize| {
        screen.paint(terminal::BOLD, &format!("── {name}: {}", figures::plural(bytes as u64, "byte")))
    };
    let shown: String = parts
        .iter()
        .map(|(name, text)| format!("{}\n{}\n\n", heading(name, text.len()), terminal::harmless(text)))
        .collect();
    shown + &heading("in all", parts.iter().map(|(_, text)| text.len()).sum())
}

fn arguments(spec: &ToolSpec) -> String {
    let is_required =
        |name: &str| spec.parameters["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
    let names = spec.parameters["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    names.map(|name| if is_required(name) { name.clone() } else { format!("{name}?") }).collect::<Vec<_>>().join(", ")
}
