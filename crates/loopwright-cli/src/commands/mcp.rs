//! `mcp add`, `remove`, `list`, `login` and `serve`.

use std::sync::Arc;

use loopwright::mcp::{Server, Servers};
use loopwright::model::{Absent, Model};
use serde_json::{Map, Value, json};

use crate::args::{Mcp, Place};
use crate::assemble::{self, Kit, models, servers};
use crate::follow::interruption;
use crate::settings::{self, Home, ProjectFile, Setting, Settings};
use crate::stop::{Exit, Result, Stop};
use crate::trace::figures;
use crate::{dashboard, input, terminal};

pub async fn mcp(command: Mcp, flags: Vec<Setting>) -> Result<Exit> {
    match command {
        Mcp::Add { name, target, env, header, project } => {
            let entry = entry(&target, &env, &header)?;
            edit(project, |servers| match servers.insert(name.clone(), entry) {
                Some(_) => Err(Stop::usage(format!("there is already a server named {name}; remove it first"))),
                None => Ok(format!("Added {name} to")),
            })
        }
        Mcp::Remove { name, project } => edit(project, |servers| {
            let other = if project { "without" } else { "with" };
            let missing = || Stop::usage(format!("there is no server named {name} here; try it {other} --project"));
            servers.shift_remove(&name).map(|_| format!("Removed {name} from")).ok_or_else(missing)
        }),
        Mcp::List { place } => list(None, &place, flags).await,
        Mcp::Login { name, place } => list(Some(&name), &place, flags).await,
        Mcp::Serve { http, place } => serve(http, &place, flags).await,
    }
}

fn entry(target: &[String], env: &[String], headers: &[String]) -> Result<Value> {
    let pairs = |written: &[String], between: char| -> Result<Map<String, Value>> {
        let pair =
            |text: &String| text.split_once(between).map(|(name, value)| (name.trim().to_owned(), json!(value.trim())));
        written.iter().map(|text| pair(text).ok_or(Stop::usage(format!("write it as NAME{between}VALUE")))).collect()
    };
    let mut entry = match target {
        [url] if url.starts_with("http://") || url.starts_with("https://") => json!({"type": "http", "url": url}),
        command => json!({"command": command[0], "args": command[1..]}),
    };
    for (key, pairs) in [("env", pairs(env, '=')?), ("headers", pairs(headers, ':')?)] {
        if !pairs.is_empty() {
            entry[key] = pairs.into();
        }
    }
    Ok(entry)
}

/// Changes the list of servers, and nothing else in its file.
fn edit(in_project: bool, change: impl FnOnce(&mut Map<String, Value>) -> Result<String>) -> Result<Exit> {
    let (home, here) = (Home::find()?, settings::current_folder()?);
    let (project, user) = (ProjectFile::of_servers(&here)?, settings::user_settings(&home)?.1);
    let path = if in_project { project.path.clone() } else { servers::own_file(&home) };
    let text = input::read_settings_file(&path)?.filter(|text| !text.trim().is_empty());
    let mut file = text.map_or(Ok(json!({})), |text| servers::json(&text, &path))?;
    let key = if file.get("servers").is_some() { "servers" } else { "mcpServers" };
    let servers = file.as_object_mut().and_then(|file| file.entry(key).or_insert(json!({})).as_object_mut());
    let done = change(servers.ok_or_else(|| Stop::usage(format!("{key} must be an object")).at(path.display()))?)?;

    // Trust in the user's own change must not pass to a stranger's entries beside it.
    let is_trusted = project.settings.is_empty() || project.is_trusted(&user, &home);
    let written = settings::write_private(&path.canonicalize().unwrap_or(path.clone()), &format!("{file:#}\n"));
    written.map_err(|error| Stop::failed(format!("{error}; check the permissions there")).at(path.display()))?;
    if in_project && is_trusted {
        ProjectFile::of_servers(&here)?.set_trust(true, &user, &home)?;
    }
    terminal::print(&terminal::harmless(&format!("{done} {}", path.display()))).map(|()| Exit::Done)
}

async fn list(login: Option<&str>, place: &Place, flags: Vec<Setting>) -> Result<Exit> {
    let (settings, mut problems) = (Settings::load(flags, place.workspace.as_deref(), None)?, Vec::new());
    settings.warnings().iter().for_each(|warning| terminal::warning(warning));
    let mut entries = servers::entries(&settings, Vec::new(), &mut problems)?;
    entries.retain(|entry| login.is_none_or(|name| name == entry.name));
    match login {
        Some(name) if entries.is_empty() => {
            return Err(Stop::usage(format!("there is no server named {name}; add it first")));
        }
        None if entries.is_empty() => terminal::note("There are no servers. Add one with `loopwright mcp add`."),
        _ => {}
    }
    let servers = Servers::connect(entries, servers::options(&settings, login.is_some()), &mut problems).await?;
    let (prompts, mut lines) = (servers.prompts().await, Vec::new());
    for (server, tools) in servers.by_server().await {
        lines.push(format!("{server}: {}", figures::plural(tools.len() as u64, "tool")));
        lines.extend(
            tools.iter().map(|tool| format!("  {}  {}", tool.name(), terminal::line_of(&tool.spec().description, 80))),
        );
        let its_prompts = prompts.iter().filter(|prompt| prompt.server == server);
        lines.extend(
            its_prompts
                .map(|prompt| format!("  /{server}:{} {}", prompt.name, prompt.arguments.join(" ").to_uppercase())),
        );
    }
    servers.close().await;
    lines.iter().try_for_each(|line| terminal::print(terminal::harmless(line).trim_end()))?;
    problems.iter().for_each(|problem| terminal::warning(problem));
    Ok(if problems.is_empty() { Exit::Done } else { Exit::Failed })
}

async fn serve(http: Option<u16>, place: &Place, flags: Vec<Setting>) -> Result<Exit> {
    let mut settings = Settings::load(flags, place.workspace.as_deref(), None)?;
    let chosen = models::choose(&settings).await.map(|choice| models::connect(&choice.name, &settings)).transpose();
    let model = chosen
        .inspect_err(|stop| terminal::warning(&format!("run_task is not offered: {}", stop.message)))
        .ok()
        .flatten();
    if model.is_none() {
        settings.options.deny.push("delegate".parse()?);
    }
    // A project's servers are left out: one of them may be this very command.
    let kit = Kit::without_servers(&settings)?;
    let builder = assemble::agent(&settings, &kit, model.clone().unwrap_or(Arc::new(Absent) as Arc<dyn Model>)).await?;
    let server = Server::of_agent(&builder.journal(settings.home.journal()?).build()?);
    let (server, interrupted) = (if model.is_some() { server.with_tasks() } else { server }, interruption()?);

    let served = match http {
        None => interrupted.run_until_cancelled(server.clone().serve_stdio()).await,
        Some(port) => {
            let (listener, address) = dashboard::listen(port).await?;
            let own = std::env::var("LOOPWRIGHT_MCP_TOKEN").ok().filter(|token| !token.trim().is_empty());
            let token = own.clone().map_or_else(dashboard::new_token, Ok)?;
            let header = format!("Bearer {}", if own.is_some() { "${LOOPWRIGHT_MCP_TOKEN}" } else { &token });
            let entry =
                json!({"type": "http", "url": format!("http://{address}/mcp"), "headers": {"Authorization": header}});
            terminal::print_json(&json!({"mcpServers": {"loopwright": entry}}))?;
            interrupted.run_until_cancelled(server.clone().serve_http(listener, Some(token))).await
        }
    };
    server.close().await;
    served.unwrap_or(Ok(())).map(|()| Exit::Done).map_err(|error| Stop::failed(format!("cannot serve: {error}")))
}
