//! Which MCP servers a run has.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use loopwright::mcp::{self, Entry, Transport};
use serde_json::Value;

use crate::settings::{Home, MCP_SERVERS, Settings};
use crate::stop::{Result, Stop};
use crate::{input, question, terminal};

pub fn own_file(home: &Home) -> PathBuf {
    home.own().join("mcp.json")
}

pub fn json(text: &str, path: &Path) -> Result<Value> {
    serde_json::from_str(text)
        .map_err(|error| Stop::usage(format!("not JSON ({error}); fix the file")).at(path.display()))
}

/// Of two with one name, the first counts: `more`, then `--mcp-config`, the project's, and the user's.
pub fn entries(settings: &Settings, mut entries: Vec<Entry>, problems: &mut Vec<String>) -> Result<Vec<Entry>> {
    let own = own_file(&settings.home);
    let named = settings.options.mcp_config.iter().map(|path| Ok((path.as_path(), input::read_text(path)?, true)));
    let mut files = named.collect::<Result<Vec<_>>>()?;
    files.extend(
        settings.get(MCP_SERVERS).and_then(|project| Some((project.source.file()?, project.value().to_owned(), false))),
    );
    files.extend(
        input::read_settings_file(&own)?
            .filter(|text| !text.trim().is_empty())
            .map(|text| (own.as_path(), text, false)),
    );

    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    for (path, text, is_named) in files {
        let mut its_problems = Vec::new();
        match json(&text, path).and_then(|json| {
            Entry::parse_all(&json, &variable, &mut its_problems).map_err(|error| Stop::from(error).at(path.display()))
        }) {
            Ok(found) => found.into_iter().for_each(|entry| {
                if entries.iter().all(|known| known.name != entry.name) {
                    entries.push(entry);
                }
            }),
            // What cannot be read may still hold a server that the run must not start without.
            Err(stop) if is_named || text.contains("\"required\"") => return Err(stop),
            Err(stop) => problems.push(stop.message),
        }
        problems.extend(its_problems.into_iter().map(|problem| format!("{}: {problem}", path.display())));
    }
    Ok(entries)
}

/// If a run could change these, it could run what it liked outside the sandbox.
pub fn files(settings: &Settings, entries: &[Entry]) -> Vec<PathBuf> {
    let scripts = entries.iter().flat_map(|entry| match &entry.transport {
        Transport::Stdio { command, args, cwd, .. } => {
            let folder = settings.workspace.join(cwd.clone().unwrap_or_default());
            [command].into_iter().chain(args).map(|word| folder.join(word)).filter(|path| path.is_file()).collect()
        }
        Transport::Http { .. } => Vec::new(),
    });
    scripts.chain(settings.options.mcp_config.clone()).collect()
}

pub fn options(settings: &Settings, is_login: bool) -> mcp::Options {
    let can_sign_in = is_login || question::has_terminal() || std::env::var_os("BROWSER").is_some();
    mcp::Options {
        folder: settings.workspace.clone(),
        tokens: Some(settings.home.data.join("mcp")),
        open_browser: can_sign_in.then(|| Arc::new(open_browser) as _),
    }
}

fn open_browser(url: &str) {
    terminal::note(&format!("Sign in at {url}"));
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let browser = std::env::var("BROWSER").unwrap_or(usual.to_owned());
    let mut words = browser.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or(usual));
    command.args(words).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // With no browser, the user has the address.
    std::thread::spawn(move || command.status());
}
