//! All that an agent is made of.

use std::sync::Arc;

use futures::future::join_all;
use loopwright_core::{Epoch, Limits, ModelInfo, ToolSpec};
use serde_json::Value;

use super::update::Watcher;
use crate::base::workspace::Workspace;
use crate::model::{Effort, Model, Profile};
use crate::seams::check::{Check, Stage};
use crate::seams::gate::{Approver, GateConfig};
use crate::seams::policy::Policy;

/// The name of what stands in for a model when a program makes a call itself.
pub(crate) const DIRECT: &str = "direct";

pub(crate) type Describe = dyn Fn(&Workspace) -> String + Send + Sync;
pub(crate) type Wrap = dyn Fn(Arc<dyn Model>) -> Arc<dyn Model> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Config {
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
    pub system: String,
    pub surroundings: Vec<Arc<Describe>>,
    /// In a sub-agent, how many of those are the main agent's.
    pub inherited_surroundings: Option<usize>,
    pub takes_snapshots: bool,
    pub limits: Limits,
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
        let is_same_model =
            before.models.first().is_some_and(|old| (&old.name, old.window) == (&models[0].name, models[0].window));
        let surroundings = if is_same_model && !before.surroundings.is_empty() && !self.surroundings.is_empty() {
            before.surroundings.clone()
        } else {
            let masked = self.gate.runs_commands().then(masked).flatten().map(|names| {
                format!("The sandbox masks the secrets in {names}. A command that needs them must set \"secrets\": true, which asks the user.")
            });
            let described = self.surroundings.iter().map(|describe| describe(workspace)).chain(masked);
            self.gate.secrets.redact(described.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n"))
        };
        let tools = tools.iter().map(|tool| ToolSpec::clone(tool)).collect();
        Epoch { models, system: self.gate.secrets.redact(self.system.clone()), surroundings, tools }
    }

    /// This agent as a sub-agent, with no more rights than `parent`, whose policy is now `policy`.
    pub fn under(&self, parent: &Self, policy: Policy) -> Self {
        let own = self.clone();
        let gate = GateConfig {
            policy: policy.narrowed(own.gate.policy.mode, &own.gate.policy.denied),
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
            ..own
        }
    }
}
