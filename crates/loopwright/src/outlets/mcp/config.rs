//! What it takes to connect to a server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::dialects;
use crate::base::error::{Error, Result};
use crate::base::report::Fate;
use crate::base::secrets::looks_secret;
use crate::base::text::wildcard;

/// One server to connect to.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The start of its tools' names.
    pub name: String,
    /// How it is reached.
    pub transport: Transport,
    /// Whether a run must not start without it.
    pub is_required: bool,
    /// How long it may take to start and list its tools.
    pub startup_timeout: Duration,
    /// How long a call may go without a result or news of its progress.
    pub timeout: Duration,
    /// Which of its tools are offered.
    pub tools: ToolFilter,
    /// Whether to try the old HTTP+SSE transport before Streamable HTTP, and not after it.
    pub prefers_sse: bool,
}

/// Which of a server's tools are offered, by the server's own names for them. `*` fits any text.
#[derive(Debug, Clone, Default)]
pub struct ToolFilter {
    /// A tool must be in each of these lists.
    pub only: Vec<Vec<String>>,
    /// And it must not be in this one.
    pub never: Vec<String>,
}

impl ToolFilter {
    pub(super) fn fits(pattern: &str, tool: &str) -> bool {
        wildcard(&pattern.trim().to_lowercase(), &tool.to_lowercase())
    }

    pub(super) fn offers(&self, tool: &str) -> bool {
        let has = |list: &Vec<String>| list.iter().any(|pattern| Self::fits(pattern, tool));
        self.only.iter().all(has) && !has(&self.never)
    }
}

/// How a server is reached.
#[derive(Debug, Clone)]
pub enum Transport {
    /// A program that is started for the run. It is not sandboxed.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Variables beyond ours that hold no key.
        env: BTreeMap<String, String>,
        /// Its folder, counted from the workspace.
        cwd: Option<PathBuf>,
    },
    /// Streamable HTTP, or the old HTTP+SSE.
    Http {
        /// Its address.
        url: String,
        /// Headers for every request.
        headers: BTreeMap<String, String>,
        /// Who we are to its authorization server, if that does not register clients itself.
        oauth: OAuthClient,
    },
}

/// An OAuth client that was registered in advance.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthClient {
    /// Its id.
    #[serde(alias = "client_id")]
    pub client_id: Option<String>,
    /// Its secret, if it has one.
    pub client_secret: Option<String>,
    /// The address of a Client ID Metadata Document.
    pub client_metadata_url: Option<String>,
    /// The loopback port of its redirect address. The default is any free one.
    pub callback_port: u16,
}

impl Entry {
    /// A server with the usual timeouts: 30 s to start, and 120 s for a call.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        let (startup_timeout, timeout) = (Duration::from_secs(30), Duration::from_secs(120));
        Self {
            name: name.into(),
            transport,
            is_required: false,
            startup_timeout,
            timeout,
            tools: ToolFilter::default(),
            prefers_sse: false,
        }
    }

    /// A program that speaks on its stdin and stdout.
    pub fn program(name: impl Into<String>, command: impl Into<String>, args: &[&str]) -> Self {
        let (command, args) = (command.into(), args.iter().map(|&argument| argument.to_owned()).collect());
        Self::new(name, Transport::Stdio { command, args, env: BTreeMap::new(), cwd: None })
    }

    /// Reads `{"mcpServers": {NAME: …}}`, or the like in another agent's words. `${NAME}` and `${NAME:-default}` in it
    /// are filled in from `variable`, which also gives `workspaceFolder`. A broken entry is left out, with a line in
    /// `problems`, unless it is required.
    pub fn parse_all(
        json: &Value,
        variable: &dyn Fn(&str) -> Option<String>,
        problems: &mut Vec<String>,
    ) -> Result<Vec<Self>> {
        let entries =
            Self::read_all(json, variable, &mut |fate, text| problems.extend((fate == Fate::Warning).then_some(text)))?;
        Ok(entries.into_iter().filter_map(|(_, entry)| entry).collect())
    }

    /// As [`parse_all`](Self::parse_all), with `None` beside the name of each entry that is turned off. `note` is told
    /// of all that is left out.
    pub fn read_all(
        json: &Value,
        variable: &dyn Fn(&str) -> Option<String>,
        note: &mut dyn FnMut(Fate, String),
    ) -> Result<Vec<(String, Option<Self>)>> {
        let servers = dialects::servers_in(json);
        let servers =
            servers.ok_or(Error::usage(r#"it has no servers; write {"mcpServers": {"NAME": {"command": …}}}"#))?;
        let mut entries = Vec::new();
        // JSON has no comments, so people write them as entries.
        for (name, written) in
            servers.iter().filter(|(name, written)| written.is_object() || !name.starts_with(['_', '/', '$']))
        {
            match dialects::entry(name, written, variable, note) {
                Ok(entry) => entries.push((name.clone(), entry)),
                Err(why) if written["required"] == true => {
                    return Err(Error::usage(format!("the MCP server {name}: {why}")));
                }
                Err(why) => note(Fate::Warning, format!("skipped the MCP server {name}: {why}")),
            }
        }
        Ok(entries)
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        let (named, others): (_, Vec<String>) = match &self.transport {
            Transport::Stdio { env, args, .. } => {
                (env, args.iter().filter(|argument| looks_secret("", argument)).cloned().collect())
            }
            Transport::Http { url, headers, oauth } => {
                let url = url::Url::parse(url).ok();
                let in_query =
                    url.iter().flat_map(url::Url::query_pairs).filter(|(name, value)| looks_secret(name, value));
                (headers, in_query.map(|(_, value)| value.into_owned()).chain(oauth.client_secret.clone()).collect())
            }
        };
        let keys = named.iter().filter(|(name, value)| looks_secret(name, value));
        // Without the `Bearer` before it.
        keys.filter_map(|(_, value)| value.split_whitespace().next_back().map(str::to_owned)).chain(others).collect()
    }
}
