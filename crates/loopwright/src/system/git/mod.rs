//! What the sandbox must know of git: where a repository lies, what it tracks, and what makes it run programs.

pub(crate) mod programs;

use std::ffi::OsStr;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::base::os::RealPath;
use crate::base::workspace::without_dots;

/// The id of the empty file in SHA-1 and SHA-256, which `git add --intent-to-add` puts in the index.
const EMPTY: [&str; 2] =
    ["e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813"];

/// The repository that a workspace lies in.
#[derive(Debug, Clone)]
pub(crate) struct Repository {
    /// The top of its work tree.
    pub top: PathBuf,
    /// The folder with its objects, settings and hooks.
    pub git_folder: PathBuf,
    /// Where it keeps its hooks, if not in the usual place.
    pub hooks: Option<PathBuf>,
}

impl Repository {
    pub fn around(workspace: &Path) -> Option<Self> {
        let top = top_of(workspace)?;
        let entry = top.join(".git");
        let own = folder_of(&entry).filter(|folder| {
            // A `.git` file is believed only if the folder that it names points back.
            let points_back = || pointed_to(&folder.join("gitdir"), "").as_ref() == Some(&entry);
            let work_tree =
                || setting(&folder.join("config"), "worktree").and_then(|tree| folder.join(tree).real_path().ok());
            *folder == entry || points_back() || work_tree().as_deref() == Some(top)
        })?;
        let common = pointed_to(&own.join("commondir"), "").filter(|common| own.starts_with(common));
        let git_folder = common.unwrap_or(own);
        let hooks = setting(&git_folder.join("config"), "hooksPath").filter(|path| !path.starts_with('~'));
        Some(Self { top: top.to_owned(), git_folder, hooks: hooks.map(|path| without_dots(&top.join(path))) })
    }
}

/// The top of the work tree that `folder` lies in.
pub fn top_of(folder: &Path) -> Option<&Path> {
    // A repository of dotfiles does not make every folder under the home folder its own.
    let home = std::env::home_dir().and_then(|home| home.real_path().ok());
    let mut folders = folder.ancestors().take_while(|above| *above == folder || Some(*above) != home.as_deref());
    folders.find(|folder| folder.join(".git").exists())
}

/// The git folder that all work trees of the repository around `folder` share.
pub fn shared_folder(folder: &Path) -> Option<PathBuf> {
    Repository::around(folder).map(|repository| repository.git_folder)
}

/// If `top` is that of a linked work tree: the main one, or the repository itself if that is bare.
pub fn main_work_tree(top: &Path) -> Option<PathBuf> {
    let shared = shared_folder(top).filter(|shared| folder_of(&top.join(".git")).is_some_and(|own| own != *shared))?;
    Some(shared.parent().filter(|_| shared.ends_with(".git")).unwrap_or(&shared).to_owned())
}

/// The files under `folder` that git tracks, counted from there and sorted.
pub fn tracked_files(folder: &Path) -> Vec<String> {
    run(folder, ["ls-files", "-z"], "").unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
}

/// The git folder that a `.git` entry is, or points to.
pub(crate) fn folder_of(entry: &Path) -> Option<PathBuf> {
    if entry.is_dir() { entry.real_path().ok() } else { pointed_to(entry, "gitdir:") }
}

fn pointed_to(file: &Path, prefix: &str) -> Option<PathBuf> {
    file.parent()?.join(text_of(file)?.strip_prefix(prefix)?.trim()).real_path().ok()
}

/// A small file's text. Reading a pipe that a command left there would hang.
pub(crate) fn text_of(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() < 1 << 20)?;
    fs::read(file).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn setting(config: &Path, name: &str) -> Option<String> {
    settings(config, &[name]).pop()
}

/// The values of these names, in whatever section. Starting git for this would cost more than the whole sandbox.
pub(crate) fn settings(config: &Path, names: &[&str]) -> Vec<String> {
    let text = text_of(config).unwrap_or_default();
    let named = text.lines().filter_map(|line| line.rsplit(']').next()?.split_once('='));
    let wanted = named.filter(|(key, _)| names.iter().any(|name| key.trim().eq_ignore_ascii_case(name)));
    wanted.map(|(_, value)| value.trim().trim_matches('"').to_owned()).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    /// For a folder: something in it is.
    Tracked,
    /// `git add` would take it, if need be after `git init`.
    Untracked,
    Ignored,
}

pub(crate) fn status(path: &Path) -> Status {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Status::Ignored };
    let options =
        ["--literal-pathspecs", "ls-files", "-t", "--stage", "--cached", "--others", "--exclude-standard", "--"];
    let Some(listed) = run(folder, options.map(OsStr::new).into_iter().chain([name]), "") else {
        return Status::Untracked;
    };
    let is_tracked = |row: &str| !row.starts_with('?') && !EMPTY.iter().any(|empty| row.contains(empty));
    let is_committed = || {
        run(folder, [OsStr::new("ls-tree"), OsStr::new("HEAD"), OsStr::new("--"), name], "")
            .is_some_and(|row| !row.is_empty())
    };
    match () {
        () if listed.is_empty() => Status::Ignored,
        () if listed.lines().any(is_tracked) || (!listed.starts_with('?') && is_committed()) => Status::Tracked,
        () => Status::Untracked,
    }
}

/// Whether a repository holds the very content of a file, as it does for those of a worktree that is being removed.
pub(crate) fn has_content_of(git_folder: &Path, file: &Path) -> bool {
    id_of(git_folder, file).is_some_and(|id| run(git_folder, ["cat-file", "-e", &id], "").is_some())
}

/// The id that a file's content has in the repository at `folder`.
pub(crate) fn id_of(folder: &Path, file: &Path) -> Option<String> {
    let hashing = ["hash-object", "--no-filters", "--"].map(OsStr::new).into_iter().chain([file.as_os_str()]);
    file.is_file().then(|| run(folder, hashing, "")).flatten().map(|id| id.trim().to_owned())
}

/// The system's git in `folder`, for use outside the sandbox. It starts none of the repository's hooks, monitors or
/// remote helpers. It still starts filters and drivers, for what reads or writes the work tree's files.
pub fn command(folder: &Path) -> Command {
    const SETTINGS: [&str; 5] = [
        "core.fsmonitor=false",
        "core.hooksPath=/dev/null",
        "commit.gpgSign=false",
        "log.showSignature=false",
        "maintenance.auto=false",
    ];
    let mut git = Command::new(super::process::system_program("git"));
    git.arg("--no-optional-locks").args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    // A partial clone would fetch what it lacks, through whatever program its settings name.
    git.env("GIT_ALLOW_PROTOCOL", "").current_dir(folder).stdin(Stdio::null());
    git
}

/// What git prints, if it succeeds. Only what starts no filter may be asked.
pub(crate) fn run(
    folder: &Path,
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    input: &str,
) -> Option<String> {
    let mut given = tempfile::tempfile().ok()?;
    given.write_all(input.as_bytes()).and_then(|()| given.rewind()).ok()?;
    let mut git = command(folder);
    let output =
        git.args(["-c", "safe.directory=*"]).args(arguments).stdin(given).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
