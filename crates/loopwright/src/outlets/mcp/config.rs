//! The `mcpServers` JSON that other programs use too.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::secrets::looks_secret;
use crate::base::text::expand;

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
    /// Streamable HTTP.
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
    pub client_id: Option<String>,
    /// Its secret, if it has one.
    pub client_secret: Option<String>,
    /// The address of a Client ID Metadata Document.
    pub client_metadata_url: Option<String>,
    /// The loopback port of its redirect address. The default is any free one.
    pub callback_port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    #[serde(rename = "type", alias = "transport")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<Value>,
    env: BTreeMap<String, Value>,
    cwd: Option<PathBuf>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, Value>,
    oauth: OAuthClient,
    timeout: Option<u64>,
    startup_timeout: Option<u64>,
    required: bool,
    disabled: bool,
}

impl Entry {
    /// A server with the usual timeouts: 30 s to start, and 120 s for a call.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        let (startup_timeout, timeout) = (Duration::from_secs(30), Duration::from_secs(120));
        Self { name: name.into(), transport, is_required: false, startup_timeout, timeout }
    }

    /// A program that speaks on its stdin and stdout.
    pub fn program(name: impl Into<String>, command: impl Into<String>, args: &[&str]) -> Self {
        let (command, args) = (command.into(), args.iter().map(|&argument| argument.to_owned()).collect());
        Self::new(name, Transport::Stdio { command, args, env: BTreeMap::new(), cwd: None })
    }

    /// Reads `{"mcpServers": {NAME: …}}`. `${NAME}` and `${NAME:-default}` in it are filled in from `variable`.
    /// A broken entry is left out, with a line in `problems`, unless it is required.
    pub fn parse_all(
        json: &Value,
        variable: &dyn Fn(&str) -> Option<String>,
        problems: &mut Vec<String>,
    ) -> Result<Vec<Self>> {
        let servers = ["mcpServers", "servers"].iter().find_map(|key| json[key].as_object());
        let servers =
            servers.ok_or(Error::usage(r#"it has no servers; write {"mcpServers": {"NAME": {"command": …}}}"#))?;
        let mut entries = Vec::new();
        for (name, written) in servers {
            match Self::parse(name, written, variable) {
                Ok(entry) => entries.extend(entry),
                Err(why) if written["required"] == true => {
                    return Err(Error::usage(format!("the MCP server {name}: {why}")));
                }
                Err(why) => problems.push(format!("skipped the MCP server {name}: {why}")),
            }
        }
        Ok(entries)
    }

    fn parse(name: &str, written: &Value, variable: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let written = Written::deserialize(written).map_err(|error| format!("its entry is malformed: {error}"))?;
        if written.disabled {
            return Ok(None);
        }
        let filled = |value: &Value| expand(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), variable);
        let all_filled = |map: &BTreeMap<String, Value>| -> Result<_, String> {
            map.iter().map(|(name, value)| Ok((name.clone(), filled(value)?))).collect()
        };
        let transport = match (written.kind.map(|kind| kind.to_lowercase()).as_deref(), written.command, written.url) {
            (Some("sse"), ..) => {
                return Err("the old SSE transport is not supported; use its Streamable HTTP address".into());
            }
            (_, Some(command), None) => Transport::Stdio {
                command: expand(&command, variable)?,
                args: written.args.iter().map(filled).collect::<Result<_, _>>()?,
                env: all_filled(&written.env)?,
                cwd: written.cwd,
            },
            (_, None, Some(url)) => {
                let secret =
                    written.oauth.client_secret.as_deref().map(|secret| expand(secret, variable)).transpose()?;
                let oauth = OAuthClient { client_secret: secret, ..written.oauth };
                Transport::Http { url: expand(&url, variable)?, headers: all_filled(&written.headers)?, oauth }
            }
            _ => return Err("give it either a `command` or a `url`".into()),
        };
        let usual = Self::new(name, transport);
        let millis = |given: Option<u64>, usual| {
            given.filter(|millis| *millis > 0).map_or(usual, |millis| Duration::from_millis(millis.min(1 << 32)))
        };
        Ok(Some(Self {
            is_required: written.required,
            startup_timeout: millis(written.startup_timeout, usual.startup_timeout),
            timeout: millis(written.timeout, usual.timeout),
            ..usual
        }))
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
