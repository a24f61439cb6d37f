//! Which MCP servers a run has.

use std::path::PathBuf;

use loopwright::mcp::{self, Entry, Transport};

use crate::error::{Error, Result};
use crate::files;
use crate::setting::MCP_SERVERS;
use crate::settings::Settings;

/// Of two with one name, the first counts: `entries`, then `--mcp-config`, the project's, and the user's.
pub fn entries(settings: &Settings, mut entries: Vec<Entry>, problems: &mut Vec<String>) -> Result<Vec<Entry>> {
    let named = settings.options.mcp_config.iter().map(|path| Ok((path.as_path(), files::read_text(path)?, true)));
    let mut lists = named.collect::<Result<Vec<_>>>()?;
    let project = settings.get(MCP_SERVERS);
    lists.extend(project.and_then(|project| Some((project.source.file()?, project.value().to_owned(), false))));
    let own = settings.home.mcp_file();
    let own_text = files::read_if_exists(&own)?.filter(|text| !text.trim().is_empty());
    lists.extend(own_text.map(|text| (own.as_path(), text, false)));

    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    for (path, text, is_named) in lists {
        let mut its_problems = Vec::new();
        match files::parse_json(path.display(), &text).and_then(|json| {
            Entry::parse_all(&json, &variable, &mut its_problems).map_err(|error| Error::from(error).at(path.display()))
        }) {
            Ok(found) => found.into_iter().for_each(|entry| {
                if entries.iter().all(|known| known.name != entry.name) {
                    entries.push(entry);
                }
            }),
            // What cannot be read may still hold a server that the run must not start without.
            Err(error) if is_named || text.contains("\"required\"") => return Err(error),
            Err(error) => problems.push(error.message),
        }
        problems.extend(its_problems.into_iter().map(|problem| format!("{}: {problem}", path.display())));
    }
    Ok(entries)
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
