//! A path that does not exist cannot be made read-only. So when a command has made one that is guarded, it is
//! moved aside before anything can run it.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::git;
use crate::system::bounds::{Bounds, PROJECT_SETTINGS};

/// What `git init` and `git clone` put in a new repository's settings. None of it names a program.
const PLAIN_GIT_SETTINGS: &str = "bare compatobjectformat defaultbranch email fetch filemode gpgsign ignorecase logallrefupdates \
                                  merge name objectformat precomposeunicode refstorage remote repositoryformatversion \
                                  symlinks tagopt url active";

/// The guarded paths that were there before a command.
pub(super) struct Watch {
    known: BTreeSet<PathBuf>,
    outer_git: Vec<PathBuf>,
    /// What the user approved for this command.
    approved: Vec<PathBuf>,
}

impl Watch {
    pub fn new(bounds: &Bounds, found: &[PathBuf], outer_git: &[PathBuf], approved: &[PathBuf]) -> Self {
        let approved = approved.iter().filter(|path| bounds.is_guarded(path)).cloned().collect();
        let watch = Self { known: BTreeSet::new(), outer_git: outer_git.to_vec(), approved };
        Self { known: watch.guarded_now(bounds, found), ..watch }
    }

    fn guarded_now(&self, bounds: &Bounds, found: &[PathBuf]) -> BTreeSet<PathBuf> {
        let git_entries = found.iter().filter(|path| path.ends_with(".git")).chain(&self.outer_git);
        let mut paths: BTreeSet<PathBuf> = git_entries.flat_map(|entry| git::guarded_paths(entry)).collect();
        paths.extend(PROJECT_SETTINGS.iter().chain(&[".env"]).map(|name| bounds.workspace.root().join(name)));
        paths.extend(bounds.guarded.iter().cloned());
        paths.extend(found.iter().filter(|path| bounds.unwritable.iter().any(|pattern| pattern.names(path))).cloned());
        let could_be_written =
            |path: &Path| bounds.is_inside(path) || self.outer_git.iter().any(|git| path.starts_with(git));
        paths.retain(|path| could_be_written(path) && path.symlink_metadata().is_ok());
        paths
    }

    /// Deals with the guarded paths that are new, and says what it did.
    pub fn sweep(&self, bounds: &Bounds, found: &[PathBuf]) -> Vec<String> {
        let now = self.guarded_now(bounds, found);
        let new =
            now.difference(&self.known).filter(|path| !self.approved.iter().any(|approved| path.starts_with(approved)));
        let note = |path: &PathBuf| {
            let shown = bounds.workspace.show(path);
            match disarm(path, bounds) {
                Ok(false) => None,
                Ok(true) => Some(format!(
                    "The sandbox blocked the new {shown}, which could take effect outside it, and set it aside as {shown}.blocked. \
                     If the task needs it, use write_file, which asks the user."
                )),
                Err(error) => Some(format!(
                    "The command made {shown}, which it may not, and it could not be set aside ({error}). Tell the user."
                )),
            }
        };
        new.filter_map(note).collect()
    }
}

/// Tells whether anything was set aside. A new repository, work tree or submodule is ordinary work.
fn disarm(path: &Path, bounds: &Bounds) -> io::Result<bool> {
    let is_plain = !path.is_symlink() && bounds.rule_against(path, true).is_none();
    let is_harmless = match path.file_name().and_then(|name| name.to_str()).filter(|_| is_plain) {
        Some("hooks") => {
            path.read_dir()?.flatten().all(|hook| hook.path().extension().is_some_and(|end| end == "sample"))
        }
        Some("commondir") => {
            git::text_of(path).is_some_and(|text| text.trim() == "../..")
                && path.ancestors().nth(2).is_some_and(|nest| nest.ends_with("worktrees"))
        }
        // What it points to is judged by itself.
        Some(".git") => path.parent() != Some(bounds.workspace.root()),
        // A Python environment.
        Some(".env") => path.is_dir(),
        Some("config") if path.is_file() => return disarm_git_settings(path),
        _ => false,
    };
    if is_harmless { Ok(false) } else { set_aside(path).map(|()| true) }
}

fn disarm_git_settings(path: &Path) -> io::Result<bool> {
    let is_plain = |line: &&str| match line.split_once('=') {
        Some((name, value)) => {
            PLAIN_GIT_SETTINGS.split_whitespace().any(|plain| name.trim().eq_ignore_ascii_case(plain))
                && !value.contains(['!', '\\'])
                && !value.contains("::")
        }
        None => true,
    };
    let text = git::text_of(path);
    let kept: String = text.iter().flat_map(|text| text.split_inclusive('\n')).filter(is_plain).collect();
    // An alias can have any name.
    let kept = if kept.to_lowercase().contains("[alias") { String::new() } else { kept };
    if text.as_ref() == Some(&kept) {
        return Ok(false);
    }
    set_aside(path)?;
    fs::write(path, kept).map(|()| true)
}

fn set_aside(path: &Path) -> io::Result<()> {
    let mut aside = path.with_added_extension("blocked");
    while aside.symlink_metadata().is_ok() {
        aside.add_extension("blocked");
    }
    fs::rename(path, aside)
}
