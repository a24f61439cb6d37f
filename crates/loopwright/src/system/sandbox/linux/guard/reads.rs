//! The guard's ruling on a file or folder that is opened for reading.

use std::path::Path;

use super::caller::Caller;
use super::{Guard, send_content};
use crate::base::workspace::without_dots;
use crate::system::bounds::{TEMPORARY, names_settings};
use crate::system::git::text_of;
use crate::system::sandbox::layout::{Kind, is_temporary};
use crate::system::sandbox::linux::signing;
use crate::system::sandbox::notes::Cause;
use crate::system::watch::guard::Ruling;

impl Guard {
    pub(super) fn read(&self, caller: Caller, named: &Path, path: &Path, closes_on_exec: bool) -> Ruling {
        let command = &self.command;
        let (bounds, sandbox) = (&command.bounds, &command.sandbox);
        if let Some(text) = path.to_str().filter(|_| command.signs).and_then(|path| path.strip_suffix(signing::ENDING))
        {
            return self.sign(caller, Path::new(text), closes_on_exec);
        }
        match command.layout.entry(path) {
            (folder, kind) if is_temporary(folder, kind) => return self.read_temporary(path, folder, kind),
            (_, kind) if kind.is_hidden() => return self.read_hidden(path),
            _ if self.is_others_terminal(path) => return self.refuse(Cause::Private, path),
            _ => {}
        }
        if let Some(rule) =
            bounds.rule_against(path, false).filter(|_| path.exists() && !self.git_may_read(caller, path))
        {
            return self.refuse(Cause::Denied(rule.to_owned()), path);
        }
        if let Some(ruling) = self.read_in_git_folder(caller, path, closes_on_exec) {
            return ruling;
        }
        if !(names_settings(named) || bounds.holds_settings(path)) {
            return Ruling::Allow;
        }
        // What this command has written is its own. Git has yet to put what it checks out in the index.
        let is_checked_out = command.suspects.lock().settings.get(path).map(|written| written.is_checked_out);
        if is_checked_out.is_some_and(|is_checked_out| !is_checked_out || self.is_git(caller)) {
            return Ruling::Allow;
        }
        let masked = sandbox.masks.of(path, bounds, &sandbox.scratch).filter(|_| !command.unmasks(path));
        let Some(masked) = masked else { return Ruling::Allow };
        let subject = format!("{} ({})", command.show(path), masked.names.join(", "));
        if bounds.shared().settings.iter().any(|settings| settings == path) {
            command.notes.lock().add_masked(subject);
        } else if self.is_git(caller) && !caller.arguments().iter().any(|word| word == "grep" || word == "--no-index") {
            // It would store the markers as the file's content.
            return self.refuse(Cause::LeftOutOfGit, path);
        } else {
            command.note(Cause::Masked, subject);
        }
        Ruling::Answer(Box::new(move |reply| send_content(reply, masked.text.as_bytes(), closes_on_exec)))
    }

    /// A folder on the way to an open one can be listed, because tools look for their settings in each.
    fn read_hidden(&self, path: &Path) -> Ruling {
        let is_on_the_way = || self.command.layout.within(path).any(|(_, kind)| !kind.is_hidden());
        if !path.exists() || is_on_the_way() { Ruling::Allow } else { self.refuse(self.why_hidden(path), path) }
    }

    pub(super) fn why_hidden(&self, path: &Path) -> Cause {
        let bounds = &self.command.bounds;
        let is_at_home = bounds.home.as_ref().is_some_and(|home| path.starts_with(home.path()));
        match bounds.rule_against(path, false) {
            Some(rule) => Cause::Denied(rule.to_owned()),
            None if bounds.is_private(path) => Cause::Private,
            None if !is_at_home && TEMPORARY.iter().any(|folder| path.starts_with(folder)) => Cause::OthersTemporary,
            None => Cause::Closed,
        }
    }

    fn read_temporary(&self, path: &Path, folder: &Path, kind: &Kind) -> Ruling {
        let is_own = match kind {
            Kind::Redirected(own) => path.strip_prefix(folder).is_ok_and(|rest| own.join(rest).exists()),
            _ => self.command.sandbox.scratch.owns_temporary(path, false),
        };
        if is_own || path == folder || !path.exists() {
            Ruling::Allow
        } else if *kind == Kind::Temporary || path.parent() == Some(folder) || self.is_beside_a_grant(path, folder) {
            self.read_hidden(path)
        } else {
            // Most likely a cache that the same program keeps outside, and that it will make anew.
            self.command.notes.lock().add_for_failure(Cause::OthersTemporary, self.command.show(path));
            Ruling::Allow
        }
    }

    /// Whether `path` is in an entry of the machine's temporary `folder` that also holds something open.
    pub(super) fn is_beside_a_grant(&self, path: &Path, folder: &Path) -> bool {
        let entry = path.ancestors().find(|entry| entry.parent() == Some(folder));
        entry.is_some_and(|entry| self.command.layout.within(entry).any(|(_, kind)| !kind.is_hidden()))
    }

    /// A path that the command's mounts lack may be there for the user.
    pub(super) fn miss(&self, path: &Path, writes: bool) -> Ruling {
        let path = without_dots(path);
        let (folder, kind) = self.command.layout.entry(&path);
        let is_own_temporary = is_temporary(folder, kind);
        if !self.has_namespaces || !(is_own_temporary || kind.is_hidden()) || !path.parent().is_some_and(Path::exists) {
            Ruling::Allow
        } else if writes {
            self.refuse_outside(&path)
        } else if is_own_temporary {
            self.read_temporary(&path, folder, kind)
        } else {
            self.read_hidden(&path)
        }
    }

    /// With no `/dev/pts` of its own, a command could read what the user types.
    pub(super) fn is_others_terminal(&self, path: &Path) -> bool {
        use std::os::unix::fs::MetadataExt;
        let is_older = |terminal: std::fs::Metadata| {
            let started = self.started.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
            terminal.ctime() + 1 < started.as_secs() as i64
        };
        !self.has_namespaces
            && path.parent().is_some_and(|folder| folder == "/dev/pts")
            && !path.ends_with("ptmx")
            && path.metadata().is_ok_and(is_older)
    }

    fn sign(&self, caller: Caller, text: &Path, closes_on_exec: bool) -> Ruling {
        let (command, seen) = (self.command.clone(), caller.view_of(text));
        let Some(text) = text_of(&seen).and_then(|_| std::fs::read(&seen).ok()) else { return Ruling::Allow };
        // A key on a token waits for a touch, and the command's other calls must go on meanwhile.
        Ruling::Answer(Box::new(move |reply| {
            std::thread::spawn(move || match signing::sign(&text, &command.bounds) {
                Ok(signature) => send_content(reply, &signature, closes_on_exec),
                Err(error) => {
                    command.note(Cause::Signing, error.to_string());
                    reply.send(Err(std::io::Error::from_raw_os_error(libc::EACCES)));
                }
            });
        }))
    }
}
