//! Features as methods of an agent and its builder. They are declared up here so that the floors below need not know
//! of any feature.

use std::sync::Arc;

use crate::agent::{Agent, AgentBuilder};
use crate::features::hook::{Hook, Hooked};
use crate::features::subagent::{self, Staff};
use crate::features::{defaults, team};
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

impl<C> AgentBuilder<C> {
    /// Adds a hook.
    pub fn hook(self, hook: impl Hook) -> Self {
        let hook = Hooked(Arc::new(hook));
        self.guardrail(hook.clone()).check(hook)
    }

    /// Makes the agent the lead of a team, whose teammates are made from `staff`.
    pub fn team(self, staff: Staff) -> Self {
        team::lead(self, staff)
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
