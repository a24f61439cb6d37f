//! Features as methods of an agent and its builder. They are declared up here so that the floors below need not know
//! of any feature.

use std::sync::Arc;

use crate::agent::{Agent, AgentBuilder, Task};
use crate::features::client::ClientStream;
use crate::features::hook::{Hook, Hooked};
use crate::features::{defaults, handoff, subagent};
use crate::model::Model;
use crate::seams::check::Stage;
use crate::seams::tool::Tool;

impl Agent {
    /// Starts on an agent that uses `model`, with the standard [`checks`](crate::checks), and with
    /// [`Repair`](crate::model::Repair) and [`PromptedTools`](crate::model::PromptedTools) round each model.
    pub fn builder(model: impl Model) -> AgentBuilder {
        defaults::standard(model).with(|config| config.has_standard_checks = true)
    }
}

impl<C: Send + Sync + 'static> Agent<C> {
    /// This agent as a tool for another. It works in its caller's workspace and journal, within its caller's rights
    /// and budget.
    pub fn as_tool(&self, name: &str, description: &str) -> Tool {
        subagent::as_tool(self, name, description)
    }
}

impl Task {
    /// What a customer may see of the task. It is [`detached`](Self::detached), so a client that leaves stops nothing.
    pub fn for_client(self) -> ClientStream {
        ClientStream::new(self)
    }
}

impl<C> AgentBuilder<C> {
    /// Adds a hook.
    pub fn hook(self, hook: impl Hook) -> Self {
        let hook = Hooked(Arc::new(hook));
        self.guardrail(hook.clone()).check(hook)
    }

    /// Offers the tool `transfer_to_NAME`, which hands the conversation to `agent` for this task and the later ones.
    ///
    /// That agent needs a [`name`](Self::name). It works in the first agent's journal and workspace, and within its
    /// policy, rules, guardrails and limits.
    pub fn handoff(self, agent: &Agent<C>, description: &str) -> Self {
        let target = &agent.0.config;
        self.handoff_to(&target.name, description).with(|config| {
            for agent in [target].into_iter().chain(&target.handoffs) {
                if !config.handoffs.iter().any(|known| Arc::ptr_eq(known, agent)) {
                    config.handoffs.push(agent.clone());
                }
            }
        })
    }

    /// The same, for an agent that cannot be built yet: the one that hands off to this one, or another that it knows.
    /// A name that the first agent does not know hands the conversation back to that.
    pub fn handoff_to(self, name: &str, description: &str) -> Self {
        self.tool(handoff::transfer_to(name, description))
    }

    /// Makes the agent the lead of a team, whose teammates are made from `staff`.
    #[cfg(feature = "shell")]
    pub fn team(self, staff: subagent::Staff) -> Self {
        crate::features::team::lead(self, staff)
    }

    /// Takes replies as they come, as the fifty-line loop does: no wrapper round the model, and no check of a reply.
    /// It is a baseline to measure by.
    pub fn plain(self) -> Self {
        self.with(|config| {
            config.checks.retain(|named| named.stage != Stage::Reply);
            (config.wrappers, config.has_standard_checks) = (Vec::new(), false);
        })
    }
}
