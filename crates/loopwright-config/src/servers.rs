//! Which MCP servers a run has.

use std::path::{Path, PathBuf};

use loopwright::mcp::{self, Entry, Servers, Transport};
use loopwright::report::{Finding, Report};

use crate::error::{Error, Result};
use crate::files;
use crate::setting::MCP_SERVERS;
use crate::settings::Settings;

/// Of two with one name, the first counts: `entries`, then `--mcp-config`, the project's, the user's `mcp.json`, and
/// those of the user's other agents. What any of them turns off of its tools stays off.
pub fn entries(settings: &Settings, mut entries: Vec<Entry>, report: &mut dyn Report) -> Result<Vec<Entry>> {
    let mut turned_off: Vec<String> = Vec::new();
    for list in lists(settings)? {
        let path = &list.path;
        let found = list.read(report);
        let found = match found {
            Ok(found) => found,
            // What cannot be read may still hold a server that the run must not start without.
            Err(why) if list.is_named || (list.is_ours && list.text.contains("\"required\"")) => {
                return Err(Error::usage(why).at(path.display()));
            }
            Err(why) => {
                report.warn(path, &why);
                continue;
            }
        };
        for (name, entry) in found {
            let (has_it, restrictions) =
                (|names: &Vec<String>| names.iter().any(|one| one.eq_ignore_ascii_case(&name)), &settings.restrictions);
            let is_allowed =
                list.is_named || (!has_it(&restrictions.servers_off) && restrictions.only_servers.iter().all(has_it));
            match (entry, entries.iter_mut().find(|known| known.name == name)) {
                (entry, Some(first)) => {
                    let filter = entry.map(|entry| entry.tools).unwrap_or_default();
                    first.tools.only.extend(filter.only);
                    first.tools.never.extend(filter.never);
                    report.left(path, &format!("the MCP server {name}: an earlier file has one of that name"));
                }
                (Some(entry), None) if is_allowed && !has_it(&turned_off) => {
                    report.taken(path, &format!("the MCP server {name}"));
                    entries.push(Entry { is_required: entry.is_required && (list.is_named || list.is_ours), ..entry });
                }
                _ => {
                    report.left(path, &format!("the MCP server {name}: it is turned off"));
                    turned_off.push(name);
                }
            }
        }
    }
    Ok(entries)
}

/// The text of one file's servers.
struct List {
    path: PathBuf,
    text: String,
    /// The folder that it is for.
    folder: PathBuf,
    is_named: bool,
    /// Another program's file cannot stop a run.
    is_ours: bool,
}

impl List {
    fn read(&self, report: &mut dyn Report) -> std::result::Result<Vec<(String, Option<Entry>)>, String> {
        let variable = |name: &str| match name {
            "workspaceFolder" => Some(self.folder.display().to_string()),
            _ => std::env::var(name).ok().filter(|value| !value.is_empty()),
        };
        let (fields, path) = (files::parse_settings(&self.path, &self.text)?, &self.path);
        let note = &mut |fate, text| report.add(Finding { path: path.clone(), fate, text });
        Entry::read_all(&fields.into(), &variable, note).map_err(|error| error.to_string())
    }
}

/// Reports on the servers that wait for trust, as they would be read.
pub(crate) fn preview(settings: &Settings, report: &mut dyn Report) {
    for setting in settings.files.ignored.iter().filter(|setting| setting.name == MCP_SERVERS) {
        let (path, text) =
            (setting.source.file().unwrap_or(&settings.workspace).to_owned(), setting.value().to_owned());
        let list = List { path, text, folder: settings.workspace.clone(), is_named: false, is_ours: false };
        match list.read(report) {
            Ok(found) => found.iter().for_each(|(name, entry)| {
                let why = if entry.is_some() { "it starts once you trust the file" } else { "it is turned off" };
                report.left(&list.path, &format!("the MCP server {name}: {why}"));
            }),
            Err(why) => report.warn(&list.path, &why),
        }
    }
}

fn lists(settings: &Settings) -> Result<Vec<List>> {
    let list = |path: &Path, text: String, is_named: bool| {
        let above = path.ancestors().skip(1).take(2).find(|folder| settings.workspace.starts_with(folder));
        let folder =
            above.filter(|_| !is_named && !settings.is_another_agents_at_home(path)).unwrap_or(&settings.workspace);
        let is_ours = path.ends_with(".mcp.json") || path == settings.home.mcp_file();
        List { path: path.to_owned(), text, folder: folder.to_owned(), is_named, is_ours }
    };
    let named = settings.options.mcp_config.iter().map(|path| Ok(list(path, files::read_text(path)?, true)));
    let mut lists = named.collect::<Result<Vec<_>>>()?;
    let found =
        settings.all_named(MCP_SERVERS).filter_map(|one| Some(list(one.source.file()?, one.value().to_owned(), false)));
    let (at_home, of_project): (Vec<_>, Vec<_>) =
        found.partition(|list| settings.is_another_agents_at_home(&list.path));
    lists.extend(of_project);
    let own = settings.home.mcp_file();
    let own_text = files::read_if_exists(&own)?.filter(|text| !text.trim().is_empty());
    lists.extend(own_text.map(|text| List { folder: settings.workspace.clone(), ..list(&own, text, false) }));
    lists.extend(at_home);
    Ok(lists)
}

/// A line for each restriction that is about a connected server, and fits none of its tools.
pub(crate) async fn idle_rules(settings: &Settings, servers: &Servers) -> Vec<String> {
    let mut lines = Vec::new();
    for (server, tools) in servers.by_server().await {
        let start = format!("{}__", server.to_lowercase());
        let its_rules = settings
            .options
            .deny
            .iter()
            .chain(&settings.options.ask)
            .filter(|rule| rule.to_string().starts_with(&start));
        let idle = its_rules.filter(|rule| !tools.is_empty() && !tools.iter().any(|tool| rule.names(tool.name())));
        lines.extend(idle.map(|rule| format!("the rule {rule} fits no tool that {server} offers; check its spelling")));
    }
    lines
}

/// The servers' lists and scripts. A run that could change them could run anything outside the sandbox.
pub(crate) fn protected_files(settings: &Settings, entries: &[Entry]) -> Vec<PathBuf> {
    let scripts = entries.iter().flat_map(|entry| match &entry.transport {
        Transport::Stdio { command, args, cwd, .. } => {
            let folder = settings.workspace.join(cwd.clone().unwrap_or_default());
            [command].into_iter().chain(args).map(|word| folder.join(word)).filter(|path| path.is_file()).collect()
        }
        Transport::Http { .. } => Vec::new(),
    });
    scripts.chain(settings.options.mcp_config.clone()).collect()
}

/// The options for connecting. Without `open_browser`, a server that wants a sign-in fails.
pub fn options(settings: &Settings, open_browser: Option<fn(&str)>) -> mcp::Options {
    mcp::Options {
        folder: settings.workspace.clone(),
        tokens: Some(settings.home.data.join("mcp")),
        open_browser: open_browser.map(|open| std::sync::Arc::new(open) as _),
    }
}
