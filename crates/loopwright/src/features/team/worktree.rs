//! A teammate's own git worktree. Work that has not been merged is never deleted.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::Command;

use loopwright::journal::is_expendable;
use loopwright::text::{fingerprint, one_line};
use loopwright::{CancellationToken, Result, Scope, Workspace};

use super::board::Post;

const MOST_NAMED: usize = 10;
const LONGEST_MERGE: Duration = Duration::from_secs(3600);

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
    /// The ref that it starts from and is merged into, whichever the user has checked out by then.
    origin: String,
}

impl Worktree {
    pub fn of(lead: &Scope, post: &Post) -> Result<Self> {
        let origin = post.origin.clone().unwrap_or("HEAD".to_owned());
        let name = &fingerprint(post.run.as_bytes())[..8];
        let folder = lead.journal().folder()?.join("worktrees").join(name);
        Ok(Self { main: lead.workspace().root().to_owned(), folder, branch: format!("loopwright/{name}"), origin })
    }

    /// The branch that the user is on, if any.
    pub async fn users_branch(&self) -> Result<Option<String>, String> {
        let head = git(&self.main, &["rev-parse", "--symbolic-full-name", "HEAD"]).await;
        let head = head.map_err(|_| "A worktree needs a git repository with a commit. Start it without one.")?;
        Ok(Some(head).filter(|name| name != "HEAD"))
    }

    /// A sentence on the user's files that a worktree does not have as they are.
    pub async fn what_it_lacks(&self) -> Option<String> {
        let files = uncommitted(&self.main).await.unwrap_or_default();
        (!files.is_empty()).then(|| {
            format!(
                "The worktree starts from the last commit, so it lacks what is uncommitted or ignored in: {}.",
                listed(&files)
            )
        })
    }

    /// Makes it if need be. For a new task, it first gets the others' work.
    pub async fn prepare(&self, is_new_task: bool) -> Result<Workspace, String> {
        if !self.folder.exists() {
            let folder = self.folder.to_string_lossy();
            if git(&self.main, &["worktree", "add", "--no-track", "-b", &self.branch, &folder, &self.origin])
                .await
                .is_err()
            {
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
        let head = git(&self.main, &["rev-parse", "--verify", &self.origin]).await?;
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
        let diff = [
            "diff",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            "--no-renames",
            "--no-relative",
            &self.origin,
            &commit,
        ];
        let names = git(&self.main, &[&diff[..], &["--name-only", "-z"]].concat()).await?;
        let paths: Vec<PathBuf> = names.split_terminator('\0').map(|name| top.join(name)).collect();
        let diff = git(&self.main, &diff).await?;
        Ok((!paths.is_empty()).then_some(Proposal { commit, paths, diff }))
    }

    pub async fn fast_forward(&self, commit: &str, scope: &Scope) -> Result<String, String> {
        let checked_out = self.users_branch().await?.unwrap_or("HEAD".to_owned());
        let command = match self.origin.as_str() {
            // Without the option, git would overwrite an ignored file of the user's that the teammate has added.
            origin if origin == checked_out => {
                command(&self.main, &["merge", "--ff-only", "--no-overwrite-ignore", commit])
            }
            "HEAD" => return Err(format!("{checked_out} is checked out now, which is not where it came from")),
            // This moves a branch forward that is not checked out, and touches no file.
            origin => {
                let mut fetch =
                    command(&self.main, &["fetch", "--no-write-fetch-head", ".", &format!("{commit}:{origin}")]);
                fetch.env("GIT_ALLOW_PROTOCOL", "file");
                fetch
            }
        };
        let done = scope.run_program(command, LONGEST_MERGE, &CancellationToken::new()).await.map_err(cannot_run)?;
        outcome(done.ending.is_success(), &done.stdout.into_text(), &done.stderr.into_text())
    }

    pub fn whereabouts(&self) -> String {
        format!("it is kept on the branch {}, in {}", self.branch, self.folder.display())
    }
}

/// Unless it holds output that git ignores. That is kept, and this gives a sentence on it.
pub(super) async fn remove_if_merged(lead: &Scope, post: &Post) -> Option<String> {
    let Worktree { main, folder, branch, origin } = Worktree::of(lead, post).ok()?;
    git(&main, &["merge-base", "--is-ancestor", &branch, &origin]).await.ok()?;
    let output = uncommitted(&folder).await.ok()?;
    if !output.is_empty() {
        return Some(format!(
            "Git did not merge these, so they are still in {}: {}.",
            folder.display(),
            listed(&output)
        ));
    }
    // Without force, git refuses to remove changed files.
    git(&main, &["worktree", "remove", &folder.to_string_lossy()]).await.ok()?;
    git(&main, &["branch", "-D", &branch]).await.ok().and(None)
}

/// The changed, untracked and ignored files of a work tree, but for what a build makes again.
async fn uncommitted(folder: &Path) -> Result<Vec<String>, String> {
    let top = PathBuf::from(git(folder, &["rev-parse", "--show-toplevel"]).await?);
    let status =
        ["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--ignored", "--untracked-files=normal"];
    let entries = git(folder, &status).await?;
    let names = entries.split_terminator('\0').filter_map(|entry| entry.get(3..));
    Ok(names.filter(|name| !is_expendable(&top.join(name))).map(str::to_owned).collect())
}

fn listed(names: &[String]) -> String {
    let more = names.len().checked_sub(MOST_NAMED + 1).map(|more| format!(" and {} more", more + 1));
    names[..names.len().min(MOST_NAMED)].join(", ") + &more.unwrap_or_default()
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::from(loopwright::git::command(folder));
    command.args(["-c", "user.name=loopwright", "-c", "user.email=loopwright@localhost"]).args(arguments);
    command
}

async fn git(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = command(folder, arguments).output().await.map_err(cannot_run)?;
    outcome(output.status.success(), &String::from_utf8_lossy(&output.stdout), &String::from_utf8_lossy(&output.stderr))
}

fn cannot_run(error: std::io::Error) -> String {
    format!("cannot run git: {error}")
}

fn outcome(is_success: bool, stdout: &str, stderr: &str) -> Result<String, String> {
    if is_success {
        Ok(stdout.trim_end_matches('\n').to_owned())
    } else {
        Err(one_line(&format!("{stdout} {stderr}"), 400))
    }
}
