//! The rules that users write: `TOOL` or `TOOL(PATTERN)`, where `*` stands for any text.

use std::path::Path;
use std::str::FromStr;

use loopwright_core::{Access, Call};
use serde_json::Value;

use crate::base::error::Error;
use crate::base::text::wildcard;
use crate::base::workspace::Workspace;
use crate::system::bounds::PathPattern;
use crate::system::shell::{Invocation, UNKNOWN};

const READERS: [&str; 3] = ["read_file", "list_files", "search_files"];
const WRITERS: [&str; 2] = ["write_file", "edit_file"];

/// Which calls an allow or deny rule is about, as in `bash(git push *)`, `read_file(*.pem)` or `github__*`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CallPattern {
    tool: String,
    argument: Option<String>,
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
        if tool.is_empty() || !tool.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-*".contains(letter)) {
            return Err(malformed("it does not start with a tool's name"));
        }
        if argument == Some("") {
            return Err(malformed("its pattern is empty"));
        }
        let alias = Self::ALIASES.iter().find(|(alias, _)| *alias == tool).map(|(_, ours)| *ours);
        let tool = alias.unwrap_or(tool.strip_prefix("mcp__").unwrap_or(tool)).to_lowercase();
        let argument = argument.map(|argument| match tool.as_str() {
            "bash" => {
                let spelled = argument.strip_suffix(":*").map_or(argument.to_owned(), |start| format!("{start} *"));
                spelled.split_whitespace().collect::<Vec<_>>().join(" ")
            }
            "web_fetch" => argument.strip_prefix("domain:").unwrap_or(argument).to_lowercase(),
            _ => argument.to_owned(),
        });
        let has_parts =
            |command: &String| [" && ", " || ", " | ", "; "].iter().any(|separator| command.contains(separator));
        if tool == "bash"
            && argument.as_ref().is_some_and(|command| has_parts(command) && !command.contains(['"', '\'']))
        {
            return Err(malformed("each command of a list or pipeline is judged alone, so give each its own rule"));
        }
        Ok(Self { tool, argument })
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
    pub const ALIASES: [(&'static str, &'static str); 10] = [
        ("Task", "delegate"),
        ("Agent", "delegate"),
        ("Bash", "bash"),
        ("Read", "read_file"),
        ("Write", "write_file"),
        ("Edit", "edit_file"),
        ("Glob", "list_files"),
        ("Grep", "search_files"),
        ("WebFetch", "web_fetch"),
        ("WebSearch", "web_search"),
    ];

    /// Whether it is about calls of this tool.
    pub fn names(&self, tool: &str) -> bool {
        wildcard(&self.tool, &tool.to_lowercase())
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

    /// Its pattern as one for whole paths. One with no `/` fits a name at any depth under `anywhere`.
    pub(super) fn path_pattern(&self, workspace: &Workspace, anywhere: &Path) -> PathPattern {
        let pattern = self.argument.as_deref().unwrap_or("*");
        let pattern = pattern.strip_suffix("/**").or(pattern.strip_suffix('/')).unwrap_or(pattern);
        let name = pattern
            .strip_prefix("**/")
            .or((!pattern.contains('/') && !["~", ".", ".."].contains(&pattern)).then_some(pattern));
        let (start, rest) = pattern.split_at(
            pattern.find('*').map_or(pattern.len(), |star| pattern[..star].rfind('/').map_or(0, |slash| slash + 1)),
        );
        let resolved = workspace.resolve(start).unwrap_or_else(|_| workspace.root().join(start));
        let under = |folder: &Path, rest: &str| {
            if rest.is_empty() { folder.to_owned() } else { folder.join(rest) }.display().to_string()
        };
        let mut forms = vec![under(&resolved, rest), under(&resolved, &rest.replace("**/", ""))];
        forms.extend(name.into_iter().flat_map(|name| [under(anywhere, name), under(anywhere, &format!("*/{name}"))]));
        PathPattern { forms, start: resolved, rule: self.to_string() }
    }

    /// Whether an allow rule fits a command as it is written. Only `*` fits a part that is not known yet.
    pub(super) fn fits_command(&self, text: &str) -> bool {
        let fits = |pattern: &str| wildcard(pattern, text) || pattern.strip_suffix(" *") == Some(text);
        self.argument.as_deref().is_some_and(|pattern| fits(pattern) || fits(&pattern.replace(['"', '\''], "")))
    }

    /// How a deny rule fits a command, however its program is reached.
    pub(super) fn fit(&self, invocation: Invocation<'_>) -> Fit {
        let fit = |arguments: &[String]| {
            let mut text = arguments.iter().fold(invocation.program.to_owned(), |text, word| text + " " + word);
            text.extend([' ', UNKNOWN].iter().filter(|_| invocation.is_fed));
            let fixed = self.argument.as_deref().and_then(|pattern| pattern.split('*').next()).unwrap_or_default();
            match text.split_once(UNKNOWN) {
                _ if self.fits_command(&text) => Fit::Yes,
                Some((known, _)) if fixed.starts_with(known) || known.starts_with(fixed) => Fit::Maybe,
                _ => Fit::No,
            }
        };
        fit(invocation.arguments).max(fit(invocation.plain_arguments()))
    }

    /// For a fetch, whether it fits the host or the URL. Otherwise, which of the call's texts it fits.
    pub(super) fn fits_texts(&self, call: &Call, access: &Access) -> Vec<bool> {
        let Some(pattern) = &self.argument else { return Vec::new() };
        let texts =
            call.arguments.as_object().into_iter().flat_map(|arguments| arguments.values()).filter_map(Value::as_str);
        let Some((host, _)) = access.network.as_deref().and_then(|authority| authority.rsplit_once(':')) else {
            return texts.map(|text| wildcard(pattern, text)).collect();
        };
        let as_sent = |text: &str| url::Url::parse(text).or_else(|_| url::Url::parse(&format!("https://{text}"))).ok();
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
