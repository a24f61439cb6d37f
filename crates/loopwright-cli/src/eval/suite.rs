//! A suite: one folder for each task, with a `task.toml` and, if it needs them, `files/` and `mcp.json`.

use std::io;
use std::path::{Path, PathBuf};

use loopwright::model::Absent;
use loopwright::os::RealPath;
use loopwright::{Agent, Approval, Call, CallStatus, Mode, Policy, Question, ToolResult, testing, tools};
use loopwright_config::{Error, Flags, Result, Setting, files};
use serde::Deserialize;
use serde_json::json;

const SCRIPT_SECONDS: u64 = 120;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub folder: PathBuf,
    pub prompt: String,
    /// These three are shell scripts.
    #[serde(default)]
    setup: String,
    check: String,
    /// It must make the check pass. What it prints is its answer.
    solution: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    options: Vec<String>,
}

/// Each task's name, and the task or why it cannot be read.
pub fn read(suite: &Path) -> Result<Vec<(String, Result<Task>)>> {
    let unreadable =
        |error: io::Error| Error::usage(format!("cannot read the suite {}: {error}; name a folder", suite.display()));
    let entries = suite.real_path().and_then(|suite| suite.read_dir()).map_err(unreadable)?;
    let is_task = |folder: &PathBuf| {
        folder.is_dir() && !folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
    };
    let mut folders: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(is_task).collect();
    folders.sort();
    if !folders.iter().any(|folder| folder.join("task.toml").exists()) {
        return Err(Error::usage(format!("{} has no tasks; give each a subfolder with a task.toml", suite.display())));
    }
    let task = |folder: PathBuf| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let task = files::read_text(&folder.join("task.toml")).and_then(|text| {
            let malformed = |error: toml::de::Error| Error::usage(format!("task.toml: {}", error.message().trim()));
            Ok(Task { name: name.clone(), folder, ..toml::from_str(&text.replace("\r\n", "\n")).map_err(malformed)? })
        });
        (name, task)
    };
    Ok(folders.into_iter().map(task).collect())
}

impl Task {
    pub fn flags(&self) -> Result<Vec<Setting>> {
        Ok(Flags::parse(&self.options).map_err(|error| error.at("options"))?.0)
    }

    /// Fails if the task could not tell good work from bad.
    pub async fn validate(&self, mode: Mode) -> Result<()> {
        self.flags()?;
        if self.prompt.trim().is_empty() {
            return Err(Error::usage("its prompt is empty"));
        }
        let scratch = tempfile::tempdir().map_err(|error| Error::failed(error.to_string()))?;
        let workspace = scratch.path().join("work");
        self.set_up(&workspace, 1, mode).await?;
        let syntax = self.script(&format!("bash -n -c {}", quoted(&self.check)), &workspace, (1, ""), mode).await?;
        let untouched = self.check(&workspace, (1, ""), mode).await?;
        if syntax.status != CallStatus::Ok || untouched.text.starts_with("exit code 127") && self.solution.is_none() {
            return Err(Error::usage(format!("its check cannot run: {}", untouched.text)));
        } else if untouched.status == CallStatus::Ok {
            return Err(Error::usage("its check passes with no work done"));
        }
        let Some(solution) = &self.solution else { return Ok(()) };
        // The check may have left something behind, such as compiled code.
        self.set_up(&workspace, 1, mode).await?;
        let solved = self.script(solution, &workspace, (1, ""), mode).await?;
        let checked =
            self.check(&workspace, (1, solved.text.split_once("output:\n").unwrap_or_default().1), mode).await?;
        match checked.status {
            CallStatus::Ok => Ok(()),
            _ => Err(Error::usage(format!("its own solution fails its check: {}", checked.text))),
        }
    }

    /// Makes `workspace` afresh.
    pub async fn set_up(&self, workspace: &Path, trial: u32, mode: Mode) -> Result<()> {
        let emptied = if workspace.exists() { std::fs::remove_dir_all(workspace) } else { Ok(()) };
        emptied
            .and_then(|()| std::fs::create_dir_all(workspace))
            .map_err(|error| Error::failed(error.to_string()).at(workspace.display()))?;
        let script = format!("if [ -d \"$TASK/files\" ]; then cp -R \"$TASK/files/.\" .; fi\n{}", self.setup);
        match self.script(&format!("set -e\n{script}"), workspace, (trial, ""), mode).await? {
            ToolResult { status: CallStatus::Ok, .. } => Ok(()),
            failed => Err(Error::usage(format!("its setup fails: {}", failed.text))),
        }
    }

    pub async fn check(&self, workspace: &Path, trial_and_answer: (u32, &str), mode: Mode) -> Result<ToolResult> {
        self.script(&self.check, workspace, trial_and_answer, mode).await
    }

    /// A check runs what the model wrote, so it runs in the sandbox too.
    async fn script(
        &self,
        script: &str,
        workspace: &Path,
        (trial, answer): (u32, &str),
        mode: Mode,
    ) -> Result<ToolResult> {
        let policy = Policy::new(if mode == Mode::Full { mode } else { Mode::Auto });
        let policy = policy.allow_read(self.folder.parent().unwrap_or(&self.folder));
        let runner = Agent::builder(Absent).tool(tools::bash()).workspace(workspace).policy(policy);
        let runner = runner.approver(|_: &Call, _: &Question| Approval::Yes).build()?;
        let (folder, answer) =
            (quoted(&self.folder.to_string_lossy()), quoted(&answer[..answer.floor_char_boundary(20_000)]));
        let command = format!("export TASK={folder} TRIAL={trial} ANSWER={answer}\n{script}");
        let outcome = runner
            .conversation("script")
            .call("bash", json!({"command": command, "timeout_seconds": SCRIPT_SECONDS}))
            .await?;
        testing::results(runner.journal(), &outcome.run)?
            .pop()
            .ok_or_else(|| Error::failed(outcome.problem().unwrap_or_default()))
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\0', "").replace('\'', r"'\''"))
}
