//! `tools`.

use std::io;
use std::sync::Arc;

use loopwright::core::{Epoch, ToolSpec};
use loopwright::knowledge::Memory;
use loopwright::model::{Absent, Model};
use loopwright_config::{Result, models};

use crate::args::AgentArgs;
use crate::setup;
use crate::terminal::{self, Screen, warning};
use crate::trace::figures;

pub async fn tools(json: bool, prompt: bool, args: &AgentArgs) -> Result<()> {
    let settings = setup::settings(args, None)?;
    let mut resources = setup::resources(&settings, Vec::new()).await?;
    resources.is_attended = crate::question::has_terminal();
    // Listing tools needs no key.
    let model = settings.options.model.as_ref().and_then(|name| models::connect(name, &settings, &warning).ok());
    let model: Arc<dyn Model> = model.unwrap_or(Arc::new(Absent));
    let instructions =
        resources.instructions(&settings, loopwright_config::Profile::of(&*model, &settings.options).await, &|_| {});
    let memory = resources.memory.iter().map(Memory::index).collect();
    let epoch = loopwright_config::agent(&settings, &resources, model, &warning).await?.build()?.epoch().await;
    resources.servers.close().await;

    let screen = Screen::of(&io::stdout());
    match (json, prompt) {
        (true, _) => epoch.tools.iter().try_for_each(terminal::print_json),
        (_, true) => {
            terminal::print(&whole_prompt(&epoch, [("instructions", instructions), ("memory", memory)], screen))
        }
        _ => epoch.tools.iter().try_for_each(|tool| terminal::print(&describe(tool, screen))),
    }
}

pub fn describe(tool: &ToolSpec, screen: Screen) -> String {
    let rest = format!("({})\n    {}", arguments(tool), tool.description.replace('\n', "\n    "));
    screen.paint(terminal::BOLD, &tool.name) + &terminal::escape(&rest)
}

fn whole_prompt(epoch: &Epoch, sections: [(&str, String); 2], screen: Screen) -> String {
    let (mut parts, mut rest) = (vec![("system prompt".to_owned(), epoch.system.clone())], epoch.surroundings.as_str());
    for (name, text) in sections {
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
        .map(|(name, text)| format!("{}\n{}\n\n", heading(name, text.len()), terminal::escape(text)))
        .collect();
    shown + &heading("in all", parts.iter().map(|(_, text)| text.len()).sum())
}

fn arguments(spec: &ToolSpec) -> String {
    let is_required =
        |name: &str| spec.parameters["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
    let names = spec.parameters["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    names.map(|name| if is_required(name) { name.clone() } else { format!("{name}?") }).collect::<Vec<_>>().join(", ")
}
