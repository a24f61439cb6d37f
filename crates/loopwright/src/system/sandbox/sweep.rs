//! Some changes can be judged only when they are whole, such as a copied repository or a new `.env`. When the command
//! has ended, whatever in them would take effect outside the sandbox is set aside.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::Confinement;
use crate::base::os::RealPath;
use crate::base::text::wildcard;
use crate::system::git::{self, Status, programs};

const KNOWN_COMMIT: &str = "commit ";

/// What a command has touched that must be looked at.
#[derive(Default)]
pub(super) struct Suspects {
    /// New `.git` entries.
    pub repositories: BTreeSet<PathBuf>,
    pub settings: BTreeMap<PathBuf, Written>,
    /// Guarded programs that it has changed, each with what it was before.
    pub programs: BTreeMap<PathBuf, Option<(Vec<u8>, fs::Permissions)>>,
    /// Guarded paths that did not exist.
    pub absent: Vec<PathBuf>,
}

/// A file of settings that a command has changed.
pub(super) struct Written {
    pub before: String,
    /// Git wrote it, so its secrets are the repository's and not the command's.
    pub is_checked_out: bool,
}

impl Suspects {
    /// For when there is no guard to tell what a command touches.
    pub fn at_usual_places(command: &Confinement) -> Self {
        let root = command.bounds.workspace.root();
        let is_new = |path: &PathBuf| command.layout.at(path).is_writable() && path.symlink_metadata().is_err();
        let in_git = ["commondir", "config.worktree", "hooks"].map(|name| command.git_folder.join(name));
        let in_git = in_git.into_iter().filter(|_| command.git_folder.exists());
        Self {
            repositories: Some(root.join(".git")).filter(is_new).into_iter().collect(),
            settings: BTreeMap::from([(
                root.join(".env"),
                Written { before: git::text_of(&root.join(".env")).unwrap_or_default(), is_checked_out: true },
            )]),
            programs: BTreeMap::new(),
            absent: command.bounds.guarded.iter().cloned().chain(in_git).filter(is_new).collect(),
        }
    }
}

/// Notes the commits that there are before the run's first command. Their programs are the user's own.
pub(super) fn remember_history(command: &Confinement) {
    let scratch = &command.sandbox.scratch;
    if !scratch.knows("history") {
        let tips = git::run(command.bounds.workspace.root(), ["rev-parse", "HEAD", "--all"], "").unwrap_or_default();
        tips.lines().for_each(|tip| scratch.remember(format!("{KNOWN_COMMIT}{tip}")));
        scratch.remember("history".to_owned());
    }
}

/// Says what was set aside.
pub(super) fn sweep(command: &Confinement) -> Vec<String> {
    let Suspects { repositories, mut settings, mut programs, absent } = std::mem::take(&mut *command.suspects.lock());
    // A folder that has since been swapped for a link leads to files that are not the command's work.
    let is_in_place =
        |path: &Path| path.parent().is_some_and(|folder| folder.real_path().is_ok_and(|real| real == folder));
    settings.retain(|path, _| is_in_place(path));
    programs.retain(|path, _| is_in_place(path));
    let mut found: Vec<(PathBuf, Option<Vec<u8>>)> = Vec::new();
    found.extend(absent.into_iter().filter(|path| path.symlink_metadata().is_ok()).map(|path| (path, None)));
    repositories.iter().for_each(|entry| in_repository(entry, command, &mut found));
    for (path, Written { before, is_checked_out }) in &settings {
        found.extend(without_our_variables(path, before, command).map(|kept| (path.clone(), kept)));
        if *is_checked_out {
            command.sandbox.masked(path, &command.bounds);
        } else if !command.unmasks(path) && !path.is_symlink() {
            command.sandbox.masks.adopt(path, before, &command.sandbox.scratch);
        }
    }
    let changed = programs.iter().filter(|(path, before)| {
        path.symlink_metadata().is_ok() && **before != program_at(path) && !is_from_history(path, command)
    });
    found.extend(changed.map(|(path, before)| (path.clone(), before.as_ref().map(|(content, _)| content.clone()))));

    let note = |(path, kept): (PathBuf, Option<Vec<u8>>)| {
        let shown = command.show(&path);
        let mode = programs.get(&path).and_then(Option::as_ref).map(|(_, mode)| mode.clone());
        let replace = || {
            set_aside(&path)?;
            kept.map_or(Ok(()), |kept| fs::write(&path, kept))?;
            mode.map_or(Ok(()), |mode| fs::set_permissions(&path, mode))
        };
        match replace() {
            Ok(()) => format!(
                "The sandbox undid the part of {shown} that would take effect outside it, and kept the whole as {shown}.blocked. \
                 To ask the user, move it back in a call with \"folder\": \"{shown}\"."
            ),
            Err(error) => format!(
                "The command changed {shown}, which it may not, and the sandbox could not undo that ({error}). Tell the user."
            ),
        }
    };
    found.into_iter().filter(|(path, _)| !command.is_approved(path)).map(note).collect()
}

/// A new repository is ordinary work, and so is a copy with the hooks and settings of the workspace's own.
fn in_repository(entry: &Path, command: &Confinement, found: &mut Vec<(PathBuf, Option<Vec<u8>>)>) {
    let own = &command.git_folder;
    let is_new = |folder: &PathBuf| folder == entry || !folder.iter().any(|name| name == ".git");
    let Some(folder) = git::folder_of(entry).filter(|folder| is_new(folder) && command.layout.at(folder).is_writable())
    else {
        return;
    };
    let is_like_ours = |name: &Path| {
        folder != *own
            && fs::read(own.join(name))
                .ok()
                .is_some_and(|ours| git::text_of(&folder.join(name)).is_some_and(|text| text.as_bytes() == ours))
    };

    let hooks = folder.join("hooks").read_dir().into_iter().flatten().flatten();
    for name in hooks.map(|hook| hook.file_name().to_string_lossy().into_owned()).filter(|name| !name.contains('.')) {
        let hook = Path::new("hooks").join(&name);
        if !is_like_ours(&hook)
            && !git::text_of(&folder.join(&hook)).is_some_and(|text| programs::is_lfs_hook(&name, &text))
        {
            found.push((folder.join(hook), None));
        }
    }
    found.extend(Some(folder.join("commondir")).filter(|pointer| pointer.exists()).map(|pointer| (pointer, None)));
    let ours = git::text_of(&own.join("config")).filter(|_| folder != *own).unwrap_or_default();
    for config in
        ["config", "config.worktree"].map(|name| folder.join(name)).into_iter().filter(|config| config.exists())
    {
        let text = git::text_of(&config).filter(|_| !config.is_symlink());
        let added = text
            .as_ref()
            .and_then(|text| programs::added(&ours, text, &folder, |path| command.layout.at(path).is_writable()));
        match text.zip(added) {
            Some((_, added)) if added.is_empty() => {}
            Some((text, added)) => found.push((config, programs::without(&text, &added).map(String::into_bytes))),
            None => found.push((config, None)),
        }
    }
}

/// What to keep of a `.env` in which the command has set one of loopwright's own variables.
fn without_our_variables(path: &Path, before: &str, command: &Confinement) -> Option<Option<Vec<u8>>> {
    let is_new_and_ours = |line: &&str| {
        let bare = line.trim().trim_start_matches('\u{feff}');
        let bare =
            bare.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(bare).trim_start();
        let (name, value) =
            bare.split_at(bare.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(bare.len()));
        command.bounds.guarded_variables.iter().any(|ours| wildcard(ours, &name.to_uppercase()))
            && !value.trim_matches([' ', '=']).is_empty()
            && !before.lines().any(|old| old.trim() == line.trim())
    };
    if !path.ends_with(".env") || !path.is_file() {
        return None;
    }
    // Behind a link to a file of another name, the variables could be set later, unseen.
    let is_plain = path.real_path().is_ok_and(|real| real.ends_with(".env"));
    let text = git::text_of(path).filter(|text| !text.contains('\0'));
    if text.as_deref() == Some(before) && (is_plain || !before.is_empty()) {
        return None;
    }
    let (Some(text), true) = (text, is_plain) else { return Some(None) };
    let (ours, others): (Vec<&str>, Vec<&str>) = text.split_inclusive(['\n', '\r']).partition(is_new_and_ours);
    // A `.env` that git tracks is not trusted anyway.
    (!ours.is_empty() && git::status(path) != Status::Tracked).then(|| Some(others.concat().into_bytes()))
}

/// The content and the mode of a file.
pub(super) fn program_at(path: &Path) -> Option<(Vec<u8>, fs::Permissions)> {
    let mode = path.metadata().ok().filter(|file| file.is_file())?.permissions();
    Some((fs::read(path).ok()?, mode))
}

fn is_from_history(path: &Path, command: &Confinement) -> bool {
    let root = command.bounds.workspace.root();
    let Some(content) = git::id_of(root, path) else { return path.is_dir() };
    let wanted = format!("--find-object={content}");
    let search = ["log", "-1", "--format=%H", "--no-patch", "--full-history", "--stdin", &wanted, "--"];
    let tips = command.sandbox.scratch.recall(KNOWN_COMMIT).join("\n");
    !tips.is_empty()
        && git::run(root, search.map(OsStr::new).into_iter().chain([path.as_os_str()]), &tips)
            .is_some_and(|commit| !commit.is_empty())
}

fn set_aside(path: &Path) -> io::Result<()> {
    let mut aside = path.with_added_extension("blocked");
    while aside.symlink_metadata().is_ok() {
        aside.add_extension("blocked");
    }
    fs::rename(path, aside)
}
