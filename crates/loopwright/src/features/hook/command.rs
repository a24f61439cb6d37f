//! Hooks that are shell commands, set up in the form that other agents use too.

use std::collections::HashSet;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::protocol::{self, Dialect, HookEvent};
use super::{Hook, HookReply, Moment, Place};
use loopwright::process::{self, Ending};
use loopwright::text::one_line;
use loopwright::{Call, CallPattern, Result, Workspace};

const PROJECT_VARIABLES: [&str; 3] = ["LOOPWRIGHT_PROJECT_DIR", "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"];

/// A command that gets JSON on stdin, and answers with its exit code and stdout. It runs outside the sandbox.
#[derive(Debug, Clone)]
pub struct CommandHook {
    pub(super) event: HookEvent,
    pub(super) dialect: Dialect,
    /// For a tool, for how a session starts, or for a sub-agent's role. `None` fits all.
    pub(super) matcher: Option<Regex>,
    pub(super) condition: Option<CallPattern>,
    pub(super) command: String,
    /// With these, the command is a program, and no shell is involved.
    pub(super) arguments: Option<Vec<String>>,
    pub(super) timeout: Duration,
    /// Nothing waits for its verdict.
    pub(super) is_async: bool,
    pub(super) project: Option<PathBuf>,
}

/// The `SessionStart` hooks that have seen this conversation start or resume.
#[derive(Default)]
struct Started(Mutex<HashSet<String>>);

/// Two that do the same at the same moments are one, although two files set it up.
impl PartialEq for CommandHook {
    fn eq(&self, other: &Self) -> bool {
        (self.event, &self.command, &self.arguments, &self.condition)
            == (other.event, &other.command, &other.arguments, &other.condition)
            && self.matcher.as_ref().map(Regex::as_str) == other.matcher.as_ref().map(Regex::as_str)
    }
}

impl CommandHook {
    /// Has `$CLAUDE_PROJECT_DIR` and its like name this folder, in place of the workspace.
    pub fn of_project(self, folder: impl Into<PathBuf>) -> Self {
        Self { project: Some(folder.into()), ..self }
    }

    /// The files in the workspace that its command names. If a run could change them, it could run what it liked
    /// outside the sandbox, so give them to [`Policy::guard`](crate::Policy::guard).
    pub fn scripts(&self, workspace: &Workspace) -> Vec<PathBuf> {
        let words = self.command.split(|letter: char| letter.is_whitespace() || ";|&()<>".contains(letter));
        let words =
            words.chain(self.arguments.iter().flatten().map(String::as_str)).map(|word| word.replace(['"', '\''], ""));
        // Whatever a variable or a command puts before a path is most likely the project's folder.
        let paths = words.flat_map(|word| {
            let after_start = word.split_once('/').filter(|(start, _)| start.is_empty() || start.contains('$'));
            let in_project = after_start.map(|(_, rest)| self.project(workspace).join(rest));
            in_project.into_iter().chain([word.into()])
        });
        let paths = paths.filter_map(|path| workspace.resolve(path).ok());
        paths.filter(|path| path.starts_with(workspace.root()) && path.is_file()).collect()
    }

    fn project<'a>(&'a self, workspace: &'a Workspace) -> &'a Path {
        self.project.as_deref().unwrap_or(workspace.root())
    }

    fn matches(&self, text: &str) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(text))
    }

    /// What it is told that the moment is about: a tool, a role, or how the session starts. `None` if that is not
    /// what it is set up for.
    fn subject(&self, place: Place<'_>, moment: Moment<'_>) -> Option<String> {
        let subject = match moment {
            Moment::BeforeCall(call) | Moment::AfterCall(call, _) => {
                let name = self.dialect.names_of(&call.name).into_iter().find(|name| self.matches(name));
                return name.filter(|_| self.condition.as_ref().is_none_or(|rule| rule.may_fit(call, place.workspace)));
            }
            // A sub-agent is named for its role, with a number.
            Moment::SubagentEnd { .. } => {
                place.scope.parent()?.agent.trim_end_matches(char::is_numeric).trim_end_matches('-')
            }
            Moment::TaskStart { is_first, .. } if self.event == HookEvent::SessionStart => {
                let is_new = place.scope.conversation_state::<Started>().0.lock().insert(format!("{self:?}"));
                if is_first { "startup" } else { is_new.then_some("resume")? }
            }
            Moment::Summarized => "compact",
            _ => return Some(String::new()),
        };
        let is_only_for_startup =
            self.event == HookEvent::SessionStart && self.dialect == Dialect::Own && self.matcher.is_none();
        (self.matches(subject) && (subject == "startup" || !is_only_for_startup)).then(|| subject.to_owned())
    }

    fn command(&self, place: Place<'_>, input: &Value) -> io::Result<Command> {
        // A file, so that a hook that never reads its input cannot block us.
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(format!("{input}\n").as_bytes()).and_then(|()| stdin.rewind())?;
        let project = self.project(place.workspace);
        let filled = |word: &String| {
            let fill = |word: String, name: &&str| word.replace(&format!("${{{name}}}"), &project.to_string_lossy());
            PROJECT_VARIABLES.iter().fold(word.clone(), fill)
        };
        let (root, environment) = (place.workspace.root(), place.environment.to_vec());
        let mut command = match &self.arguments {
            Some(arguments) => {
                let mut command = process::program_command(&filled(&self.command), root);
                command.args(arguments.iter().map(filled)).env_clear().envs(environment);
                command
            }
            None => process::shell_command(process::system_program("bash"), &self.command, environment),
        };
        command.current_dir(root).stdin(stdin);
        command.envs(PROJECT_VARIABLES.map(|name| (name, project)));
        Ok(command)
    }

    /// Its reply, or else how it failed and whether it ran at all.
    async fn run(&self, place: Place<'_>, input: &Value, call: Option<&Call>) -> Result<HookReply, (String, bool)> {
        let never_ran = |error: io::Error| (format!("could not start: {error}"), false);
        let (command, scope, timeout) =
            (self.command(place, input).map_err(never_ran)?, place.scope.clone(), self.timeout);
        let running = async move { scope.run_program(command, timeout, &CancellationToken::new()).await };
        // Nothing comes after the answer that it could run beside.
        if self.is_async && self.event != HookEvent::Stop {
            tokio::spawn(running);
            return Ok(HookReply::default());
        }
        let finished = running.await.map_err(never_ran)?;
        let (stdout, stderr) = (finished.stdout.into_text(), finished.stderr.into_text());
        match finished.ending {
            _ if self.is_async => Ok(HookReply::default()),
            Ending::Exited { status, .. } => {
                protocol::reply(self.event, call, status.code(), stdout.trim(), stderr.trim())
                    .map_err(|what| (what, status.code().is_some_and(|code| code < 126)))
            }
            _ => Err((format!("timed out after {} s", self.timeout.as_secs_f64()), false)),
        }
    }
}

#[async_trait]
impl Hook for CommandHook {
    async fn on(&self, place: Place<'_>, moment: Moment<'_>) -> Result<HookReply, String> {
        let subject = self.event.is_for(moment).then(|| self.subject(place, moment)).flatten();
        let Some(subject) = subject else { return Ok(HookReply::default()) };
        let call = if let Moment::BeforeCall(call) = moment { Some(call) } else { None };
        let outcome = self.run(place, &protocol::input(self.event, self.dialect, &subject, place, moment), call).await;
        outcome.or_else(|(what, has_run)| {
            let problem = format!("`{}` {}", one_line(&self.command, 120), one_line(&what, 600));
            // Other agents go on after a hook has failed, and their scripts count on it. A guard that never ran still blocks.
            if self.dialect == Dialect::Own || (self.event == HookEvent::PreToolUse && !has_run) {
                return Err(problem);
            }
            place.scope.progress(&format!("the hook {problem}"), 0, 0);
            Ok(HookReply {
                context: Some(format!("The user's hook {problem}. It blocks nothing.")),
                ..HookReply::default()
            })
        })
    }
}
