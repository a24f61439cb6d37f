//! The guard's ruling on a change to a file or folder.

use std::path::Path;

use super::Guard;
use super::caller::Caller;
use crate::system::bounds::names_settings;
use crate::system::git::{programs, text_of};
use crate::system::sandbox::confinement::is_project_setting;
use crate::system::sandbox::layout::{Kind, is_temporary};
use crate::system::sandbox::notes::Cause;
use crate::system::sandbox::sweep::{Written, program_at};
use crate::system::watch::Action;
use crate::system::watch::guard::Ruling;

const TOLD_OF_TMP: &str = "told of /tmp";

/// What happens to one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// It gets content, in place or from another name.
    Write,
    Create,
    Remove,
    /// Its content becomes readable under another name.
    Expose,
    Attributes,
}

impl Guard {
    pub(super) fn change(&self, caller: Caller, action: &Action) -> Ruling {
        let one = |path: &Path, change| self.objection(caller, path, change);
        let objection = match action {
            Action::Write { path, .. } => one(path, Change::Write),
            Action::Create(path) => one(path, Change::Create),
            Action::Remove(path) => one(path, Change::Remove),
            Action::SetAttributes(path) => one(path, Change::Attributes),
            Action::Link { from, to } => self.objection_to_link(caller, from).or_else(|| one(to, Change::Create)),
            Action::Rename { from, to, swaps } => self
                .replace_git_settings(caller, from, to)
                .or_else(|| one(from, Change::Expose))
                .or_else(|| one(to, if *swaps { Change::Expose } else { Change::Write }))
                .or_else(|| swaps.then(|| one(from, Change::Write).or_else(|| one(to, Change::Write))).flatten())
                .or_else(|| self.objection_to_move(caller, from, to)),
            Action::Unseen(why) => {
                self.command.note(Cause::Unseen, *why);
                Some(Ruling::Refuse(libc::EPERM))
            }
        };
        objection.unwrap_or(Ruling::Allow)
    }

    fn objection(&self, caller: Caller, path: &Path, change: Change) -> Option<Ruling> {
        let command = &self.command;
        let (bounds, sandbox) = (&command.bounds, &command.sandbox);
        // The kernel has a truer answer to what would fail anyway, as `mkdir -p` expects.
        let has_effect = || match change {
            Change::Write => true,
            Change::Create => path.symlink_metadata().is_err(),
            _ => path.symlink_metadata().is_ok(),
        };
        let refuse = |cause| has_effect().then(|| self.refuse(cause, path));
        let refuse_outside = || has_effect().then(|| self.refuse_outside(path));

        let (folder, kind) = command.layout.entry(path);
        match kind {
            Kind::Temporary if sandbox.scratch.owns_temporary(path, true) => return None,
            Kind::Temporary => return refuse_outside(),
            Kind::Redirected(_) if is_temporary(folder, kind) => {
                return self.in_own_temporary(caller, path, folder, change);
            }
            _ if sandbox.scratch.holds(path) || is_no_file(path, change) => {
                return self.is_others_terminal(path).then(|| self.refuse(Cause::Private, path));
            }
            Kind::Private => return refuse(self.why_hidden(path)),
            Kind::Closed | Kind::Readable => return refuse_outside(),
            Kind::Masked(_) if bounds.is_inside(path) => return refuse(Cause::ChangesMasked),
            Kind::Masked(_) => return refuse_outside(),
            Kind::ForGit if !self.works_for_git(caller) => return refuse_outside(),
            Kind::Pinned if path == folder && matches!(change, Change::Expose | Change::Write) => {
                return refuse(Cause::Guarded);
            }
            // What is installed in an overlay never reaches the user.
            Kind::Redirected(_)
                if bounds.guarded.iter().chain([&folder.join("bin")]).any(|guarded| path.starts_with(guarded)) =>
            {
                return refuse_outside();
            }
            Kind::Redirected(_) if command.installs && folder.file_name().is_some_and(|name| name == ".m2") => {
                command.note(Cause::Overlay, command.show(folder));
            }
            _ => {}
        }
        if bounds.private.iter().any(|place| path.starts_with(place) && place.starts_with(folder))
            && bounds.is_private(path)
        {
            return refuse(Cause::Private);
        }
        if let Some(rule) = bounds.rule_against(path, true).filter(|_| !self.git_may_change(caller, path, change)) {
            return refuse(Cause::Denied(rule.to_owned()));
        }
        if !command.is_approved(path) {
            if let Some((git_folder, role)) = programs::role(path) {
                return has_effect()
                    .then(|| self.change_in_git_folder(caller, path, (git_folder, role), change))
                    .flatten();
            }
            if *kind == Kind::Guarded || bounds.guarded.iter().any(|guarded| path.starts_with(guarded)) {
                if *kind == Kind::Guarded
                    || !(command.is_judged_afterwards(path) || self.git_may_change(caller, path, change))
                {
                    return refuse(Cause::Guarded);
                }
                if !is_project_setting(path) && !path.is_dir() {
                    command.suspects.lock().programs.entry(path.to_owned()).or_insert_with(|| program_at(path));
                }
            }
        }
        if path.ends_with(".git") && (change == Change::Write || (change == Change::Create && has_effect())) {
            command.suspects.lock().repositories.insert(path.to_owned());
        }
        if change == Change::Attributes
            || !bounds.holds_settings(path)
            || command.suspects.lock().settings.contains_key(path)
        {
            return None;
        }
        // An edit would put the markers in the place of the secrets, and nothing could bring those back.
        if !path.is_symlink() && sandbox.masks.of(path, bounds, &sandbox.scratch).is_some() && !command.unmasks(path) {
            return refuse(Cause::ChangesMasked);
        }
        let written = Written { before: text_of(path).unwrap_or_default(), is_checked_out: self.is_git(caller) };
        command.suspects.lock().settings.insert(path.to_owned(), written);
        None
    }

    fn in_own_temporary(&self, caller: Caller, path: &Path, folder: &Path, change: Change) -> Option<Ruling> {
        let is_in_sight = || caller.view_of(path).symlink_metadata().is_ok();
        if self.is_beside_a_grant(path, folder) {
            return (change != Change::Create || !is_in_sight()).then(|| self.refuse_outside(path));
        }
        // The user may have asked for a file there, and would look for it in vain.
        let (command, is_named) =
            (&self.command, || path.to_str().is_some_and(|path| self.command.script.contains(path)));
        if path.parent() == Some(Path::new("/tmp"))
            && is_named()
            && (path.exists() || !command.sandbox.scratch.knows(TOLD_OF_TMP))
        {
            command.sandbox.scratch.remember(TOLD_OF_TMP.to_owned());
            command.note(
                Cause::OwnTemporary(command.sandbox.scratch.temporary().display().to_string()),
                command.show(path),
            );
        }
        None
    }

    /// Under a second name, no rule would fit the file.
    fn objection_to_link(&self, caller: Caller, from: &Path) -> Option<Ruling> {
        let bounds = &self.command.bounds;
        let is_special = !self.command.layout.at(from).is_writable()
            || names_settings(from)
            || programs::role(from).is_some()
            || bounds.rule_against(from, true).is_some()
            || bounds.guarded.iter().any(|guarded| from.starts_with(guarded));
        match self.command.layout.at(from) {
            // As between two file systems, so that programs copy instead.
            Kind::Readable if !bounds.is_inside(from) && !is_no_file(from, Change::Write) => {
                Some(Ruling::Refuse(libc::EXDEV))
            }
            _ => is_special.then(|| self.objection(caller, from, Change::Expose)).flatten(),
        }
    }

    /// Rules name paths, so a folder that holds such a path must stay where it is.
    fn objection_to_move(&self, caller: Caller, from: &Path, to: &Path) -> Option<Ruling> {
        let bounds = &self.command.bounds;
        if !caller.view_of(from).is_dir() {
            return None;
        }
        self.command.suspects.lock().settings.retain(|written, _| !written.starts_with(to));
        if self.command.sandbox.scratch.holds(from)
            && !self.command.sandbox.scratch.holds(to)
            && from.join(".git").exists()
        {
            self.command.suspects.lock().repositories.insert(to.join(".git"));
        }
        let denied = bounds.unreadable.iter().chain(&bounds.unwritable).map(|pattern| &pattern.start);
        let mut places = bounds.guarded.iter().chain(&bounds.private).chain(denied).chain([&self.command.git_folder]);
        let is_moved = |place: &&std::path::PathBuf| {
            [from, to].iter().any(|end| place.strip_prefix(end).is_ok_and(|rest| from.join(rest).exists()))
        };
        places
            .find(|place| is_moved(place) && !self.command.is_approved(place))
            .map(|place| self.refuse(Cause::Guarded, place))
    }

    /// What the user could not write either, and Python's caches, get no note.
    pub(super) fn refuse_outside(&self, path: &Path) -> Ruling {
        let bounds = &self.command.bounds;
        let existing = path.ancestors().find(|folder| folder.exists()).unwrap_or(path);
        let is_writable = rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).is_ok();
        if !is_writable || path.iter().any(|name| name == "__pycache__") {
            return Ruling::Refuse(libc::EACCES);
        }
        if bounds.is_private(path) {
            return self.refuse(Cause::Private, path);
        }
        if self.command.only_reads && bounds.is_inside(path) {
            return self.refuse(Cause::OnlyReads, path);
        }
        // An installer also keeps records beside its folder of programs, so that folder alone would not do.
        let is_install = self.command.installs
            && bounds.guarded.iter().any(|guarded| path.starts_with(guarded) && guarded.ends_with("bin"));
        self.refuse(if is_install { Cause::Install } else { Cause::Outside }, path)
    }
}

/// A device, a pipe or a file with no name, on which the kernel rules alone.
fn is_no_file(path: &Path, change: Change) -> bool {
    let is_device = path.starts_with("/dev")
        && !path.starts_with("/dev/shm")
        && (change == Change::Write || path.starts_with("/dev/pts"));
    is_device
        || path.starts_with("/proc")
        || !path.is_absolute()
        || (path.to_string_lossy().ends_with(" (deleted)") && !path.exists())
}
