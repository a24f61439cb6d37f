//! One command's confinement: what it may touch, and what it has met so far.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use parking_lot::Mutex;

use super::layout::{GitWrites, Kind, Layout};
use super::notes::{Cause, Notes};
use super::sweep::{self, Suspects};
use super::tier::has_guard;
use super::{Launch, MARKER, Sandbox, caches};
use crate::base::storage::private_folder;
use crate::system::bounds::{Bounds, PROJECT_SETTINGS};
use crate::system::git::{self, Status};
use crate::system::hosts::Hosts;
use crate::system::shell::Script;

pub(super) struct Confinement {
    pub sandbox: Arc<Sandbox>,
    pub bounds: Arc<Bounds>,
    pub script: String,
    pub layout: Layout,
    pub hosts: Hosts,
    pub proxy_port: OnceLock<u16>,
    /// The git folder of the workspace, which may not exist yet.
    pub git_folder: PathBuf,
    /// The paths that the user has opened to this command.
    pub approved: Vec<PathBuf>,
    pub opens_secrets: bool,
    pub only_reads: bool,
    /// Its git can have commits signed.
    pub signs: bool,
    /// What it puts in a cache may be meant for the user.
    pub installs: bool,
    pub runs_git: AtomicBool,
    pub notes: Mutex<Notes>,
    pub suspects: Mutex<Suspects>,
}

impl Confinement {
    /// Also points the launch's variables at the folders that the command can write in.
    pub fn new(sandbox: Arc<Sandbox>, launch: &mut Launch<'_>) -> io::Result<Self> {
        let (bounds, access, scratch) = (launch.bounds.clone(), launch.access, &sandbox.scratch);
        let names =
            |word: &str| launch.script.split(|letter: char| !letter.is_alphanumeric()).any(|known| known == word);
        let (runs_git, installs) = (names("git"), names("install") || names("publishToMavenLocal"));
        for folder in access.writes.iter().filter(|folder| !bounds.is_inside(folder) && !folder.exists()) {
            std::fs::create_dir_all(folder)?;
        }
        private_folder(&scratch.temporary())?;
        caches::seed(&bounds, &scratch.cache())?;
        private_folder(&scratch.cache())?;

        let git = match access.changes_things() {
            true if has_guard() || runs_git => GitWrites::Everywhere,
            true => GitWrites::InItsFolder,
            // Even `git diff` writes there, when a filter such as that of Git LFS keeps its files in it.
            false if runs_git && Script::parse(launch.script).is_some_and(|script| script.only_reads()) => {
                GitWrites::InItsFolder
            }
            false => GitWrites::Nowhere,
        };
        let mut layout = Layout::new(&bounds, access, git);
        launch.results.into_iter().for_each(|results| layout.add(results, Kind::Readable));
        let temporary = sandbox.system.add_temporary(&mut layout, &bounds, scratch, access.changes_things())?;
        [scratch.cache(), scratch.temporary()].iter().for_each(|folder| layout.add(folder, Kind::Writable));

        let environment = &mut launch.environment;
        // The user's proxy cannot be reached, and its address may hold a password.
        environment.retain(|(name, _)| !name.to_string_lossy().to_lowercase().ends_with("_proxy"));
        environment.extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name.into(), temporary.clone().into())));
        environment.push(("XDG_CACHE_HOME".into(), scratch.cache().into()));
        // Each of these would be refused, and reported, at every start.
        let needless = [("npm_config_update_notifier", "false"), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")];
        environment.extend(needless.map(|(name, value)| (OsString::from(name), value.into())));
        if access.changes_things() {
            let may_download = launch.hosts.has_any();
            caches::set_up(&bounds, |cache| sandbox.system.overlay(cache), may_download, &mut layout, environment)?;
        } else {
            environment.push(("GIT_OPTIONAL_LOCKS".into(), "0".into()));
        }

        let mut notes = Notes::default();
        for (name, _) in environment.iter().filter(|(_, value)| value.as_encoded_bytes().contains_str(MARKER)) {
            let name = name.to_string_lossy().into_owned();
            if launch.script.contains(&name) { notes.add(Cause::Masked, name) } else { notes.add_masked(name) }
        }

        let root = bounds.workspace.root();
        let mut confinement = Self {
            git_folder: bounds
                .repository
                .as_ref()
                .map_or_else(|| root.join(".git"), |repository| repository.git_folder.clone()),
            script: launch.script.to_owned(),
            approved: access.writes.clone(),
            opens_secrets: access.secrets,
            only_reads: !access.changes_things(),
            // A command that is held to reading must not change anything on a server either.
            hosts: if access.runs.is_some() && !access.changes_things() {
                Hosts::default()
            } else {
                launch.hosts.clone()
            },
            runs_git: runs_git.into(),
            proxy_port: OnceLock::new(),
            notes: Mutex::new(notes),
            suspects: Mutex::default(),
            signs: false,
            installs,
            layout,
            bounds,
            sandbox,
        };
        confinement.hide_secrets()?;
        confinement.guard_programs();
        #[cfg(target_os = "linux")]
        super::system::signing::set_up(&mut confinement, environment)?;
        confinement.layout.simplify();
        if !has_guard() {
            confinement.suspects = Mutex::new(Suspects::at_usual_places(&confinement));
        }
        Ok(confinement)
    }

    fn hide_secrets(&mut self) -> io::Result<()> {
        let (bounds, sandbox) = (self.bounds.clone(), self.sandbox.clone());
        for place in bounds.private.iter().filter(|place| !bounds.is_opened(place, place)) {
            self.layout.hide(place);
        }
        for denied in bounds.unreadable.iter().filter(|pattern| pattern.names(&pattern.start)) {
            if !self.is_left_to_the_guard(&denied.start) {
                self.layout.hide(&denied.start);
            }
        }
        let deeper = sandbox.system.deeper_settings(&bounds).iter();
        let deeper = deeper.filter_map(|path| Some((path.clone(), sandbox.masked(path, &bounds)?)));
        for (path, masked) in sandbox.usually_masked(&bounds).into_iter().chain(deeper) {
            if !self.unmasks(&path) && !self.layout.at(&path).is_hidden() {
                self.layout.add(&path, Kind::Masked(sandbox.scratch.file(&masked.text, 0o400)?));
            }
        }
        Ok(())
    }

    fn guard_programs(&mut self) {
        let (bounds, git_folder) = (self.bounds.clone(), self.git_folder.clone());
        if git_folder.is_dir() && !git_folder.is_symlink() && self.layout.at(&git_folder).is_writable() {
            self.layout.add(&git_folder, Kind::Pinned);
        }
        let pointer = bounds
            .repository
            .as_ref()
            .map(|repository| repository.top.join(".git"))
            .filter(|entry| *entry != git_folder);
        for path in pointer.into_iter().chain(["config", "hooks"].map(|name| git_folder.join(name))) {
            if !self.is_approved(&path) {
                self.layout.guard(&path);
            }
        }
        let denied =
            bounds.unwritable.iter().filter(|pattern| pattern.names(&pattern.start)).map(|pattern| &pattern.start);
        for path in bounds.guarded.iter().chain(denied) {
            let is_in_cache = matches!(self.layout.at(path), Kind::Redirected(_));
            let needs_no_wall = has_guard() && (is_in_cache || is_project_setting(path));
            if !self.layout.at(path).is_writable() || needs_no_wall || self.is_approved(path) {
                continue;
            }
            if !self.is_judged_afterwards(path) && !self.is_left_to_the_guard(path) {
                self.layout.guard(path);
            } else if bounds.guarded.contains(path) {
                sweep::remember_history(self);
            }
        }
    }

    /// Whether `path` is among hooks that lie in the work tree. Tools such as Husky write those anew at each install, so
    /// only a change of their content counts.
    pub fn is_judged_afterwards(&self, path: &Path) -> bool {
        has_guard()
            && self
                .bounds
                .repository
                .iter()
                .flat_map(|repository| &repository.hooks)
                .any(|hooks| path.starts_with(hooks))
    }

    /// A mount on a file that git tracks would stop a checkout halfway.
    fn is_left_to_the_guard(&self, path: &Path) -> bool {
        let is_tracked = || {
            let mut tracked = self.sandbox.tracked.lock();
            *tracked.entry(path.to_owned()).or_insert_with(|| git::status(path) == Status::Tracked)
        };
        has_guard() && path.exists() && is_tracked()
    }

    /// Whether the user has opened this guarded path by its own name, and not just a folder around it.
    pub fn is_approved(&self, path: &Path) -> bool {
        self.bounds.rule_against(path, true).is_none()
            && self.approved.iter().any(|approved| path.starts_with(approved) && self.bounds.is_guarded(approved))
    }

    /// Whether the command gets the secrets of this file.
    pub fn unmasks(&self, path: &Path) -> bool {
        self.opens_secrets || self.approved.iter().any(|approved| approved == path)
    }

    pub fn has_run_git(&self) -> bool {
        self.runs_git.load(Ordering::Relaxed)
    }

    pub fn show(&self, path: &Path) -> String {
        self.bounds.workspace.show(path)
    }

    pub fn note(&self, cause: Cause, subject: impl Into<String>) {
        self.notes.lock().add(cause, subject);
    }
}

/// A changed one takes effect only once the user has trusted it again.
pub(super) fn is_project_setting(path: &Path) -> bool {
    path.iter().any(|name| PROJECT_SETTINGS.iter().any(|setting| name == *setting))
}
