//! `bash`: one shell command.

use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::command::{MOST_SECONDS, report, with_output};
use super::jobs::{self, wait::Awaited};
use loopwright::process::{Input, Shell, shell};
use loopwright::sandbox::{INTERNET, editor_in};
use loopwright::{Access, Policy, Schema, Scope, Tool, ToolError, Workspace};

const DEFAULT_SECONDS: u64 = 120;
/// A small model takes in little of an output, and a few runs of a failing test would fill its window.
const PLAIN_REPORT: usize = 3_000;
/// How long a program in a terminal has to show something before the model gets its job's number.
const FIRST_LOOK: Duration = Duration::from_secs(10);

// Ignoring `cwd` or `env` would mislead. The parser refuses them, which costs the schema nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    command: String,
    /// Default 120; then it goes on as a job
    timeout_seconds: Option<u64>,
    /// Start it as a job: for servers and very long work
    background: Option<bool>,
    workdir: Option<String>,
    /// Give it a terminal to type into with `job`: for a REPL, debugger, editor or prompt
    tty: Option<bool>,
    /// Ask for HOST[:PORT],... or *
    #[schemars(with = "Option<String>")]
    network: Option<Value>,
    /// Ask for a folder outside the workspace
    folder: Option<String>,
    /// Ask to leave the sandbox
    unsandboxed: Option<bool>,
    /// Ask for masked secrets
    secrets: Option<bool>,
    /// Why you ask
    #[allow(dead_code, reason = "the gate shows it with its question")]
    reason: Option<String>,
}

/// Those of the arguments that a small model is shown.
#[derive(JsonSchema)]
#[expect(dead_code)]
struct PlainArguments {
    command: String,
    timeout_seconds: Option<u64>,
    /// For servers and very long jobs
    background: Option<bool>,
    /// Only after the sandbox blocked a download
    #[schemars(with = "Option<String>")]
    network: Option<Value>,
    /// Only after the sandbox blocked a write there
    folder: Option<String>,
}

impl Arguments {
    /// With its folder in its text, where the user and the rules see it.
    fn script(&self) -> String {
        let folder = self.workdir.as_deref().unwrap_or_default();
        let (start, rest) = match folder.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            _ if ["", "."].contains(&folder) => return self.command.clone(),
            Some(rest) => ("~/", rest.trim_start_matches('/')),
            None => (if Path::new(folder).has_root() { "" } else { "./" }, folder),
        };
        if shell() == Shell::PowerShell {
            return format!(
                "cd -LiteralPath '{start}{}' -ErrorAction Stop; {}",
                rest.replace('\'', "''"),
                self.command
            );
        }
        format!("cd {start}'{}' || exit; {}", rest.replace('\'', r"'\''"), self.command)
    }
}

/// Runs a shell command in the workspace, and gives its exit code and output. Unless the mode is
/// [`Full`](loopwright::Mode::Full), it runs in the sandbox. It brings the tool `job`, for commands that go on.
pub fn bash() -> Tool {
    let description = format!("Run a {:?} command. Each call is a new shell in the workspace, or in workdir.", shell());
    let bash = Tool::scoped("bash", &description, |arguments, scope| run(arguments, scope, true));
    bash.access(declare).sandboxed().partner(jobs::tool::job())
}

/// For a small model. It sees `job` only once it has started one, and a command is killed at its time limit.
pub(super) fn plain() -> Tool {
    let description = "Run a shell command in the workspace, such as mv, rm, sort, wc, git or python3. Each call is a new shell, with no input.";
    let schema = Schema::of_arguments::<PlainArguments>();
    let bash = Tool::with_schema("bash", description, schema, run_plainly);
    bash.access(declare).sandboxed().companion(jobs::tool::plain())
}

async fn run_plainly(arguments: Arguments, scope: Scope) -> Result<String, ToolError> {
    let bound = |report: String| scope.bound(report, PLAIN_REPORT);
    run(arguments, scope.clone(), false).await.map(bound).map_err(|error| ToolError::new(bound(error.to_string())))
}

fn declare(arguments: Arguments, workspace: &Workspace) -> Result<Access, ToolError> {
    if arguments.command.trim().is_empty() {
        return Err(ToolError::new("The command is empty. Give one to run."));
    }
    let (command, Arguments { network, folder, unsandboxed, secrets, tty, .. }) = (arguments.script(), arguments);
    if let Some(editor) = editor_in(&command).filter(|_| tty != Some(true)) {
        return Err(ToolError::new(format!("Not run: {editor} needs a terminal. Use read_file and edit_file.")));
    }
    if unsandboxed == Some(true) {
        return Ok(Access { unsandboxed: true, ..Access::runs(command) });
    }
    let network = hosts(
        &network.map(|hosts| hosts.as_str().map_or_else(|| hosts.to_string(), str::to_owned)).unwrap_or_default(),
    )?;
    let mut access = Access { network, secrets: secrets == Some(true), ..Access::runs(command) };
    if let Some(folder) = folder.filter(|folder| !folder.trim().is_empty()) {
        // The user's own `/tmp` is meant, and not the run's.
        let workspace = Workspace::open(workspace.root())?;
        let mut path = workspace.resolve(&folder)?;
        // A missing folder is made. A missing file can be made only by one who has its folder.
        if !path.exists() && path.extension().is_some() && !path.starts_with(workspace.root()) {
            path.pop();
        }
        access.writes.push(path);
    }
    Ok(access)
}

/// The hosts of `network`, with commas between them. Models also write a switch or a URL there.
fn hosts(network: &str) -> Result<Option<String>, ToolError> {
    let mut hosts = Vec::new();
    for word in network.to_lowercase().split([',', ' ']).filter(|word| !["", "false", "none"].contains(word)) {
        let host = match word.split_once("://").map_or(word, |(_, rest)| rest.split('/').next().unwrap_or(rest)) {
            "true" => INTERNET.to_owned(),
            port if port.parse::<u16>().is_ok() => format!("localhost:{port}"),
            host => host.replace("127.0.0.1:", "localhost:"),
        };
        Policy::default().allow_net(&host)?;
        hosts.push(host);
    }
    Ok((!hosts.is_empty()).then(|| hosts.join(",")))
}

async fn run(arguments: Arguments, scope: Scope, tends_jobs: bool) -> Result<String, ToolError> {
    let (script, has_tty, is_background) =
        (arguments.script(), arguments.tty == Some(true), arguments.background == Some(true));
    if let Some(obstacle) = (has_tty || is_background).then(|| jobs::obstacle(&scope)).flatten() {
        return Err(ToolError::new(obstacle));
    }
    let input = match () {
        () if has_tty => Input::Terminal,
        () if is_background && tends_jobs => Input::Pipe,
        () => Input::None,
    };
    let (mut running, started) = (scope.spawn_shell(&script, input).await?, Instant::now());
    let limit = arguments.timeout_seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
    if is_background {
        let id = jobs::adopt(running, started, limit, &scope);
        return Ok(format!(
            "Started job {id}. You will be told when it ends. Use the tool `job` to read its output, wait or stop it."
        ));
    }

    let limit = limit.unwrap_or(Duration::from_secs(DEFAULT_SECONDS)).min(Duration::from_secs(MOST_SECONDS));
    let console = running.console().clone();
    let enough = async {
        match has_tty {
            true => drop(timeout(limit.min(FIRST_LOOK), Awaited::Output.arrival(&console, "", &scope)).await),
            false => sleep(limit).await,
        }
    };
    if running.wait_until(&scope, enough).await || !(tends_jobs || has_tty) || jobs::obstacle(&scope).is_some() {
        let output = running.finish(&scope).await?;
        jobs::note_detached(&script, &output, &scope);
        return report(output, limit, &scope);
    }
    let (output, id) = (console.read(), jobs::adopt(running, started, None, &scope));
    if has_tty {
        let status = format!("Still running, as job {id}. Use `job` to type into it, wait or stop it.");
        return Ok(with_output(status, &output, "", &scope));
    }
    // A failure, or a test that hangs would count as one that has passed.
    let status =
        format!("Still running after {} s, now as job {id}. Use `job` to wait for it or stop it.", limit.as_secs());
    Err(ToolError::new(with_output(status, &output, "", &scope)))
}
