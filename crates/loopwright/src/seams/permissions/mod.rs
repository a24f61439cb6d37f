//! A policy in force for one task: what its calls may touch, and what is kept out of their results.

#[cfg(feature = "files")]
mod files;
#[cfg(not(feature = "files"))]
mod no_files;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use loopwright_core::{Access, Call};
use parking_lot::RwLock;

use super::policy::by_name::Concern;
use super::policy::{Mode, Policy};
use crate::base::secrets::Secrets;
use crate::base::text::clip;
use crate::base::workspace::Workspace;
use crate::records::spill::SpillStore;
#[cfg(feature = "files")]
use crate::{records::changes::Coverage, system::bounds::Bounds, system::sandbox::Sandbox};

#[cfg(not(feature = "files"))]
type Bounds = ();
#[cfg(not(feature = "files"))]
type Coverage = ();

/// Room for the line that stands in for what was cut.
const GAP_NOTE_BYTES: usize = 300;

/// A policy, and its bounds once they are needed.
type InForce = (Policy, OnceLock<Arc<Bounds>>);

pub(crate) struct Permissions {
    pub workspace: Workspace,
    pub secrets: Secrets,
    pub spill: SpillStore,
    #[cfg(feature = "files")]
    pub sandbox: Arc<Sandbox>,
    /// The journal's folder.
    data: PathBuf,
    /// The agent's, and what the user has since said to allow always.
    policy: Arc<RwLock<Arc<InForce>>>,
    /// Whether the agent records changes to files.
    records: bool,
    /// Found once, because a command could later point a `.git` file anywhere.
    coverage: OnceLock<Coverage>,
}

impl Permissions {
    /// `family` names the run that this one belongs to, or is.
    pub fn new(
        (policy, secrets): (Policy, Secrets),
        workspace: Workspace,
        spill: SpillStore,
        data: PathBuf,
        family: &str,
        records: bool,
    ) -> Self {
        #[cfg(feature = "files")]
        let sandbox = Sandbox::of(data.join("tmp").join(family));
        #[cfg(feature = "files")]
        let secrets = secrets.with(sandbox.found().clone());
        let policy = Arc::new(RwLock::new(Arc::new((policy, OnceLock::new()))));
        Self {
            workspace,
            secrets,
            spill,
            #[cfg(feature = "files")]
            sandbox,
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

    pub fn set_mode(&self, mode: Mode) {
        let mut policy = self.policy.write();
        *policy = Arc::new((Policy { mode, ..policy.0.clone() }, OnceLock::new()));
    }

    pub fn allow_from_now_on(&self, rules: &[String]) {
        let mut policy = self.policy.write();
        let widened = rules.iter().filter_map(|rule| rule.parse().ok()).fold(policy.0.clone(), Policy::allow);
        *policy = Arc::new((widened, OnceLock::new()));
    }

    /// What to ask the user about, or why the call must not run. `approved` is what was granted in this run.
    pub fn ruling(&self, call: &Call, access: &Access, approved: &[String]) -> Result<Vec<Concern>, String> {
        match access {
            Access { runs: None, typed: None, sandboxed: false, reads, writes, .. }
                if reads.is_empty() && writes.is_empty() =>
            {
                self.policy.read().0.ruling_by_name(call, access, approved)
            }
            _ => self.ruling_on_files(call, access, approved),
        }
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
