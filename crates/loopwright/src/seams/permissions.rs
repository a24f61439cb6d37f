//! A policy in force for one task: what its calls may touch, and what is kept out of their results.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use loopwright_core::{Access, Call};
use parking_lot::RwLock;

use super::policy::ruling::{Case, Concern};
use super::policy::{Mode, Policy};
use crate::base::secrets::{Secrets, looks_secret};
use crate::base::text::clip;
use crate::base::workspace::Workspace;
use crate::records::changes::Coverage;
use crate::records::spill::SpillStore;
use crate::system::bounds::Bounds;
use crate::system::sandbox::{self, Sandbox};
use crate::system::shell::Script;
use crate::system::watch;

/// Room for the line that stands in for what was cut.
const GAP_NOTE_BYTES: usize = 300;

pub(crate) struct Permissions {
    pub workspace: Workspace,
    pub secrets: Secrets,
    pub spill: SpillStore,
    pub sandbox: Sandbox,
    /// The journal's folder.
    data: PathBuf,
    /// The agent's, and what the user has since said to allow always.
    policy: RwLock<Arc<(Policy, OnceLock<Bounds>)>>,
    /// Whether the agent records changes to files.
    records: bool,
    /// Found once, because a command could later point a `.git` file anywhere.
    coverage: OnceLock<Coverage>,
}

impl Permissions {
    pub fn new(
        policy: Policy,
        workspace: Workspace,
        secrets: Secrets,
        spill: SpillStore,
        data: PathBuf,
        records: bool,
    ) -> Self {
        let policy = RwLock::new(Arc::new((policy, OnceLock::new())));
        Self {
            workspace,
            secrets,
            spill,
            sandbox: Sandbox::default(),
            data,
            policy,
            records,
            coverage: OnceLock::new(),
        }
    }

    pub fn policy(&self) -> Policy {
        self.policy.read().0.clone()
    }

    pub fn mode(&self) -> Mode {
        self.policy.read().0.mode
    }

    pub fn with_policy<T>(&self, work: impl FnOnce(&Policy, &Bounds) -> T) -> T {
        let current = self.policy.read().clone();
        work(&current.0, current.1.get_or_init(|| current.0.bounds(self.workspace.clone(), self.data.clone())))
    }

    pub fn allow_from_now_on(&self, rules: &[String]) {
        let mut policy = self.policy.write();
        let widened = rules.iter().filter_map(|rule| rule.parse().ok()).fold(policy.0.clone(), Policy::allow);
        *policy = Arc::new((widened, OnceLock::new()));
    }

    /// What to ask the user about, or why the call must not run. `approved` are the hosts agreed to in this run.
    pub fn ruling(&self, call: &Call, access: &Access, approved: &[String]) -> Result<Vec<Concern>, String> {
        self.with_case(call, access, approved, |case| {
            let mut concerns = case.ruling()?;
            if access.sandboxed && !self.sandbox.can_enforce_rules(case.bounds) {
                let why = "there are too many folders for the sandbox to enforce the deny rules on paths".to_owned();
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
        let is_watched = self.records && access.runs.is_some() && watch::problem().is_none();
        let (coverage, spill) = (&|| self.coverage(access), self.spill.folder());
        self.with_policy(|policy, bounds| {
            work(Case { call, access, policy, bounds, coverage, is_watched, spill, approved })
        })
    }

    /// Where a call's changes are recorded.
    pub fn coverage(&self, access: &Access) -> Coverage {
        let lasting = self.coverage.get_or_init(|| {
            let root = self.workspace.root();
            // Full mode opens the private places to tools, but not to the store.
            let private =
                Policy { mode: Mode::Auto, ..self.policy() }.bounds(self.workspace.clone(), self.data.clone()).private;
            // A workspace can lie deep in such a place, as a teammate's lies in the data folder.
            let private =
                private.into_iter().filter(|place| root.parent().is_none_or(|above| !above.starts_with(place)));
            let git_folders = Some(root.join(".git"))
                .filter(|own| own.is_dir())
                .into_iter()
                .chain(sandbox::git::folders_outside(root));
            let (data, secrets) = (self.data.clone(), self.secrets.clone());
            Coverage {
                folders: Vec::new(),
                git_folders: git_folders.collect(),
                data,
                private: private.collect(),
                secrets,
            }
        });
        let mut folders: Vec<PathBuf> =
            self.with_policy(|_, bounds| bounds.open_folders().map(Path::to_owned).collect());
        // Git works on the whole repository, from whichever of its folders.
        folders.extend(
            lasting
                .git_folders
                .iter()
                .filter_map(|git| git.parent())
                .filter(|top| self.workspace.root().starts_with(top))
                .map(Path::to_owned),
        );
        folders.extend(access.writes.iter().cloned());
        Coverage { folders, ..lasting.clone() }
    }

    /// Whether commands run in the sandbox.
    pub fn confines(&self) -> bool {
        self.mode() != Mode::Full && sandbox::problem().is_none()
    }

    /// The sandbox holds a command that is known to only read to just that, so it can run beside others.
    pub fn in_the_sandbox(&self, access: Access) -> Access {
        if !self.confines() {
            return access;
        }
        let asks_for_more = access.network.is_some() || !access.writes.is_empty();
        if asks_for_more || !access.runs.as_deref().and_then(Script::parse).is_some_and(|script| script.only_reads()) {
            return Access { sandboxed: true, ..access };
        }
        let reads = self.with_policy(|_, bounds| bounds.open_folders().map(Path::to_owned).collect());
        Access { sandboxed: true, unlisted: false, reads, ..access }
    }

    /// Whether a file that was found under a folder that a call may read is itself open to it.
    pub fn may_read(&self, path: &Path) -> bool {
        self.spill.holds(path)
            || self.with_policy(|policy, bounds| {
                bounds.rule_against(path, false).is_none() && (policy.mode == Mode::Full || !bounds.is_private(path))
            })
    }

    /// The variables that a child process gets.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let policy = &self.policy.read().0;
        let passes = |(name, value): &(OsString, OsString)| {
            let name = name.to_string_lossy();
            let looks_secret = policy.mode != Mode::Full && looks_secret(&name, &value.to_string_lossy());
            let is_withheld = looks_secret || self.secrets.is_in(value.as_encoded_bytes());
            !is_withheld || policy.variables.iter().any(|allowed| *allowed == name)
        };
        std::env::vars_os().filter(passes).collect()
    }

    /// Redacts `text` and cuts it to about `limit` bytes. The whole of it stays readable in a file.
    pub fn bound(&self, text: String, limit: usize) -> String {
        let text = self.secrets.redact(text);
        if text.len() <= limit {
            return text;
        }
        let rest = match self.spill.put(&text) {
            Ok(()) => self.spill.directions(&text),
            Err(error) => format!("; they could not be saved: {error}"),
        };
        clip(&text, limit.saturating_sub(GAP_NOTE_BYTES), |left_out| format!("{left_out} bytes left out{rest}"))
    }
}
