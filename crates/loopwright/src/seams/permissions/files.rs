//! The permissions of calls that touch files or run commands.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use loopwright_core::{Access, Call};

use super::Permissions;
use crate::base::secrets;
use crate::base::text::one_line;
use crate::records::changes::Coverage;
use crate::seams::policy::by_name::Concern;
use crate::seams::policy::ruling::Case;
use crate::seams::policy::{Mode, Policy};
use crate::system::bounds::Bounds;
use crate::system::sandbox::{self, MARKER, Sandbox};
use crate::system::shell::Script;
use crate::system::watch;

const LONGEST_LIST: usize = 600;

impl Permissions {
    /// For an agent that runs commands: its file tools find in `/tmp` what those have put there.
    pub fn with_own_tmp(mut self) -> Self {
        if !self.policy.read().0.folders.iter().any(|folder| Path::new("/tmp").starts_with(folder)) {
            let (sandbox, policy) = (Arc::downgrade(&self.sandbox), self.policy.clone());
            let behind =
                move |path: &Path| sandbox.upgrade().filter(|_| policy.read().0.mode != Mode::Full)?.behind(path);
            self.workspace = self.workspace.redirected(Some(Arc::new(behind)));
        }
        self
    }

    pub fn with_policy<T>(&self, work: impl FnOnce(&Policy, &Arc<Bounds>) -> T) -> T {
        let current = self.policy.read().clone();
        work(
            &current.0,
            current.1.get_or_init(|| current.0.bounds(self.workspace.redirected(None), self.data.clone()).into()),
        )
    }

    pub(super) fn ruling_on_files(
        &self,
        call: &Call,
        access: &Access,
        approved: &[String],
    ) -> Result<Vec<Concern>, String> {
        self.with_case(call, access, approved, |case| {
            let mut concerns = case.ruling()?;
            if let Some(typed) = &access.typed {
                concerns.extend(case.about_typing(typed)?);
            }
            if access.sandboxed && !Sandbox::can_enforce_rules(case.bounds) {
                let why = "the sandbox cannot enforce a deny rule with * on this machine".to_owned();
                concerns.push(Concern { why, rule: None });
            }
            Ok(concerns)
        })
    }

    /// Whether the user has allowed the call's command, whatever it destroys.
    pub fn trusts_command(&self, call: &Call, access: &Access) -> bool {
        self.with_case(call, access, &[], |case| case.trusts_command())
    }

    fn with_case<T>(&self, call: &Call, access: &Access, approved: &[String], work: impl FnOnce(Case<'_>) -> T) -> T {
        let is_watched =
            self.records && (access.runs.is_some() || access.typed.is_some()) && watch::problem().is_none();
        let (coverage, spill) = (&|| self.coverage(access), self.spill.folder());
        let (sandbox, masked) =
            (&*self.sandbox, &|| self.masked_names(true).map(|names| format!(": {names}")).unwrap_or_default());
        self.with_policy(|policy, bounds| {
            work(Case { call, access, policy, bounds, coverage, is_watched, spill, sandbox, masked, approved })
        })
    }

    /// Where a call's changes are recorded.
    pub fn coverage(&self, access: &Access) -> Coverage {
        let lasting = self.coverage.get_or_init(|| {
            let root = self.workspace.root();
            let bounds = self.with_policy(|_, bounds| bounds.clone());
            let linked_dotenv = bounds.dotenv.iter().filter(|dotenv| !dotenv.ends_with(".env"));
            let private = bounds.private.iter().chain(linked_dotenv).cloned();
            // A workspace can lie deep in such a place, as a teammate's lies in the data folder.
            let private = private.filter(|place| root.parent().is_none_or(|above| !above.starts_with(place)));
            let git_folders = bounds.repository.iter().map(|repository| repository.git_folder.clone());
            let (data, secrets) = (self.data.clone(), self.secrets.clone());
            Coverage {
                folders: Vec::new(),
                git_folders: git_folders.collect(),
                data,
                private: private.collect(),
                secrets,
            }
        });
        // Git works on the whole repository, from whichever of its folders.
        let mut folders: Vec<PathBuf> = self.with_policy(|_, bounds| {
            bounds.open_folders().chain(bounds.repository_folders()).map(Path::to_owned).collect()
        });
        folders.extend(access.writes.iter().cloned());
        Coverage { folders, ..lasting.clone() }
    }

    /// Whether commands run in the sandbox.
    pub fn confines(&self) -> bool {
        self.mode() != Mode::Full && sandbox::problem().is_none()
    }

    /// The sandbox holds a command that is known to only read to just that, so it can run beside others. In plan
    /// mode it holds every command so.
    pub fn in_the_sandbox(&self, access: Access) -> Access {
        if !self.confines() {
            return Access { unsandboxed: false, ..access };
        }
        if access.unsandboxed {
            return access;
        }
        let only_reads =
            |script: &str| self.mode() == Mode::Plan || Script::parse(script).is_some_and(|script| script.only_reads());
        if access.asks_for_more() || !access.runs.as_deref().is_some_and(only_reads) {
            return Access { sandboxed: true, ..access };
        }
        let reads = self.with_policy(|_, bounds| bounds.open_folders().map(Path::to_owned).collect());
        Access { sandboxed: true, unlisted: false, reads, ..access }
    }

    /// Whether a file that was found under one of the folders that a call `reads` is itself open to it.
    pub fn may_read(&self, path: &Path, reads: &[PathBuf]) -> bool {
        self.spill.holds(path)
            || self.with_policy(|policy, bounds| {
                // The user was asked about a closed folder, but not about one that is open and has a closed one in it.
                let is_approved = || reads.iter().any(|start| path.starts_with(start) && bounds.is_closed(start));
                let is_granted = || !bounds.is_closed(path) || is_approved() || bounds.is_allowed_by_rule(path, false);
                let is_open = || (!bounds.is_private(path) && is_granted()) || self.sandbox.owns(path, bounds, false);
                let is_unasked = bounds.is_asked_about(path) && !reads.iter().any(|start| bounds.is_asked_about(start));
                let is_hidden =
                    is_unasked || policy.ignoring(path).is_some() || bounds.rule_against(path, false).is_some();
                !is_hidden && (policy.mode == Mode::Full || is_open())
            })
    }

    /// The text of a file with its secrets masked, if that is what commands get of it.
    pub fn masked(&self, path: &Path) -> Option<String> {
        let masked = self.with_policy(|_, bounds| self.sandbox.masked(path, bounds));
        masked.filter(|_| self.mode() != Mode::Full).map(|masked| masked.text.clone())
    }

    /// The variables and files whose secrets are masked, if there are any. Unless `is_whole`, only those that a
    /// project is likely to need.
    pub fn masked_names(&self, is_whole: bool) -> Option<String> {
        let is_listed =
            |name: &String| is_whole || !self.with_policy(|_, bounds| bounds.guarded_variables.contains(name));
        let variables = std::env::vars_os().filter(|variable| self.mask(variable).is_some());
        let mut names: Vec<String> =
            variables.map(|(name, _)| name.to_string_lossy().into_owned()).filter(is_listed).collect();
        names.sort();
        let files = self.with_policy(|_, bounds| self.sandbox.usually_masked(bounds));
        let home = std::env::home_dir().unwrap_or_default();
        names.extend(files.iter().map(|(path, masked)| {
            let in_home = path.strip_prefix(&home).ok().filter(|_| !path.starts_with(self.workspace.root()));
            let shown = in_home.map_or_else(|| self.workspace.show(path), |rest| format!("~/{}", rest.display()));
            format!("{shown} ({})", masked.names.join(", "))
        }));
        (!names.is_empty()).then(|| one_line(&names.join(", "), LONGEST_LIST))
    }

    /// The variables that hold no secret.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        std::env::vars_os().filter(|variable| self.mask(variable).is_none()).collect()
    }

    /// The variables of a command. One that vanished would send programs to their defaults, so each stays.
    pub fn command_environment(&self, access: &Access) -> Vec<(OsString, OsString)> {
        let is_open = access.secrets || access.unsandboxed;
        let masked = |variable: (OsString, OsString)| match self.mask(&variable).filter(|_| !is_open) {
            Some(masked) => (variable.0, masked.into()),
            None => variable,
        };
        std::env::vars_os().map(masked).collect()
    }

    /// A variable's value with a marker for each secret, if it has any.
    fn mask(&self, (name, value): &(OsString, OsString)) -> Option<String> {
        let (policy, name, value) = (&self.policy.read().0, name.to_string_lossy(), value.to_string_lossy());
        let found = secrets::in_variable(&name, &value);
        if !found.is_empty() {
            self.sandbox.found().add(&value, &found, false);
        }
        let masked = if policy.mode == Mode::Full {
            value.to_string()
        } else {
            secrets::replaced(&value, &found, |_| MARKER.to_owned())
        };
        let masked = self
            .secrets
            .keys()
            .fold(masked, |text, key| if text.contains(key) { text.replace(key, MARKER) } else { text });
        (masked != value && !policy.variables.iter().any(|allowed| *allowed == name)).then_some(masked)
    }
}
