//! An invocation is one stretch of work on a run: from a message, an answer or a resume, until it ends or pauses.

use std::sync::Arc;

use loopwright_core::Parent;

use super::config::Config;
use super::tree::Tree;
use super::update::{ChildUpdate, Update};
use crate::base::workspace::Workspace;
use crate::records::journal::Journal;
use crate::seams::policy::Policy;
use crate::seams::scope::Session;

/// An agent, and where it works and is stored.
#[derive(Clone)]
pub(crate) struct Deployment {
    pub config: Arc<Config>,
    pub workspace: Workspace,
    pub journal: Journal,
}

/// A run, and the agent that works on it.
#[derive(Clone)]
pub(crate) struct RunSpec {
    pub id: String,
    pub agent: Deployment,
    pub session: Session,
    /// The runs whose stored files it shares.
    pub family: Option<String>,
    /// Set for a sub-agent.
    pub lineage: Option<Lineage>,
}

/// A sub-agent's place in its tree.
#[derive(Clone)]
pub(crate) struct Lineage {
    pub tree: Arc<Tree>,
    pub parent: Parent,
    /// How many agents stand above it.
    pub depth: usize,
    pub parent_config: Arc<Config>,
    /// With what the user had allowed when the sub-agent was started.
    pub parent_policy: Policy,
}

pub(crate) struct Invocation {
    pub spec: RunSpec,
    pub tree: Arc<Tree>,
    pub family: String,
}

impl Invocation {
    pub fn config(&self) -> &Config {
        &self.spec.agent.config
    }

    /// Its name, if it is a sub-agent's.
    pub fn subagent(&self) -> Option<&str> {
        self.spec.lineage.as_ref().map(|lineage| lineage.parent.agent.as_str())
    }

    /// Tells whoever follows the main agent's task.
    pub fn announce(&self, update: Update) {
        let update = match &self.spec.lineage {
            None => update,
            Some(Lineage { parent, depth, .. }) => {
                let (agent, run, parent) = (parent.agent.clone(), self.spec.id.clone(), parent.run.clone());
                Update::Child(Box::new(ChildUpdate { agent, run, parent, depth: *depth, update }))
            }
        };
        self.tree.announce(&self.spec.id, update);
    }
}
