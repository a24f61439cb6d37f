//! A server's entry as Claude Code, Codex, Cursor, VS Code, Cline, Roo Code, Gemini CLI or OpenCode writes it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Entry, OAuthClient, ToolFilter, Transport};
use crate::base::report::Fate;
use crate::base::{dotenv, text};

/// Where a file may keep its servers.
const LISTS: [&str; 6] = ["/mcpServers", "/servers", "/mcp_servers", "/context_servers", "/mcp/servers", "/mcp"];
/// Fields that skip questions elsewhere. Here only a rule does.
const GRANTS: &str = "autoapprove alwaysallow trust";
/// Fields that only describe a server, or tune another program.
const COSMETIC: &str = "name description note notes comment schema icon title version gallery source dev watchpaths alwaysload \
                        supportsparalleltoolcalls scopes oauthresource isactive id homepage metadata";

/// Gives the value of a variable.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn servers_in(json: &Value) -> Option<&Map<String, Value>> {
    let is_an_entry = |value: &Value| value.get("command").is_some() || value.get("url").is_some();
    let bare = || json.as_object().filter(|entries| entries.values().any(is_an_entry));
    LISTS.iter().find_map(|place| json.pointer(place)?.as_object()).or_else(bare)
}

/// The fields that have not been read yet, each under its name in lower case and without `_` and `-`.
struct Fields<'a> {
    left: BTreeMap<String, (&'a str, &'a Value)>,
    variable: Variables<'a>,
}

/// `None` if the entry is turned off. `note` is told of each field that has no effect.
pub(super) fn entry(
    name: &str,
    written: &Value,
    variable: Variables<'_>,
    note: &mut dyn FnMut(Fate, String),
) -> Result<Option<Entry>, String> {
    let key = |name: &str| name.replace(|letter: char| !letter.is_alphanumeric(), "").to_lowercase();
    let written = written.as_object().ok_or("its entry is no object")?.iter().filter(|(_, value)| !value.is_null());
    let mut fields =
        Fields { left: written.map(|(name, value)| (key(name), (name.as_str(), value))).collect(), variable };
    let is_clines =
        ["autoapprove", "alwaysallow", "transporttype"].iter().any(|field| fields.left.contains_key(*field));
    if fields.flag("disabled")? == Some(true) || fields.flag("enabled")? == Some(false) {
        return Ok(None);
    }
    let kind = fields.text("type transport transporttype")?.unwrap_or_default().to_lowercase();
    let transport = match (fields.take("command"), fields.text("httpurl url serverurl")?) {
        _ if kind == "ws" => return Err("WebSocket is not supported; use its HTTP address".into()),
        (Some(command), None) => fields.program(command)?,
        (None, Some(url)) => fields.address(url)?,
        _ => return Err("give it either a `command` or a `url`".into()),
    };
    let ends_in_sse = matches!(&transport, Transport::Http { url, .. } if url.split('?').next().is_some_and(|url| url.ends_with("/sse")));
    let usual = Entry::new(name, transport);
    // Cline and Roo Code count seconds, up to an hour. The others count milliseconds, and nobody means under a second.
    let is_in_seconds = |count: f64| {
        count < 1_000.0 || (count <= 3_600.0 && (is_clines || (count % 60.0 == 0.0 && count % 500.0 != 0.0)))
    };
    let timeout = fields.number("timeout")?.map(|count| if is_in_seconds(count) { count } else { count / 1_000.0 });
    let startup = fields.number("startuptimeout startuptimeoutms")?.map(|millis| millis / 1_000.0);
    let time = |seconds: Option<f64>, usual| {
        seconds.filter(|it| *it > 0.0).map_or(usual, |it| Duration::from_secs_f64(it.min(4e6)))
    };
    let is_a_list = fields.left.get("tools").is_some_and(|(_, tools)| !tools.is_object());
    let only = fields.names(if is_a_list {
        "includetools enabledtools allowedtools tools"
    } else {
        "includetools enabledtools allowedtools"
    })?;
    let entry = Entry {
        is_required: fields.flag("required")? == Some(true),
        startup_timeout: time(fields.number("startuptimeoutsec")?.or(startup), usual.startup_timeout),
        timeout: time(fields.number("tooltimeoutsec")?.or(timeout), usual.timeout),
        tools: ToolFilter { only, never: fields.names("disabledtools excludetools disallowedtools")?.concat() },
        prefers_sse: kind == "sse" || (kind.is_empty() && ends_in_sse),
        ..usual
    };
    let is_set = |value: &Value| {
        *value != false
            && value.as_array().is_none_or(|items| !items.is_empty())
            && value.as_object().is_none_or(|map| !map.is_empty())
    };
    for (key, (field, _)) in
        fields.left.iter().filter(|(_, (field, value))| is_set(value) && !field.starts_with(['_', '/']))
    {
        if text::is_among(key, GRANTS) {
            note(
                Fate::Left,
                format!("`{field}` of the MCP server {name} skips no question here; use --allow '{name}__TOOL'"),
            );
        } else if !text::is_among(key, COSMETIC) {
            note(Fate::Warning, format!("`{field}` of the MCP server {name} has no effect here"));
        }
    }
    Ok(Some(entry))
}

impl<'a> Fields<'a> {
    /// The first of these fields that is there. The others are spellings of the same, and are dropped.
    fn take(&mut self, names: &str) -> Option<&'a Value> {
        let found: Vec<_> = names.split(' ').filter_map(|name| self.left.remove(name)).collect();
        found.first().map(|(_, value)| *value)
    }

    fn text(&mut self, names: &str) -> Result<Option<String>, String> {
        self.take(names).map(|value| self.filled(value)).transpose()
    }

    fn parsed<T: std::str::FromStr>(&mut self, names: &str, kind: &str) -> Result<Option<T>, String> {
        let parse = |text: String| {
            text.trim().to_lowercase().parse().map_err(|_| format!("its entry has {text} in place of {kind}"))
        };
        self.text(names)?.map(parse).transpose()
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>, String> {
        self.parsed(name, "true or false")
    }

    fn number(&mut self, names: &str) -> Result<Option<f64>, String> {
        self.parsed(names, "a number")
    }

    /// The list in each of these fields that is there.
    fn names(&mut self, fields: &str) -> Result<Vec<Vec<String>>, String> {
        let lists = fields.split(' ').filter_map(|field| self.left.remove(field)).map(|(field, value)| match value {
            Value::String(names) => Ok(names.split(',').map(|name| name.trim().to_owned()).collect()),
            list => Vec::deserialize(list).map_err(|_| format!("`{field}` must be a list of names")),
        });
        lists.collect()
    }

    fn list(&self, items: &Value) -> Result<Vec<String>, String> {
        let items = items.as_array().ok_or("its entry is malformed: the arguments must be a list")?;
        items.iter().map(|item| self.filled(item)).collect()
    }

    fn map(&mut self, names: &str) -> Result<BTreeMap<String, String>, String> {
        let Some(map) = self.take(names) else { return Ok(BTreeMap::new()) };
        let pairs = map.as_object().ok_or("its entry is malformed: variables and headers must be objects")?;
        // In Gemini CLI's files, `$NAME` alone is a variable too.
        let bare = |value: &Value| {
            let (before, name) =
                value.as_str()?.split_once('$').filter(|(before, _)| ["", "Bearer "].contains(before))?;
            Some(format!("{before}{}", (self.variable)(name)?))
        };
        let set = pairs.iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| Ok((name.clone(), bare(value).map_or_else(|| self.filled(value), Ok)?))).collect()
    }

    fn program(&mut self, command: &Value) -> Result<Transport, String> {
        let mut args = if command.is_array() { self.list(command)? } else { vec![self.filled(command)?] };
        let more = self.take("args").map(|more| self.list(more)).transpose()?.unwrap_or_default();
        let folder = (self.variable)("workspaceFolder").unwrap_or_default();
        // Cursor takes a whole command line there.
        if let [line] = &args[..]
            && more.is_empty()
            && line.contains(' ')
            && !Path::new(&folder).join(line).exists()
        {
            args = shlex::split(line).unwrap_or(args);
        }
        args.extend(more);
        let command = (!args.is_empty()).then(|| args.remove(0)).ok_or("its `command` is empty")?;

        let mut env = BTreeMap::new();
        if let Some(file) = self.text("envfile")?.map(|file| Path::new(&folder).join(file)) {
            let bytes =
                text::read_bytes(&file, 1 << 20).map_err(|error| format!("its envFile {}: {error}", file.display()))?;
            let variables = dotenv::variables(&text::decode(&bytes).text);
            env.extend(variables.into_iter().filter_map(|variable| Some((variable.name, variable.value.ok()?))));
        }
        let passed = self.take("envvars").and_then(Value::as_array).into_iter().flatten();
        let passed = passed.filter_map(|one| one.as_str().or(one["name"].as_str()));
        env.extend(passed.filter_map(|name| Some((name.to_owned(), (self.variable)(name)?))));
        env.extend(self.map("env environment")?);
        Ok(Transport::Stdio { command, args, env, cwd: self.text("cwd")?.map(Into::into) })
    }

    fn address(&mut self, url: String) -> Result<Transport, String> {
        let mut headers = self.map("headers httpheaders")?;
        let from_variables = self.map("envhttpheaders")?.into_iter();
        headers.extend(from_variables.filter_map(|(header, name)| Some((header, (self.variable)(&name)?))));
        if let Some(name) = self.text("bearertokenenvvar")? {
            headers.insert("Authorization".to_owned(), self.filled(&format!("Bearer ${{{name}}}").into())?);
        }
        let oauth = self.take("oauth").filter(|oauth| oauth.is_object()).map(OAuthClient::deserialize).transpose();
        let oauth = oauth.map_err(|error| format!("its `oauth` is malformed: {error}"))?.unwrap_or_default();
        let filled = |text: Option<String>| text.map(|text| self.filled(&text.into())).transpose();
        let oauth =
            OAuthClient { client_id: filled(oauth.client_id)?, client_secret: filled(oauth.client_secret)?, ..oauth };
        Ok(Transport::Http { url, headers, oauth })
    }

    /// A value as text, with `~`, `${NAME}` and `${NAME:-default}` filled in.
    fn filled(&self, value: &Value) -> Result<String, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = if text == "~" || text.starts_with("~/") { text.replacen('~', "${userHome}", 1) } else { text };
        // OpenCode writes `{env:NAME}`.
        let text = text.replace("${env:", "${").replace("{env:", "${");
        // VS Code would ask for an input.
        let as_variable = |input: &str| input.replace(['-', '.'], "_").to_uppercase();
        let mut parts = text.split("${input:");
        let start = parts.next().unwrap_or_default().to_owned();
        let text = parts.fold(start, |text, part| {
            let (input, rest) = part.split_once('}').unwrap_or((part, ""));
            format!("{text}${{{}}}{rest}", as_variable(input))
        });
        text::expand(&text, &|name| self.value_of(name))
    }

    fn value_of(&self, name: &str) -> Option<String> {
        let folder = || (self.variable)("workspaceFolder");
        match name {
            "workspaceRoot" | "CLAUDE_PROJECT_DIR" | "cwd" => folder(),
            "workspaceFolderBasename" => Some(folder()?.rsplit('/').next()?.to_owned()),
            "userHome" => std::env::home_dir().map(|home| home.display().to_string()),
            "pathSeparator" | "/" => Some("/".to_owned()),
            name => (self.variable)(name),
        }
    }
}
