//! An invocation is one stretch of work on a run: from a message, an answer or a resume, until it ends or pauses.

use std::sync::Arc;

use loopwright_core::Parent;
use tokio_util::sync::CancellationToken;

use super::config::Config;
use super::options::Options;
use super::posted::PostedAnswers;
use super::tree::Tree;
use super::update::{ChildUpdate, Update};
use crate::base::error::Result;
use crate::base::workspace::Workspace;
use crate::records::journal::{Journal, Mail, Mailbox};
use crate::records::transcript::Transcript;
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
    pub options: Arc<Options>,
    /// The runs whose stored files it shares.
    pub family: Option<String>,
    /// Set for a sub-agent.
    pub lineage: Option<Lineage>,
}

impl RunSpec {
    /// The same with the agent whose turn it is, under the task's options and what the run has left to spend.
    pub fn in_force(&self, transcript: &Transcript, is_new_task: bool) -> Result<Self> {
        let first = &self.agent.config;
        let mut config = first.successor(transcript.calls().agent()).unwrap_or_else(|| Config::clone(first));
        config.answer_parser = first.answer_parser;
        let options = Options::clone(&self.options);
        if is_new_task { options } else { options.or_stored(transcript) }.apply(&mut config)?;
        let (steps, bill) = transcript.spent_before(is_new_task);
        config.limits = config.run_limits.narrow(config.limits, steps, bill);
        Ok(Self { agent: Deployment { config: Arc::new(config), ..self.agent.clone() }, ..self.clone() })
    }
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

#[derive(Clone)]
pub(crate) struct Invocation {
    pub spec: RunSpec,
    pub tree: Arc<Tree>,
    pub family: String,
    /// None under a driver elsewhere.
    pub mailbox: Option<Arc<Mailbox>>,
    /// Stops the task.
    pub cancel: CancellationToken,
}

impl Invocation {
    pub fn config(&self) -> &Config {
        &self.spec.agent.config
    }

    /// Its name, if it is a sub-agent's.
    pub fn subagent(&self) -> Option<&str> {
        self.spec.lineage.as_ref().map(|lineage| lineage.parent.agent.as_str())
    }

    /// Acts on what other handles and processes have left for the run.
    pub async fn read_mail(&self) -> Result<()> {
        let Some(mailbox) = self.mailbox.as_ref().filter(|_| self.subagent().is_none()) else { return Ok(()) };
        for (number, mail) in mailbox.collect().await? {
            match mail {
                Mail::Steer(text) => self.spec.session.inbox.add_mail(number, text),
                Mail::Cancel => self.cancel.cancel(),
                Mail::Answer { question, answer } => self.tree.state.get::<PostedAnswers>().add(question, answer),
            }
        }
        Ok(())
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
