//! `bash`: one shell command.

use std::time::Duration;

use loopwright::Access;
use schemars::JsonSchema;
use serde::Deserialize;

use super::command::{MOST_SECONDS, report};
use super::jobs;
use loopwright::sandbox::{INTERNET, editor_in};
use loopwright::{Policy, Scope, Tool, ToolError, Workspace};

const DEFAULT_SECONDS: u64 = 120;

// Ignoring `cwd` or `env` would mislead. The parser refuses them, which costs the schema nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    command: String,
    timeout_seconds: Option<u64>,
    /// For servers and very long jobs
    background: Option<bool>,
    /// Ask for HOST[:PORT],... or *
    network: Option<String>,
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

/// Runs a shell command in the workspace, and gives its exit code, stdout and stderr. Unless the mode is
/// [`Full`](loopwright::Mode::Full), it runs in the sandbox.
pub fn bash() -> Tool {
    let description = "Run a shell command in the workspace, such as mv, rm, sort, wc, git or python3. Each call is a new shell, with no input.";
    Tool::scoped("bash", description, run).access(declare).sandboxed().companion(jobs::job())
}

fn declare(arguments: Arguments, workspace: &Workspace) -> Result<Access, ToolError> {
    let Arguments { command, network, folder, unsandboxed, secrets, .. } = arguments;
    if command.trim().is_empty() {
        return Err(ToolError::new("The command is empty. Give one to run."));
    }
    if let Some(editor) = editor_in(&command) {
        return Err(ToolError::new(format!("Not run: {editor} needs a terminal. Use read_file and edit_file.")));
    }
    if unsandboxed == Some(true) {
        return Ok(Access { unsandboxed: true, ..Access::runs(command) });
    }
    let network = hosts(&network.unwrap_or_default())?;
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

async fn run(arguments: Arguments, scope: Scope) -> Result<String, ToolError> {
    let limit = arguments.timeout_seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
    if arguments.background == Some(true) {
        return jobs::start(&arguments.command, limit, &scope);
    }
    let limit = limit.unwrap_or(Duration::from_secs(DEFAULT_SECONDS)).min(Duration::from_secs(MOST_SECONDS));
    report(scope.shell(&arguments.command, limit).await?, limit, &scope)
}
