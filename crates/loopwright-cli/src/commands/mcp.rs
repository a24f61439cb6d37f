//! `mcp add`, `remove`, `list`, `login` and `serve`.

use std::sync::Arc;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use loopwright::mcp::{Server, Servers};
use loopwright::model::Absent;
use loopwright::os::RealPath;
use loopwright_config::{
    Error, Exit, Home, ProjectFile, Resources, Result, current_folder, files, models, servers, user_options,
};
use serde_json::{Map, Value, json};

use crate::args::{AgentArgs, Mcp};
use crate::signals::on_interrupt;
use crate::terminal::{self, warning};
use crate::trace::figures;
use crate::{loopback, setup};

pub async fn mcp(command: Mcp) -> Result<Exit> {
    match command {
        Mcp::Add { name, target, env, header, project } => {
            let entry = entry(&target, &env, &header)?;
            edit(project, |servers| match servers.get(&name) {
                Some(_) => Err(Error::usage(format!("there is already a server named {name}; remove it first"))),
                None => {
                    servers.append(&name, as_input(entry));
                    Ok(format!("Added {name} to"))
                }
            })
        }
        Mcp::Remove { name, project } => edit(project, |servers| {
            let other = if project { "without" } else { "with" };
            let missing = || Error::usage(format!("there is no server named {name} here; try it {other} --project"));
            servers.get(&name).ok_or_else(missing)?.remove();
            Ok(format!("Removed {name} from"))
        }),
        Mcp::List { agent } => list(None, &agent).await,
        Mcp::Login { name, agent } => list(Some(&name), &agent).await,
        Mcp::Serve { http, agent } => serve(http, &agent).await,
    }
}

fn entry(target: &[String], env: &[String], headers: &[String]) -> Result<Value> {
    let pairs = |written: &[String], between: char| -> Result<Map<String, Value>> {
        let pair =
            |text: &String| text.split_once(between).map(|(name, value)| (name.trim().to_owned(), json!(value.trim())));
        written.iter().map(|text| pair(text).ok_or(Error::usage(format!("write it as NAME{between}VALUE")))).collect()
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

fn as_input(json: Value) -> CstInputValue {
    match json {
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(as_input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.into_iter().map(|(name, value)| (name, as_input(value))).collect())
        }
        text => text.as_str().unwrap_or_default().into(),
    }
}

/// Changes the list of servers, and nothing else in its file, not even a comment.
fn edit(in_project: bool, change: impl FnOnce(&CstObject) -> Result<String>) -> Result<Exit> {
    let (home, here) = (Home::find()?, current_folder()?);
    let (project, user) = (ProjectFile::of_servers(&here)?, user_options(&home)?);
    let path = if in_project { project.path.clone() } else { home.mcp_file() };
    let text = files::read_if_exists(&path)?.filter(|text| !text.trim().is_empty());
    let file = CstRootNode::parse(text.as_deref().unwrap_or("{}\n"), &Default::default());
    let file = file.map_err(|error| Error::usage(format!("not JSON ({error}); fix the file")).at(path.display()))?;
    let top = file.object_value();
    let key = if top.as_ref().is_some_and(|top| top.get("servers").is_some()) { "servers" } else { "mcpServers" };
    let servers = top.and_then(|top| top.object_value_or_create(key));
    let done = change(&servers.ok_or_else(|| Error::usage(format!("{key} must be an object")).at(path.display()))?)?;

    // Trust in the user's own change must not pass to a stranger's entries beside it.
    let is_trusted = project.settings.is_empty() || project.is_trusted(&user, &home);
    files::write_private(&path.real_path().unwrap_or(path.clone()), &file.to_string())?;
    if in_project && is_trusted {
        ProjectFile::of_servers(&here)?.set_trust(true, &user, &home)?;
    }
    terminal::print_escaped(&format!("{done} {}", path.display())).map(|()| Exit::Done)
}

async fn list(login: Option<&str>, args: &AgentArgs) -> Result<Exit> {
    let (settings, mut problems) = (setup::settings(args, None)?, Vec::new());
    let mut entries = servers::entries(&settings, Vec::new(), &mut problems)?;
    entries.retain(|entry| login.is_none_or(|name| name == entry.name));
    match login {
        Some(name) if entries.is_empty() => {
            return Err(Error::usage(format!("there is no server named {name}; add it first")));
        }
        None if entries.is_empty() => terminal::note("There are no servers. Add one with `loopwright mcp add`."),
        _ => {}
    }
    let browser = if login.is_some() { Some(setup::open_browser as _) } else { setup::browser() };
    let servers = Servers::connect(entries, servers::options(&settings, browser), &mut problems).await?;
    let (prompts, mut lines) = (servers.prompts().await, Vec::new());
    for (server, tools) in servers.by_server().await {
        lines.push(format!("{server}: {}", figures::plural(tools.len() as u64, "tool")));
        for tool in tools {
            lines.push(format!("  {}  {}", tool.name(), terminal::one_line(&tool.spec().description, 80)));
        }
        for prompt in prompts.iter().filter(|prompt| prompt.server == server) {
            lines.push(format!("  /{server}:{} {}", prompt.name, prompt.arguments.join(" ").to_uppercase()));
        }
    }
    servers.close().await;
    lines.iter().try_for_each(|line| terminal::print(terminal::escape(line).trim_end()))?;
    problems.iter().for_each(|problem| warning(problem));
    Ok(if problems.is_empty() { Exit::Done } else { Exit::Failed })
}

async fn serve(http: Option<u16>, args: &AgentArgs) -> Result<Exit> {
    let mut settings = setup::settings(args, None)?;
    let chosen = models::choose(&settings).await.ok().map(|choice| models::connect(&choice.name, &settings, &warning));
    let model =
        chosen.and_then(|model| model.inspect_err(|error| warning(&format!("run_task is not offered: {error}"))).ok());
    if model.is_none() {
        settings.options.deny.push("delegate".parse()?);
    }
    // A project's servers are left out: one of them may be this very command.
    let resources = Resources::load(&settings, &warning)?;
    let builder = setup::agent(&settings, &resources, model.clone().unwrap_or(Arc::new(Absent))).await?;
    let server = Server::of_agent(&builder.build()?);
    let (server, interrupted) = (if model.is_some() { server.with_tasks() } else { server }, on_interrupt()?);

    let served = match http {
        None => interrupted.run_until_cancelled(server.clone().serve_stdio()).await,
        Some(port) => {
            let (listener, address) = loopback::listen(port).await?;
            let own = std::env::var("LOOPWRIGHT_MCP_TOKEN").ok().filter(|token| !token.trim().is_empty());
            let token = own.clone().map_or_else(loopback::new_token, Ok)?;
            let header = format!("Bearer {}", if own.is_some() { "${LOOPWRIGHT_MCP_TOKEN}" } else { &token });
            let entry =
                json!({"type": "http", "url": format!("http://{address}/mcp"), "headers": {"Authorization": header}});
            terminal::print_json(&json!({"mcpServers": {"loopwright": entry}}))?;
            interrupted.run_until_cancelled(server.clone().serve_http(listener, Some(token))).await
        }
    };
    server.close().await;
    served.unwrap_or(Ok(())).map(|()| Exit::Done).map_err(|error| Error::failed(format!("cannot serve: {error}")))
}
