//! Git in the sandbox: commits must work, and nothing may be left for the user's own git to run.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Layout;
use crate::system::bounds::Bounds;

/// In a git folder: what names programs, or sends git elsewhere for those names.
const GUARDED: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
const DEEPEST_SUBMODULE: usize = 4;

/// The git folders that a commit in `workspace` writes to, where those lie outside it.
pub(crate) fn folders_outside(workspace: &Path) -> Vec<PathBuf> {
    // A repository of dotfiles does not make every folder under the home folder its own.
    let mut folders = workspace.ancestors().take_while(|folder| Some(*folder) != std::env::home_dir().as_deref());
    let Some(entry) = folders.find_map(|folder| Some(folder.join(".git")).filter(|entry| entry.exists())) else {
        return Vec::new();
    };
    let own = folder_of(&entry).filter(|folder| {
        // A `.git` file is believed only if the folder that it names points back.
        let points_back = pointed_to(&folder.join("gitdir"), "").as_ref() == Some(&entry);
        let work_tree =
            setting(&folder.join("config"), "worktree").and_then(|tree| folder.join(tree).canonicalize().ok());
        *folder == entry || points_back || work_tree.as_deref() == entry.parent()
    });
    let common =
        own.as_ref().and_then(|own| pointed_to(&own.join("commondir"), "").filter(|common| own.starts_with(common)));
    common.or(own).into_iter().filter(|folder| !folder.starts_with(workspace)).collect()
}

fn folder_of(entry: &Path) -> Option<PathBuf> {
    if entry.is_dir() { entry.canonicalize().ok() } else { pointed_to(entry, "gitdir:") }
}

fn pointed_to(file: &Path, prefix: &str) -> Option<PathBuf> {
    file.parent()?.join(text_of(file)?.strip_prefix(prefix)?.trim()).canonicalize().ok()
}

/// Reading a pipe that a command left there would hang.
pub(super) fn text_of(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() < 1 << 20)?;
    fs::read_to_string(file).ok()
}

fn setting(config: &Path, name: &str) -> Option<String> {
    let text = text_of(config)?;
    let (_, value) =
        text.lines().filter_map(|line| line.split_once('=')).rfind(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"').to_owned())
}

/// Where the repository keeps its hooks, if not in the usual place.
pub(crate) fn hooks_path(workspace: &Path) -> Option<PathBuf> {
    setting(&workspace.join(".git/config"), "hooksPath").map(|path| workspace.join(path))
}

/// What must not be written for a `.git` entry, whether it exists or not.
pub(super) fn guarded_paths(entry: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        (!entry.is_dir() || entry.is_symlink()).then(|| entry.to_owned()).into_iter().collect();
    folder_of(entry).iter().for_each(|folder| guarded_in(folder, 0, &mut paths));
    paths
}

fn guarded_in(folder: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    paths.extend(GUARDED.map(|name| folder.join(name)));
    // A submodule's name can have slashes in it, so its folder may lie deeper.
    let is_git_folder = depth == 0 || folder.join("HEAD").exists();
    let nests =
        if is_git_folder { vec![folder.join("modules"), folder.join("worktrees")] } else { vec![folder.to_owned()] };
    let inner = nests.iter().flat_map(|nest| nest.read_dir().into_iter().flatten().flatten());
    for entry in inner.filter(|entry| depth < DEEPEST_SUBMODULE && entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        guarded_in(&entry.path(), depth + 1, paths);
    }
}

/// `git add -A` fails on a file that it cannot read, so git is told to ignore those that are hidden.
pub(super) fn ignore_hidden_files(
    layout: &Layout,
    bounds: &Bounds,
    temporary: &Path,
    environment: &mut Vec<(OsString, OsString)>,
) -> io::Result<()> {
    let root = bounds.workspace.root();
    let top = root.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(root);
    let hidden: String = layout
        .hidden()
        .filter_map(|path| path.strip_prefix(top).ok())
        .map(|path| format!("\n/{}", path.display()))
        .collect();
    if hidden.is_empty() {
        return Ok(());
    }
    // The setting takes the place of the user's own list, so that is copied in.
    let home = std::env::home_dir().unwrap_or_default();
    let own = setting(&home.join(".gitconfig"), "excludesFile").and_then(|path| bounds.workspace.resolve(path).ok());
    let own = text_of(&own.unwrap_or(home.join(".config/git/ignore"))).unwrap_or_default();
    // Renamed into place, because an earlier command may have left a link there.
    let (mut file, path) = (tempfile::NamedTempFile::new_in(temporary)?, temporary.join(".git-ignore"));
    file.write_all((own + &hidden + "\n").as_bytes())?;
    file.persist(&path)?;

    // The form that `git -c` itself uses to hand settings down.
    let earlier =
        environment.iter().find(|(name, _)| name == "GIT_CONFIG_PARAMETERS").map(|(_, value)| value.to_string_lossy());
    let settings = format!("{} 'core.excludesFile={}'", earlier.unwrap_or_default(), path.display());
    environment.push(("GIT_CONFIG_PARAMETERS".into(), settings.trim().into()));
    Ok(())
}
