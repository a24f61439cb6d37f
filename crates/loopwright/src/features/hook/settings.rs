//! From the JSON in which hooks are set up to [`CommandHook`]s.

use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::command::CommandHook;
use super::protocol::{Dialect, HookEvent};
use loopwright::report::Fate;
use loopwright::text::is_among;
use loopwright::{Error, Result};

/// Events of other agents whose hooks only watch, so that nothing is let through for want of them.
const WATCHING: &str = "Notification SessionEnd Setup SubagentStart PreCompact PostCompact PreCompress InstructionsLoaded \
                        StopFailure PermissionDenied CwdChanged FileChanged DirectoryAdded WorktreeRemove MessageDisplay";
/// Fields that change only how a hook is shown or scheduled.
const COSMETIC: &str = "statusMessage name description once sequential $comment _comment comment id";

#[derive(Deserialize)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Value>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    timeout: Option<Value>,
    #[serde(rename = "if")]
    condition: Option<String>,
    shell: Option<String>,
    #[serde(default, rename = "async", alias = "asyncRewake")]
    is_async: bool,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl CommandHook {
    /// Reads `{EVENT: [{matcher, hooks: [{type: "command", command, timeout}]}]}`, alone or under the key `hooks`.
    /// Anything in it that would not be run as it is written is an error.
    pub fn parse_all(settings: &Value) -> Result<Vec<Self>> {
        let mut first = None;
        let hooks = Self::read_all(settings, Dialect::Own, &mut |_, problem| _ = first.get_or_insert(problem));
        first.map_or(Ok(hooks), |problem| Err(Error::Usage(problem)))
    }

    /// As [`parse_all`](Self::parse_all), for a file that other programs read too. `note` is told of what is left out.
    pub fn read_all(settings: &Value, dialect: Dialect, note: &mut dyn FnMut(Fate, String)) -> Vec<Self> {
        let mut all = Vec::new();
        let Some(events) = settings.get("hooks").unwrap_or(settings).as_object() else {
            note(Fate::Warning, "hooks: write an object that gives each event a list".to_owned());
            return all;
        };
        for (name, groups) in events.iter().filter(|(name, _)| !is_among(name, COSMETIC)) {
            let Some(event) = HookEvent::named(name) else {
                if groups.as_array().is_none_or(|groups| !groups.is_empty()) || dialect == Dialect::Own {
                    let fate = if is_among(name, WATCHING) { Fate::Left } else { Fate::Warning };
                    note(
                        fate,
                        format!(
                            "hooks: there is no event named {name:?} here, so its hooks do not run; ours are {:?}",
                            HookEvent::ALL
                        ),
                    );
                }
                continue;
            };
            for (group, number) in groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice).iter().zip(1..)
            {
                let mut warn =
                    |problem: String| note(Fate::Warning, format!("hooks.{name}, entry {number}: {problem}"));
                let Ok(group) = Group::deserialize(group).map_err(|error| warn(format!("{error}, so it does not run")))
                else {
                    continue;
                };
                unknown(&group.others).into_iter().for_each(&mut warn);
                for entry in &group.hooks {
                    match Self::of(
                        event,
                        dialect,
                        group.matcher.as_deref().unwrap_or_default().trim(),
                        entry,
                        &mut warn,
                    ) {
                        Ok(hook) => all.push(hook),
                        Err(problem) => warn(format!("it does not run; {problem}")),
                    }
                }
            }
        }
        all
    }

    fn of(
        event: HookEvent,
        dialect: Dialect,
        matcher: &str,
        entry: &Value,
        warn: &mut dyn FnMut(String),
    ) -> Result<Self, String> {
        let entry = Entry::deserialize(entry).map_err(|error| error.to_string())?;
        let is_a_command = entry.kind.is_none_or(|kind| kind.eq_ignore_ascii_case("command"));
        let command = entry.command.filter(|command| is_a_command && !command.trim().is_empty());
        let command = command.ok_or("give it the type \"command\", and a command")?;
        if let Some(shell) = entry.shell.filter(|shell| shell != "bash") {
            return Err(format!("it is for {shell}, and hooks run in bash"));
        }
        unknown(&entry.others).into_iter().for_each(warn);
        let given =
            entry.timeout.map(|time| time.as_f64().or_else(|| time.as_str()?.trim().parse().ok()).unwrap_or(-1.0));
        let seconds = match dialect {
            Dialect::Own => given.unwrap_or(60.0),
            Dialect::ClaudeCode => given.unwrap_or(600.0).min(86_400.0),
            Dialect::GeminiCli => given.unwrap_or(60_000.0) / 1_000.0,
        };
        let timeout =
            Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero() && time.as_secs() <= 86_400);
        let condition =
            entry.condition.map(|rule| rule.parse().map_err(|error| format!("its `if` is no rule: {error}")));
        Ok(Self {
            event,
            dialect,
            matcher: regex_for(matcher).map_err(|_| format!("its matcher {matcher:?} is no regular expression"))?,
            condition: condition.transpose()?,
            timeout: timeout.ok_or("give its timeout in seconds, up to a day")?,
            is_async: entry.is_async,
            arguments: entry.args,
            command,
            project: None,
        })
    }
}

fn unknown(fields: &Map<String, Value>) -> Option<String> {
    let names: Vec<&str> = fields.keys().map(String::as_str).filter(|name| !is_among(name, COSMETIC)).collect();
    (!names.is_empty()).then(|| format!("the unknown field `{}` has no effect", names.join("`, `")))
}

/// Plain names are a list of exact ones. Anything else is a regex, which may match a part.
fn regex_for(matcher: &str) -> Result<Option<Regex>, regex::Error> {
    if ["", "*"].contains(&matcher) {
        return Ok(None);
    }
    let is_a_list = matcher.chars().all(|letter| letter.is_ascii_alphanumeric() || "_- ,|".contains(letter));
    let names = || matcher.split([',', '|']).map(str::trim).collect::<Vec<_>>().join("|");
    Regex::new(&if is_a_list { format!("^(?:{})$", names()) } else { matcher.to_owned() }).map(Some)
}
