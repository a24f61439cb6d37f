//! `bash`: one shell command.

use std::path::Path;
use std::time::Duration;

use loopwright::Access;
use schemars::JsonSchema;
use serde::Deserialize;

use super::command::{MOST_SECONDS, report};
use super::jobs;
use loopwright::sandbox::{INTERNET, editor_in};
use loopwright::{Scope, Tool, ToolError, Workspace};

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
    /// Only after the sandbox blocked a download
    network: Option<bool>,
    /// Only after the sandbox blocked a write there
    folder: Option<String>,
}

/// Runs a shell command in the workspace, and gives its exit code, stdout and stderr. Unless the mode is
/// [`Full`](loopwright::Mode::Full), it runs in the sandbox.
pub fn bash() -> Tool {
    let description = "Run a shell command in the workspace, such as mv, rm, sort, wc, git or python3. Each call is a new shell, with no input.";
    Tool::scoped("bash", description, run).access(declare).sandboxed().companion(jobs::job())
}

fn declare(Arguments { command, network, folder, .. }: Arguments, workspace: &Workspace) -> Result<Access, ToolError> {
    if command.trim().is_empty() {
        return Err(ToolError::new("The command is empty. Give one to run."));
    }
    if let Some(editor) = editor_in(&command) {
        return Err(ToolError::new(format!("Not run: {editor} needs a terminal. Use read_file and edit_file.")));
    }
    let mut access = Access { network: (network == Some(true)).then(|| INTERNET.to_owned()), ..Access::runs(command) };
    if let Some(folder) = folder.filter(|folder| !folder.trim().is_empty()) {
        let path = workspace.resolve(&folder)?;
        // Only what exists can be opened up, and the user is asked about just that.
        access.writes.extend(path.ancestors().find(|existing| existing.exists()).map(Path::to_owned));
    }
    Ok(access)
}

async fn run(arguments: Arguments, scope: Scope) -> Result<String, ToolError> {
    let limit = arguments.timeout_seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
    if arguments.background == Some(true) {
        return jobs::start(&arguments.command, limit, &scope);
    }
    let limit = limit.unwrap_or(Duration::from_secs(DEFAULT_SECONDS)).min(Duration::from_secs(MOST_SECONDS));
    report(scope.shell(&arguments.command, limit).await?, limit, &scope)
}
