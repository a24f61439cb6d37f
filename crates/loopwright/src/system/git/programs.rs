//! The settings and files that make git run a program later, outside the sandbox.

use std::path::{Path, PathBuf};

use super::run;
use crate::base::os::RealPath;
use crate::base::workspace::without_dots;

/// Any setting in these sections names a program, or lets another setting do so.
const SECTIONS: &str = "alias browser credential difftool filter guitool hook imap include includeif instaweb man mergetool pager \
                        protocol safe sendemail";
/// In any other section, a setting does if one of these is part of its name.
const WORDS: &str = "askpass browser cmd command driver editor exec external filter fsmonitor helper hook pager path program \
                     proxy receivepack smudge templatedir textconv tool uploadpack vcs viewer";
const HARMLESS_NAMES: &str = "quotepath longpaths partialclonefilter pathspec";
/// What `git lfs install` sets.
const LFS: [&str; 5] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs smudge --skip -- %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
];
/// A hook of Git LFS, without its message and its last line.
const LFS_HOOKS: [&str; 2] = [
    "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { echo >&2 ; exit 2; }\n",
    "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { printf >&2  ; exit 2; }\n",
];

/// What a file of a git folder is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Settings,
    /// A hook, or the folder of hooks.
    Hook,
    /// It sends git to another folder for its settings and hooks.
    Pointer,
}

/// The git folder that `path` belongs to and its role there, if it can make git run a program.
pub(crate) fn role(path: &Path) -> Option<(&Path, Role)> {
    let (parent, name) = (path.parent()?, path.file_name()?.to_str()?);
    let (folder, role) = match name {
        "config" | "config.worktree" => (parent, Role::Settings),
        "commondir" => (parent, Role::Pointer),
        "hooks" => (parent, Role::Hook),
        _ if parent.ends_with("hooks") && !name.ends_with(".sample") => (parent.parent()?, Role::Hook),
        _ => return None,
    };
    let is_nested = || {
        let mut after_git = folder.iter().skip_while(|name| *name != ".git").skip(1);
        after_git.next().is_some_and(|nest| nest == "modules" || nest == "worktrees")
            && !after_git.any(|name| name == "refs")
    };
    let is_bare =
        || folder.join("HEAD").is_file() && (folder.join("objects").is_dir() || folder.join("commondir").exists());
    (folder.ends_with(".git") || is_nested() || is_bare()).then_some((folder, role))
}

/// The settings that `new` adds to `old` and that would run a program, or send git outside `writable`.
/// `None` if git cannot read `new`.
pub(crate) fn added(old: &str, new: &str, git_folder: &Path, writable: impl Fn(&Path) -> bool) -> Option<Vec<String>> {
    let is_risky = |entry: &&str| {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        if key == "core.worktree" { !writable(&joined(git_folder, value)) } else { runs_a_program(key, value) }
    };
    let new = listed(new)?;
    let mut risky: Vec<&str> = new.split_terminator('\0').filter(is_risky).collect();
    if !risky.is_empty() {
        let old = listed(old).unwrap_or_default();
        risky.retain(|entry| !old.split_terminator('\0').any(|known| known == *entry));
    }
    Some(risky.iter().map(|entry| entry.split('\n').next().unwrap_or(entry).to_owned()).collect())
}

/// Git reads the text itself, so that we cannot take it to mean something else.
fn listed(text: &str) -> Option<String> {
    run(Path::new("/"), ["config", "--file", "-", "--no-includes", "--null", "--list"], text)
}

fn runs_a_program(key: &str, value: &str) -> bool {
    let (section, name) = (key.split('.').next().unwrap_or(key), key.rsplit('.').next().unwrap_or(key));
    let is_lfs = key.starts_with("filter.lfs.") && (name == "required" || LFS.contains(&value));
    let is_switch = ["", "false"].contains(&value) || (key == "core.fsmonitor" && value == "true");
    let is_named_so = SECTIONS.split_whitespace().any(|risky| risky == section)
        || key.starts_with("lfs.extension.")
        || (WORDS.split_whitespace().any(|word| name.contains(word))
            && !HARMLESS_NAMES.split(' ').any(|plain| plain == name));
    !is_lfs
        && !is_switch
        && (is_named_so || value.starts_with('!') || value.starts_with("ext::") || key.contains("ext::"))
}

fn joined(folder: &Path, path: &str) -> PathBuf {
    folder.join(path).real_path().unwrap_or_else(|_| without_dots(&folder.join(path)))
}

/// Whether a hook is the one that Git LFS installs in each repository.
pub(crate) fn is_lfs_hook(name: &str, text: &str) -> bool {
    let Some(start) = text.trim_end().strip_suffix(&format!("git lfs {name} \"$@\"")) else { return false };
    let unquoted: String = start.split('"').step_by(2).collect();
    !start.contains(['$', '`']) && !start.contains("\\\"") && LFS_HOOKS.contains(&unquoted.as_str())
}

/// The settings of `text` without these keys.
pub(crate) fn without(text: &str, keys: &[String]) -> Option<String> {
    let folder = tempfile::tempdir().ok()?;
    let file = folder.path().join("config");
    std::fs::write(&file, text).ok()?;
    let keys: std::collections::BTreeSet<&String> = keys.iter().collect();
    keys.iter().try_for_each(|key| {
        run(Path::new("/"), ["config", "--file", file.to_str()?, "--unset-all", key], "").map(drop)
    })?;
    super::text_of(&file)
}
