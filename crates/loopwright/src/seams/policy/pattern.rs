//! The rules that users write: `TOOL` or `TOOL(PATTERN)`, where `*` stands for any text.

use std::str::FromStr;

use loopwright_core::{Access, Call};
use serde_json::Value;

#[cfg(feature = "files")]
use super::path_rules::{self, Effect};
use super::tool_names;
use crate::base::error::Error;
use crate::base::os;
use crate::base::text::wildcard;
use crate::base::workspace::Workspace;
#[cfg(feature = "files")]
use crate::system::shell::{Invocation, Script, Simple, UNKNOWN};

const READERS: [&str; 3] = ["read_file", "list_files", "search_files"];
const WRITERS: [&str; 2] = ["write_file", "edit_file"];
const OPERATORS: [char; 5] = ['|', '&', ';', '<', '>'];

/// Which calls an allow or deny rule is about, as in `bash(git push *)`, `read_file(*.pem)` or `github__*`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CallPattern {
    tool: String,
    argument: Option<String>,
    /// It was written as `Read(…)` and not as `read_file(…)`.
    pub(super) has_foreign_name: bool,
}

impl FromStr for CallPattern {
    type Err = Error;

    fn from_str(rule: &str) -> Result<Self, Error> {
        let malformed =
            |problem| Error::usage(format!("{problem}; write TOOL or TOOL(PATTERN), as in bash(git push *)"));
        let (tool, argument) = match rule.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool.trim(), Some(rest.strip_suffix(')').ok_or_else(|| malformed("it does not end in `)`"))?.trim()))
            }
            None => (rule.trim(), None),
        };
        if argument == Some("") {
            return Err(malformed("its pattern is empty"));
        }
        let (written, argument) =
            if tool == "NotebookEdit" { ("Edit", argument.or(Some("*.ipynb"))) } else { (tool, argument) };
        let tool = tool_names::ours(written).ok_or_else(|| malformed("it does not start with a tool's name"))?;
        let argument = argument.map(|argument| match tool.as_str() {
            "bash" => {
                let spelled = argument.strip_suffix(":*").map_or(argument.to_owned(), |start| format!("{start} *"));
                spelled.split_whitespace().collect::<Vec<_>>().join(" ")
            }
            "web_fetch" => argument.strip_prefix("domain:").unwrap_or(argument).to_lowercase(),
            tool if READERS.contains(&tool) || WRITERS.contains(&tool) => os::slashed(argument.as_ref()).into_owned(),
            _ => argument.to_owned(),
        });
        let has_parts =
            |command: &String| [" && ", " || ", " | ", "; "].iter().any(|separator| command.contains(separator));
        if tool == "bash"
            && argument.as_ref().is_some_and(|command| has_parts(command) && !command.contains(['"', '\'']))
        {
            return Err(malformed("each command of a list or pipeline is judged alone, so give each its own rule"));
        }
        let rule = Self { has_foreign_name: !tool.eq_ignore_ascii_case(written), tool, argument };
        #[cfg(feature = "files")]
        if let Some(flaw) = rule.argument().filter(|_| rule.is_about_files()).and_then(path_rules::flaw) {
            return Err(Error::usage(flaw));
        }
        Ok(rule)
    }
}

impl std::fmt::Display for CallPattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.tool)?;
        self.argument.as_ref().map_or(Ok(()), |argument| write!(formatter, "({argument})"))
    }
}

/// How well a rule fits a command of which parts are not known yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    Maybe,
    Yes,
}

impl CallPattern {
    /// The names that other agents' rules and hooks have for our tools.
    pub const ALIASES: &'static [(&'static str, &'static str)] = tool_names::ALIASES;

    /// Whether it is about calls of this tool.
    pub fn names(&self, tool: &str) -> bool {
        tool_names::fits(&self.tool, tool)
    }

    /// Whether it is about the tools of an MCP server, whose names are known only once that has started.
    pub fn is_about_servers(&self) -> bool {
        self.tool.contains("__") || self.tool.starts_with("mcp_")
    }

    /// Whether it is about the role or skill of this name, as in `delegate(critic)` and `load_skill(deploy *)`.
    pub fn fits_name(&self, tool: &str, name: &str) -> bool {
        let fits = |pattern: &str| {
            let pattern = pattern.trim_start_matches('/').trim_end_matches(":*").trim_end_matches(" *");
            wildcard(&pattern.trim().to_lowercase(), &name.trim().to_lowercase())
        };
        self.names(tool) && self.argument().is_none_or(|names| names.split(',').any(fits))
    }

    /// The role or skill that a call names.
    pub(super) fn subject_of(call: &Call) -> Option<&str> {
        let key = [("delegate", "agent"), ("load_skill", "name")].into_iter().find(|(tool, _)| call.name == *tool)?.1;
        Some(call.arguments[key].as_str().unwrap_or_default())
    }

    /// Whether it may be about `call`, going by its arguments. What cannot be told counts as a fit.
    #[cfg(feature = "files")]
    pub fn may_fit(&self, call: &Call, workspace: &Workspace) -> bool {
        let text = |key: &str| call.arguments[key].as_str();
        let command = text("command").filter(|_| call.name == "bash");
        if self.covers_all_of(&call.name) {
            return true;
        }
        if self.is_about_files() {
            let is_writer = WRITERS.contains(&call.name.as_str());
            let named = match command {
                Some(command) => Script::parse(command).map(|script| script.named_paths(workspace)).unwrap_or_default(),
                None if is_writer || READERS.contains(&call.name.as_str()) => {
                    let path = workspace.resolve(text("path").or(text("directory")).unwrap_or("."));
                    path.into_iter().map(|path| (path, is_writer)).collect()
                }
                None => Vec::new(),
            };
            let patterns = self.path_patterns(workspace, Effect::Restricts);
            let mut bound = named
                .iter()
                .filter(|(_, writes)| if *writes { self.is_about_writing() } else { self.is_about_reading() });
            return bound.any(|(path, _)| patterns.iter().any(|pattern| pattern.covers(path)));
        }
        let url = text("url").and_then(as_sent);
        let network = url.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
        self.names(&call.name)
            && match (command, Self::subject_of(call)) {
                (Some(command), _) => {
                    let script = Script::parse(command);
                    // A pattern that starts with `*` may fit any command that has a variable in it.
                    let names_no_program = script.is_some() && self.argument().is_some_and(|it| it.starts_with('*'));
                    self.fit_of_script(command, script.as_ref()) >= if names_no_program { Fit::Yes } else { Fit::Maybe }
                }
                (_, Some(name)) => self.fits_name(&call.name, name),
                _ => self.fits_texts(call, &Access { network, ..Access::default() }).contains(&true),
            }
    }

    pub(super) fn argument(&self) -> Option<&str> {
        self.argument.as_deref()
    }

    /// Whether it is about every call of the tool.
    pub fn covers_all_of(&self, tool: &str) -> bool {
        self.names(tool) && self.argument.as_deref().is_none_or(|argument| argument == "*")
    }

    /// Whether it is a rule about files. Such a rule binds every file tool.
    pub fn is_about_files(&self) -> bool {
        self.is_about_reading() || self.is_about_writing()
    }

    pub(crate) fn is_about_reading(&self) -> bool {
        self.argument.is_some() && READERS.iter().any(|tool| self.names(tool))
    }

    pub(crate) fn is_about_writing(&self) -> bool {
        self.argument.is_some() && WRITERS.iter().any(|tool| self.names(tool))
    }

    /// Whether an allow rule fits a command as it is written. Only `*` fits a part that is not known yet.
    pub(super) fn fits_command(&self, text: &str) -> bool {
        let fits = |pattern: &str| wildcard(pattern, text) || pattern.strip_suffix(" *") == Some(text);
        self.argument.as_deref().is_some_and(|pattern| fits(pattern) || fits(&pattern.replace(['"', '\''], "")))
    }

    /// How a deny rule fits a script: any of its commands, or its text if the rule has a pipe or a redirection.
    #[cfg(feature = "files")]
    pub(super) fn fit_of_script(&self, text: &str, script: Option<&Script>) -> Fit {
        let Some(script) = script else { return Fit::Maybe };
        let tight = |text: &str| {
            let parts =
                text.split_inclusive(OPERATORS).map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
            OPERATORS
                .iter()
                .fold(parts.collect::<String>(), |text, mark| text.replace(&format!(" {mark}"), &mark.to_string()))
        };
        let fits_whole = |pattern: &str| {
            let (pattern, text) = (tight(pattern.trim_end_matches(" *")), tight(text));
            wildcard(&format!("*{pattern}"), &text) || wildcard(&format!("*{pattern} *"), &text)
        };
        if self.argument().is_some_and(|pattern| pattern.contains(OPERATORS) && fits_whole(pattern))
            || script.commands.iter().any(|command| self.fits_command(&command.text()))
        {
            return Fit::Yes;
        }
        script.commands.iter().flat_map(Simple::invocations).map(|one| self.fit(one)).max().unwrap_or(Fit::No)
    }

    /// How a deny rule fits a command, however its program is reached.
    #[cfg(feature = "files")]
    fn fit(&self, invocation: Invocation<'_>) -> Fit {
        let fit = |program: &str, arguments: &[String]| {
            let mut text = arguments.iter().fold(program.to_owned(), |text, word| text + " " + word);
            text.extend([' ', UNKNOWN].iter().filter(|_| invocation.is_fed));
            let fixed = self.argument.as_deref().and_then(|pattern| pattern.split('*').next()).unwrap_or_default();
            match text.split_once(UNKNOWN) {
                _ if self.fits_command(&text) => Fit::Yes,
                Some((known, _)) if fixed.starts_with(known) || known.starts_with(fixed) => Fit::Maybe,
                _ => Fit::No,
            }
        };
        let named = |program: &str| {
            fit(program, invocation.arguments).max(fit(program, Invocation { program, ..invocation }.plain_arguments()))
        };
        let otherwise = if os::IGNORES_CASE { named(&os::program_name(invocation.program)) } else { Fit::No };
        named(invocation.program).max(otherwise)
    }

    /// For a fetch, whether it fits the host or the URL. Otherwise, which of the call's texts it fits.
    pub(super) fn fits_texts(&self, call: &Call, access: &Access) -> Vec<bool> {
        let Some(pattern) = &self.argument else { return Vec::new() };
        let texts =
            call.arguments.as_object().into_iter().flat_map(|arguments| arguments.values()).filter_map(Value::as_str);
        let Some((host, _)) = access.network.as_deref().and_then(|authority| authority.rsplit_once(':')) else {
            return texts.map(|text| wildcard(pattern, text)).collect();
        };
        let mut urls = texts.filter_map(as_sent).map(|url| url.as_str().to_lowercase());
        let fits_url = |url: String| {
            wildcard(pattern, &url) || url.split_once("://").is_some_and(|(_, rest)| wildcard(pattern, rest))
        };
        let fits_host = [host.trim_end_matches('.'), access.network.as_deref().unwrap_or(host)]
            .iter()
            .any(|host| wildcard(pattern, host));
        // Against a whole URL, `*.example.com` would fit `evil.test/.example.com`.
        vec![fits_host || (pattern.contains('/') && urls.any(fits_url))]
    }
}

fn as_sent(text: &str) -> Option<url::Url> {
    url::Url::parse(text).or_else(|_| url::Url::parse(&format!("https://{text}"))).ok()
}
