//! Hooks that are shell commands, set up in the form that other agents use too.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::protocol::{self, HookEvent};
use super::{Hook, HookReply, Moment, Place};
use loopwright::process::{self, Ending};
use loopwright::text::one_line;
use loopwright::{CallPattern, Error, Result, Workspace};

const DEFAULT_SECONDS: f64 = 60.0;

/// A command that gets JSON on stdin, and answers with its exit code and stdout. It runs outside the sandbox.
#[derive(Debug, Clone)]
pub struct CommandHook {
    event: HookEvent,
    /// `None` fits every tool.
    matcher: Option<Regex>,
    command: String,
    timeout: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    #[serde(default)]
    matcher: String,
    hooks: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: String,
    timeout: Option<f64>,
    #[serde(rename = "statusMessage")]
    _status_message: Option<String>,
}

impl CommandHook {
    /// Reads `{EVENT: [{matcher, hooks: [{type: "command", command, timeout}]}]}`, alone or under the key `hooks`.
    pub fn parse_all(settings: &Value) -> Result<Vec<Self>> {
        let malformed = |place: &str, problem: &dyn std::fmt::Display| Error::Usage(format!("{place}: {problem}"));
        let events = BTreeMap::<String, Vec<Value>>::deserialize(settings.get("hooks").unwrap_or(settings));
        let mut all = Vec::new();
        for (name, groups) in events.map_err(|error| malformed("hooks", &format!("{error}; give each event a list")))? {
            let event = HookEvent::named(&name).map_err(|problem| malformed("hooks", &problem))?;
            for (group, number) in groups.iter().zip(1..) {
                let place = format!("hooks.{name}, entry {number}");
                let group = Group::deserialize(group).map_err(|error| malformed(&place, &error))?;
                for entry in group.hooks {
                    all.push(
                        Self::new(event, group.matcher.trim(), entry).map_err(|problem| malformed(&place, &problem))?,
                    );
                }
            }
        }
        Ok(all)
    }

    fn new(event: HookEvent, matcher: &str, entry: Entry) -> Result<Self, String> {
        if entry.kind.is_some_and(|kind| kind != "command") || entry.command.trim().is_empty() {
            return Err("give it the type \"command\", and a command".to_owned());
        }
        let timeout = Duration::try_from_secs_f64(entry.timeout.unwrap_or(DEFAULT_SECONDS)).ok();
        let timeout = timeout
            .filter(|time| !time.is_zero() && time.as_secs() <= 86_400)
            .ok_or("give its timeout in seconds, up to a day")?;
        let regex = (!["", "*"].contains(&matcher))
            .then(|| Regex::new(matcher).and_then(|_| Regex::new(&format!("^(?:{matcher})$"))));
        let matcher = regex.transpose().map_err(|_| format!("its matcher {matcher:?} is no regular expression"))?;
        Ok(Self { event, matcher, command: entry.command, timeout })
    }

    /// The files in the workspace that its command names. If a run could change them, it could run what it liked
    /// outside the sandbox, so give them to [`Policy::guard`](crate::Policy::guard).
    pub fn scripts(&self, workspace: &Workspace) -> Vec<PathBuf> {
        let words = self.command.split(|letter: char| letter.is_whitespace() || ";|&()<>".contains(letter));
        let paths = words.map(|word| word.replace(['"', '\''], "")).filter_map(|word| {
            let from_project = word.split_once("PROJECT_DIR").map(|(_, rest)| rest.trim_start_matches(['}', '/']));
            workspace.resolve(from_project.unwrap_or(&word)).ok()
        });
        paths.filter(|path| path.starts_with(workspace.root()) && path.is_file()).collect()
    }

    /// The name under which it is told of a tool, if it is about that tool. Scripts that were written for other
    /// agents compare with their names, so ours is used only where the matcher asks for it.
    fn name_for(&self, tool: &str) -> Option<String> {
        let theirs = match CallPattern::ALIASES.iter().find(|(_, ours)| *ours == tool) {
            Some((alias, _)) => (*alias).to_owned(),
            None if tool.contains("__") => format!("mcp__{tool}"),
            None => tool.to_owned(),
        };
        [theirs, tool.to_owned()]
            .into_iter()
            .find(|name| self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(name)))
    }

    async fn run(&self, place: Place<'_>, input: &Value) -> std::io::Result<process::Finished> {
        // A file, so that a hook that never reads its input cannot block us.
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(format!("{input}\n").as_bytes()).and_then(|()| stdin.rewind())?;
        let (mut command, root) = (Command::new(loopwright::process::system_program("bash")), place.workspace.root());
        command.args(["-c", "--", &self.command]).current_dir(root).stdin(stdin).env_clear();
        command
            .envs(place.environment.iter().cloned())
            .envs([("LOOPWRIGHT_PROJECT_DIR", root), ("CLAUDE_PROJECT_DIR", root)]);
        place.scope.run_program(command, self.timeout, &CancellationToken::new()).await
    }
}

#[async_trait]
impl Hook for CommandHook {
    async fn on(&self, place: Place<'_>, moment: Moment<'_>) -> Result<HookReply, String> {
        let Some(input) = protocol::input(self.event, place, moment, |tool| self.name_for(tool)) else {
            return Ok(HookReply::default());
        };
        let failed = |what: &str| format!("`{}` {}", one_line(&self.command, 120), one_line(what, 600));
        let finished = self.run(place, &input).await.map_err(|error| failed(&format!("could not start: {error}")))?;
        let (stdout, stderr) = (finished.stdout.into_text(), finished.stderr.into_text());
        match finished.ending {
            Ending::Exited { status, .. } => {
                protocol::reply(self.event, status.code(), stdout.trim(), stderr.trim()).map_err(|what| failed(&what))
            }
            _ => Err(failed(&format!("timed out after {} s", self.timeout.as_secs_f64()))),
        }
    }
}
