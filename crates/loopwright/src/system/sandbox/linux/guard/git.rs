//! Git may do more than other programs, so that it never stops halfway. It may not set up a program to run later.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use super::caller::Caller;
use super::changes::Change;
use super::{Guard, send_content};
use crate::base::text::is_among;
use crate::system::git::programs::{self, Role};
use crate::system::git::{self, Status, text_of};
use crate::system::sandbox::layout::Kind;
use crate::system::sandbox::notes::Cause;
use crate::system::watch::guard::Ruling;

/// The subcommands that only put the content of commits into the work tree.
const CHECKING_OUT: &str = "bisect checkout cherry-pick clone merge pull read-tree rebase reset restore revert sparse-checkout stash \
                            submodule switch worktree";

impl Guard {
    /// The user's own git, and no program of that name that a command has made.
    pub(super) fn is_git(&self, caller: Caller) -> bool {
        caller.program().is_some_and(|program| {
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            (name == "git" || name.starts_with("git-")) && !self.command.layout.at(&program).is_writable()
        })
    }

    /// Git's filters and hooks work in the whole repository too.
    pub(super) fn works_for_git(&self, caller: Caller) -> bool {
        caller.ancestors().take_while(|ancestor| ancestor.0 != std::process::id()).any(|ancestor| self.is_git(ancestor))
    }

    /// Whether git may read a path that a rule denies. What it prints of it is redacted.
    pub(super) fn git_may_read(&self, caller: Caller, path: &Path) -> bool {
        self.is_git(caller) && (is_in_git_folder(path) || path.is_dir() || git::status(path) == Status::Tracked)
    }

    /// Whether git may change a path that is guarded or denied.
    pub(super) fn git_may_change(&self, caller: Caller, path: &Path, change: Change) -> bool {
        let checks_out = || caller.arguments().iter().any(|word| is_among(word, CHECKING_OUT));
        self.is_git(caller) && (is_in_git_folder(path) || (change != Change::Expose && checks_out()))
    }

    /// `git add -A` would stop at a file that it cannot read, so its list of files to ignore gains those.
    pub(super) fn read_in_git_folder(&self, caller: Caller, path: &Path, closes_on_exec: bool) -> Option<Ruling> {
        let command = &self.command;
        let name = path.file_name()?;
        if name == "config" {
            command.runs_git.fetch_or(path.parent() == Some(&command.git_folder), Ordering::Relaxed);
            command.sandbox.masks.learn_if_git_settings(path);
        }
        if name != "exclude" || !path.starts_with(&command.git_folder) || !self.is_git(caller) {
            return None;
        }
        let top =
            command.bounds.repository.as_ref().map_or(command.bounds.workspace.root(), |repository| &repository.top);
        let mut added = String::new();
        for (masked, is_unignored) in
            command.sandbox.masks.under(top).iter().filter(|(masked, _)| !command.unmasks(masked))
        {
            let Ok(within) = masked.strip_prefix(top) else { continue };
            if *is_unignored {
                command.note(Cause::LeftOutOfGit, command.show(masked));
            }
            added += &format!("\n/{}", escaped(&within.to_string_lossy()).replace('*', "\\*"));
        }
        for form in command.bounds.unreadable.iter().flat_map(|pattern| &pattern.forms) {
            let within = form.strip_prefix(&*top.to_string_lossy()).filter(|rest| rest.starts_with('/'));
            // In a rule, `*` also fits a slash.
            let pattern = within
                .or((form.starts_with("/*/") || form.starts_with("/**/")).then_some(form))
                .map(|pattern| escaped(pattern).replace("/*", "/**/*"));
            added.extend(pattern.map(|pattern| format!("\n{}", pattern.replace("/**/*/", "/**/"))));
        }
        let text = (!added.is_empty()).then(|| text_of(path).unwrap_or_default() + &added + "\n")?;
        Some(Ruling::Answer(Box::new(move |reply| send_content(reply, text.as_bytes(), closes_on_exec))))
    }

    /// Git changes its settings by renaming a new file over them, so that is where they are checked.
    pub(super) fn replace_git_settings(&self, caller: Caller, from: &Path, to: &Path) -> Option<Ruling> {
        let command = &self.command;
        let (git_folder, _) = programs::role(to).filter(|(_, role)| *role == Role::Settings)?;
        let is_ours_to_judge = matches!(command.layout.at(git_folder), Kind::Writable | Kind::Pinned | Kind::ForGit)
            && !command.sandbox.scratch.holds(to)
            && !command.is_approved(to);
        let new = (is_ours_to_judge && from == to.with_added_extension("lock") && !from.is_symlink())
            .then(|| text_of(from))??;
        if let Some(rule) = command.bounds.rule_against(to, true).filter(|_| !self.is_git(caller)) {
            return Some(self.refuse(Cause::Denied(rule.to_owned()), to));
        }
        let is_writable = |path: &Path| command.layout.at(path).is_writable();
        let added = programs::added(&text_of(to).unwrap_or_default(), &new, git_folder, is_writable);
        if command.only_reads || added.as_ref().is_none_or(|added| !added.is_empty()) {
            let keys = added.unwrap_or_default().join(", ");
            command.note(Cause::GitSetting(command.show(to)), keys);
            return Some(Ruling::Refuse(libc::EACCES));
        }
        if !self.is_mounted(to) {
            return Some(Ruling::Allow);
        }
        // The file is read-only for the command, so we write the very text that was checked.
        let written = open_plainly(to)
            .and_then(|mut file| file.write_all(new.as_bytes()).and_then(|()| file.set_len(new.len() as u64)));
        let result = written.and_then(|()| fs::remove_file(from));
        Some(Ruling::Answer(Box::new(move |reply| reply.send(result))))
    }

    pub(super) fn change_in_git_folder(
        &self,
        caller: Caller,
        path: &Path,
        (git_folder, role): (&Path, Role),
        change: Change,
    ) -> Option<Ruling> {
        let is_main = git_folder == self.command.git_folder;
        // A repository that this command makes is judged whole, when it has ended.
        let is_new = self.command.suspects.lock().repositories.iter().any(|entry| git_folder == entry);
        let is_allowed = match (change, role) {
            _ if is_new => true,
            (Change::Attributes, Role::Settings) if self.is_mounted(path) && self.is_git(caller) => {
                return Some(toggle_execution(path));
            }
            (Change::Attributes, Role::Settings) => true,
            (Change::Remove | Change::Expose, _) => !is_main || path.ends_with("config.worktree"),
            (Change::Create, Role::Hook) => path.ends_with("hooks") && self.is_git(caller),
            (_, Role::Pointer) => !is_main && self.is_git(caller),
            _ => false,
        };
        // Git LFS tries to put its own hooks into each repository that it works in, and goes on without them.
        if role == Role::Hook
            && !is_main
            && caller.program().is_some_and(|program| program.ends_with("git-lfs"))
            && self.is_git(caller)
        {
            return None;
        }
        (!is_allowed).then(|| {
            self.refuse(
                Cause::Guarded,
                if role == Role::Hook {
                    path.parent().filter(|_| !path.ends_with("hooks")).unwrap_or(path)
                } else {
                    path
                },
            )
        })
    }

    fn is_mounted(&self, path: &Path) -> bool {
        self.has_namespaces && *self.command.layout.at(path) == Kind::Guarded
    }
}

/// `git init` flips this bit of its settings and flips it back. If that failed, it would turn `core.fileMode` off.
fn toggle_execution(settings: &Path) -> Ruling {
    let toggle =
        |file: File| file.set_permissions(fs::Permissions::from_mode(file.metadata()?.permissions().mode() ^ 0o100));
    let result = open_plainly(settings).and_then(toggle);
    Ruling::Answer(Box::new(move |reply| reply.send(result)))
}

/// For writing. We have the user's full rights, so no link is followed.
fn open_plainly(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::openat2(CWD, path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?
        .into())
}

fn is_in_git_folder(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

/// For a list of files to ignore, but for `*`.
fn escaped(path: &str) -> String {
    path.chars().flat_map(|letter| "\\[?".contains(letter).then_some('\\').into_iter().chain([letter])).collect()
}
