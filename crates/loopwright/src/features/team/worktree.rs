//! A teammate's own git worktree. Work that has not been merged is never deleted.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use loopwright::text::{fingerprint, one_line};
use loopwright::{Result, Scope, Workspace};

/// A commit that the user's branch could move forward to, and what that would change.
pub(super) struct Proposal {
    pub commit: String,
    pub paths: Vec<PathBuf>,
    pub diff: String,
}

#[derive(Clone)]
pub(super) struct Worktree {
    main: PathBuf,
    folder: PathBuf,
    branch: String,
}

impl Worktree {
    pub fn of(lead: &Scope, run: &str) -> Result<Self> {
        let name = &fingerprint(run.as_bytes())[..8];
        let folder = lead.journal().folder()?.join("worktrees").join(name);
        Ok(Self { main: lead.workspace().root().to_owned(), folder, branch: format!("loopwright/{name}") })
    }

    pub async fn check(&self) -> Result<(), String> {
        let head = git(&self.main, &["rev-parse", "HEAD"]).await;
        head.map(drop).map_err(|_| "A worktree needs a git repository with a commit. Start it without one.".to_owned())
    }

    /// Makes it if need be. For a new task, it first gets the others' work.
    pub async fn prepare(&self, is_new_task: bool) -> Result<Workspace, String> {
        if !self.folder.exists() {
            let folder = self.folder.to_string_lossy();
            if git(&self.main, &["worktree", "add", "-b", &self.branch, &folder]).await.is_err() {
                git(&self.main, &["worktree", "add", "--force", &folder, &self.branch]).await?;
            }
        } else if is_new_task {
            // A conflict that is left from earlier has been reported already.
            let _ = self.catch_up().await;
        }
        let own = self.folder.join(git(&self.main, &["rev-parse", "--show-prefix"]).await?);
        std::fs::create_dir_all(&own).map_err(|error| error.to_string())?;
        Workspace::open(own).map_err(|error| error.to_string())
    }

    async fn catch_up(&self) -> Result<(), String> {
        let head = git(&self.main, &["rev-parse", "HEAD"]).await?;
        let merged = git(&self.folder, &["merge", "--no-edit", &head]).await;
        if merged.is_err() {
            let _ = git(&self.folder, &["merge", "--abort"]).await;
        }
        merged.map(drop)
    }

    /// Commits the teammate's work on top of the user's latest commit. `None` if that leaves nothing to merge.
    ///
    /// Conflicts arise in the worktree, so the user's own files only ever move forward.
    pub async fn propose(&self, teammate: &str, answer: &str) -> Result<Option<Proposal>, String> {
        // A crash may have left a merge half done, and its markers must not be committed.
        let _ = git(&self.folder, &["merge", "--abort"]).await;
        git(&self.folder, &["add", "--all"]).await?;
        if git(&self.folder, &["diff", "--cached", "--quiet"]).await.is_err() {
            git(&self.folder, &["commit", "--message", &format!("{teammate}: {}", one_line(answer, 60))]).await?;
        }
        self.catch_up().await?;
        let commit = git(&self.folder, &["rev-parse", "HEAD"]).await?;
        let top = PathBuf::from(git(&self.main, &["rev-parse", "--show-toplevel"]).await?);
        let diff =
            ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--no-relative", "HEAD", &commit];
        let names = git(&self.main, &[&diff[..], &["--name-only", "-z"]].concat()).await?;
        let paths: Vec<PathBuf> = names.split_terminator('\0').map(|name| top.join(name)).collect();
        let diff = git(&self.main, &diff).await?;
        Ok((!paths.is_empty()).then_some(Proposal { commit, paths, diff }))
    }

    pub async fn fast_forward(&self, commit: &str) -> Result<String, String> {
        git(&self.main, &["merge", "--ff-only", commit]).await
    }

    pub fn whereabouts(&self) -> String {
        format!("it is kept on the branch {}, in {}", self.branch, self.folder.display())
    }
}

/// Without force, git refuses to remove changed files.
pub(super) async fn remove_if_merged(lead: &Scope, run: &str) {
    let Ok(Worktree { main, folder, branch }) = Worktree::of(lead, run) else { return };
    if git(&main, &["merge-base", "--is-ancestor", &branch, "HEAD"]).await.is_ok()
        && git(&main, &["worktree", "remove", &folder.to_string_lossy()]).await.is_ok()
    {
        let _ = git(&main, &["branch", "--delete", &branch]).await;
    }
}

/// This runs outside the sandbox, so git must start none of the repository's programs.
async fn git(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let settings = [
        "core.hooksPath=/dev/null",
        "core.fsmonitor=false",
        "commit.gpgSign=false",
        "user.name=loopwright",
        "user.email=loopwright@localhost",
    ];
    let mut command = Command::new("git");
    command.args(settings.iter().flat_map(|setting| ["-c", setting])).args(arguments).current_dir(folder);
    let output = command.stdin(Stdio::null()).output().await.map_err(|error| format!("cannot run git: {error}"))?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned());
    if output.status.success() { Ok(stdout) } else { Err(one_line(&format!("{stdout} {stderr}"), 400)) }
}
