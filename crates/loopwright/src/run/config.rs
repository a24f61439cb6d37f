//! All that an agent is made of.

use std::sync::Arc;

use futures::future::join_all;
use loopwright_core::{Epoch, Limits, ModelInfo, RunLimits, ToolSpec};
use serde_json::Value;

use super::update::Watcher;
use crate::base::context::AnyContext;
use crate::base::schema::Parser;
use crate::base::workspace::Workspace;
use crate::model::{Effort, Model, Profile, RequestOptions};
use crate::seams::check::{Check, Stage};
use crate::seams::gate::{Approver, GateConfig};
use crate::seams::policy::{Mode, Policy};

/// The name of what stands in for a model when a program makes a call itself.
pub(crate) const DIRECT: &str = "direct";

pub(crate) type Describe = dyn Fn(&Workspace) -> String + Send + Sync;
/// `None` if the context is of another type.
pub(crate) type Instruct = dyn Fn(&AnyContext) -> Option<String> + Send + Sync;
pub(crate) type Wrap = dyn Fn(Arc<dyn Model>) -> Arc<dyn Model> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Config {
    pub name: String,
    /// The agents that its conversations can be handed to.
    pub handoffs: Vec<Arc<Config>>,
    /// The model, then its fallbacks.
    pub models: Vec<Arc<dyn Model>>,
    /// The innermost first.
    pub wrappers: Vec<Arc<Wrap>>,
    pub gate: GateConfig,
    pub approver: Option<Arc<dyn Approver>>,
    pub checks: Vec<NamedCheck>,
    /// The checks before and after the program's own are the standard ones, which replay can ask again.
    pub has_standard_checks: bool,
    pub watchers: Vec<Arc<Watcher>>,
    pub system: Arc<str>,
    pub instructions: Vec<Arc<Instruct>>,
    pub surroundings: Vec<Arc<Describe>>,
    /// In a sub-agent, how many of those are the main agent's.
    pub inherited_surroundings: Option<usize>,
    pub takes_snapshots: bool,
    pub limits: Limits,
    pub run_limits: RunLimits,
    pub request: RequestOptions,
    /// Reads the task's answer as the type that the program asked for.
    pub answer_parser: Option<Parser>,
    pub streams_unchecked: bool,
    pub hides_tool_errors: bool,
    /// Rules or toolboxes look at the context.
    pub gate_needs_context: bool,
    pub effort: Option<Effort>,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub settings: Option<Value>,
}

#[derive(Clone)]
pub(crate) struct NamedCheck {
    pub name: String,
    pub stage: Stage,
    pub check: Arc<dyn Check>,
}

impl Config {
    pub fn is_direct(&self) -> bool {
        self.models[0].name() == DIRECT
    }

    /// Whether the model's words are kept from the stream until the checks and guardrails have accepted them.
    pub fn holds_answers(&self) -> bool {
        let holds = |named: &NamedCheck| named.stage == Stage::Task && named.check.holds_stream();
        let can_stop_one = !self.gate.guardrails.is_empty() || self.checks.iter().any(holds);
        can_stop_one && !self.streams_unchecked
    }

    /// The agent of this name among those that this one hands off to, with no more rights than this one.
    pub fn successor(&self, name: &str) -> Option<Self> {
        let own = self.handoffs.iter().find(|agent| agent.name == name)?;
        Some(Self {
            limits: self.limits,
            run_limits: self.run_limits,
            settings: self.settings.clone(),
            ..own.under(self, self.gate.policy.clone())
        })
    }

    /// Each model inside its wrappers, with what is known of it.
    pub async fn wrapped_models(&self) -> Vec<(Arc<dyn Model>, Profile)> {
        let wrapped =
            self.models.iter().map(|model| self.wrappers.iter().fold(model.clone(), |inner, wrap| wrap(inner)));
        join_all(wrapped.map(|model| async move { (model.clone(), model.profile().await) })).await
    }

    pub fn model_info(&self, (model, profile): &(Arc<dyn Model>, Profile)) -> ModelInfo {
        ModelInfo {
            name: model.name().to_owned(),
            window: self.context_window.unwrap_or(profile.window),
            max_output: self.max_output_tokens.unwrap_or(profile.max_output),
        }
    }

    /// The head of the requests that follow the epoch `before`.
    pub fn epoch(
        &self,
        models: Vec<ModelInfo>,
        tools: &[Arc<ToolSpec>],
        workspace: &Workspace,
        before: &Epoch,
        masked: impl FnOnce() -> Option<String>,
    ) -> Epoch {
        // Describing the surroundings again would lose the prompt cache. Another model has none, and may have less room.
        let is_same_model = before.agent == self.name
            && before.models.first().is_some_and(|old| (&old.name, old.window) == (&models[0].name, models[0].window));
        let surroundings = if is_same_model && !before.surroundings.is_empty() && !self.surroundings.is_empty() {
            before.surroundings.clone()
        } else {
            let is_sandboxed = self.gate.policy.mode != Mode::Full && self.gate.runs_commands();
            let masked = is_sandboxed.then(masked).flatten().map(|names| {
                format!("The sandbox masks the secrets in {names}. A command that needs them must set \"secrets\": true, which asks the user.")
            });
            let described = self.surroundings.iter().map(|describe| describe(workspace)).chain(masked);
            self.gate.secrets.redact(described.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n"))
        };
        let tools = tools.iter().map(|tool| ToolSpec::clone(tool)).collect();
        let (system, agent) = (self.gate.secrets.redact(self.system.to_string()), self.name.clone());
        Epoch { models, system, surroundings, tools, instructions: String::new(), agent }
    }

    /// This agent as a sub-agent, with no more rights than `parent`, whose policy is now `policy`.
    pub fn under(&self, parent: &Self, policy: Policy) -> Self {
        let own = self.clone();
        let gate = GateConfig {
            policy: policy.under(&own.gate.policy),
            rules: [parent.gate.rules.clone(), own.gate.rules].concat(),
            guardrails: [parent.gate.guardrails.clone(), own.gate.guardrails].concat(),
            secrets: parent.gate.secrets.and(own.gate.secrets.keys()),
            ..own.gate
        };
        Self {
            gate,
            approver: parent.approver.clone(),
            takes_snapshots: parent.takes_snapshots,
            limits: Limits { steps: own.limits.steps, retries: own.limits.retries, seconds: None, ..parent.limits },
            settings: None,
            streams_unchecked: parent.streams_unchecked,
            hides_tool_errors: parent.hides_tool_errors || own.hides_tool_errors,
            gate_needs_context: parent.gate_needs_context || own.gate_needs_context,
            ..own
        }
    }
}
