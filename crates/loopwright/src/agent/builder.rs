//! Putting an agent together.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;

use loopwright_core::Limits;
use serde_json::Value;

use super::{Agent, Describe, Setup, Update, Watch};
use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::base::workspace::Workspace;
use crate::features::checks::Check;
use crate::features::hook::Hook;
use crate::model::{Effort, Model};
use crate::records::journal::Journal;
use crate::seams::gate::{Approver, Rule};
use crate::seams::policy::Policy;
use crate::seams::tool::{ContextTool, Tool, Toolbox};

/// Gathers the parts of an [`Agent`].
#[must_use]
pub struct AgentBuilder<C = ()> {
    parts: Parts,
    context: PhantomData<fn(C)>,
}

#[derive(Default)]
struct Parts {
    models: Vec<Arc<dyn Model>>,
    tools: Vec<Tool>,
    system: Vec<String>,
    toolboxes: Vec<Arc<dyn Toolbox>>,
    watchers: Vec<Arc<Watch>>,
    surroundings: Vec<Arc<Describe>>,
    rules: Vec<Arc<dyn Rule>>,
    hooks: Vec<Arc<dyn Hook>>,
    checks: Vec<Arc<dyn Check>>,
    approver: Option<Arc<dyn Approver>>,
    policy: Policy,
    secrets: Vec<String>,
    workspace: Option<PathBuf>,
    journal: Option<Journal>,
    takes_snapshots: bool,
    is_plain: bool,
    limits: Limits,
    effort: Option<Effort>,
    context_window: Option<u64>,
    max_output_tokens: Option<u64>,
    settings: Option<Value>,
}

impl AgentBuilder {
    pub(super) fn new(model: impl Model) -> Self {
        Self { parts: Parts { models: vec![Arc::new(model)], ..Parts::default() }, context: PhantomData }
    }

    /// Has each conversation bring a `C`, which the agent's [`ContextTool`]s are handed.
    pub fn context<C>(self) -> AgentBuilder<C> {
        AgentBuilder { parts: self.parts, context: PhantomData }
    }
}

impl<C> AgentBuilder<C> {
    fn with(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(&mut self.parts);
        self
    }

    /// Offers a [`Tool`] or a [`ContextTool`].
    pub fn tool(self, tool: impl Into<ContextTool<C>>) -> Self {
        self.with(|parts| parts.tools.push(tool.into().0))
    }

    /// Offers several tools.
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.with(|parts| parts.tools.extend(tools))
    }

    /// Offers the tools that a [`Toolbox`] has at each step. If they are many, the model finds them on demand.
    pub fn toolbox(self, toolbox: impl Toolbox) -> Self {
        self.with(|parts| parts.toolboxes.push(Arc::new(toolbox)))
    }

    /// Adds a section to the system prompt.
    pub fn system(self, section: impl Into<String>) -> Self {
        self.with(|parts| parts.system.push(section.into()))
    }

    /// Adds facts that differ from run to run, such as [`prompt::surroundings`](crate::prompt::surroundings).
    /// They are gathered once for each run, so that its requests keep the same start.
    pub fn surroundings(self, describe: impl Fn(&Workspace) -> String + Send + Sync + 'static) -> Self {
        self.with(|parts| parts.surroundings.push(Arc::new(describe)))
    }

    /// Adds a model to go on with when those before it fail.
    pub fn fallback(self, model: impl Model) -> Self {
        self.with(|parts| parts.models.push(Arc::new(model)))
    }

    /// Sets the folder where tools work. The default is the current one.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        self.with(|parts| parts.workspace = Some(folder.into()))
    }

    /// Stores runs in `journal`. The default is a new one in memory.
    pub fn journal(self, journal: Journal) -> Self {
        self.with(|parts| parts.journal = Some(journal))
    }

    /// Saves the files around each call that changes things, so that [`Journal::rewind`] can put them back.
    pub fn snapshots(self) -> Self {
        self.with(|parts| parts.takes_snapshots = true)
    }

    /// Takes replies as they come, as the fifty-line loop does: no repair and no reminder. It is a baseline to measure by.
    pub fn plain(self) -> Self {
        self.with(|parts| parts.is_plain = true)
    }

    /// Sets what each task may spend. The default is 100 steps.
    pub fn limits(self, limits: Limits) -> Self {
        self.with(|parts| parts.limits = limits)
    }

    /// Sets what is allowed without a question. The default is [`Mode::Auto`](crate::Mode::Auto).
    pub fn policy(self, policy: Policy) -> Self {
        self.with(|parts| parts.policy = policy)
    }

    /// Adds a rule at the gate.
    pub fn rule(self, rule: impl Rule) -> Self {
        self.with(|parts| parts.rules.push(Arc::new(rule)))
    }

    /// Adds a hook.
    pub fn hook(self, hook: impl Hook) -> Self {
        self.with(|parts| parts.hooks.push(Arc::new(hook)))
    }

    /// Sets who answers the gate's questions. Without one, a question pauses the task.
    pub fn approver(self, approver: impl Approver) -> Self {
        self.with(|parts| parts.approver = Some(Arc::new(approver)))
    }

    /// Adds a check between steps.
    pub fn check(self, check: impl Check) -> Self {
        self.with(|parts| parts.checks.push(Arc::new(check)))
    }

    /// Shows `watch` every update of every task, with the id of the run that it is about. It must not block.
    pub fn watch(self, watch: impl Fn(&str, &Update) + Send + Sync + 'static) -> Self {
        self.with(|parts| parts.watchers.push(Arc::new(watch)))
    }

    /// Keeps a key out of results, errors, the journal and commands' environments, as the models' keys are.
    pub fn secret(self, key: impl Into<String>) -> Self {
        self.with(|parts| parts.secrets.push(key.into()))
    }

    /// Sets how much the model reasons.
    pub fn effort(self, effort: Effort) -> Self {
        self.with(|parts| parts.effort = Some(effort))
    }

    /// Overrides what is known of the model's window, in tokens.
    pub fn context_window(self, tokens: u64) -> Self {
        self.with(|parts| parts.context_window = Some(tokens))
    }

    /// Overrides the cap on one reply, in tokens.
    pub fn max_output_tokens(self, tokens: u64) -> Self {
        self.with(|parts| parts.max_output_tokens = Some(tokens))
    }

    /// Stores the program's own settings with each run, as an [`Event::SettingsSaved`](crate::Event::SettingsSaved).
    pub fn settings(self, settings: Value) -> Self {
        self.with(|parts| parts.settings = Some(settings))
    }

    /// Checks the parts and makes the agent.
    pub fn build(self) -> Result<Agent<C>> {
        let mut parts = self.parts;
        check_tools(&parts.tools)?;
        if parts.context_window == Some(0) || parts.max_output_tokens == Some(0) {
            return Err(Error::usage("the context window and the cap on a reply must be at least 1 token"));
        }
        if parts.limits.cost_usd.is_some_and(|cap| !cap.is_finite() || cap < 0.0) {
            return Err(Error::usage("the limit on cost must be a number of dollars, 0 or more"));
        }
        let model_keys = parts.models.iter().flat_map(|model| model.secrets());
        let tool_keys = parts.tools.iter().flat_map(|tool| tool.secrets.clone());
        let toolbox_keys = parts.toolboxes.iter().flat_map(|toolbox| toolbox.secrets());
        let secrets = Secrets::new(model_keys.chain(tool_keys).chain(toolbox_keys).chain(parts.secrets));
        parts.settings.iter_mut().for_each(|settings| secrets.redact_json(settings));
        let setup = Setup {
            secrets,
            workspace: Workspace::open(parts.workspace.unwrap_or(".".into()))?,
            journal: parts.journal.map_or_else(Journal::in_memory, Ok)?,
            system: parts.system.join("\n\n"),
            models: parts.models,
            tools: parts.tools,
            toolboxes: parts.toolboxes,
            watchers: parts.watchers,
            is_plain: parts.is_plain,
            depth: 0,
            surroundings: parts.surroundings,
            rules: parts.rules,
            hooks: parts.hooks,
            checks: parts.checks,
            approver: parts.approver,
            policy: parts.policy,
            takes_snapshots: parts.takes_snapshots,
            limits: parts.limits,
            effort: parts.effort,
            context_window: parts.context_window,
            max_output_tokens: parts.max_output_tokens,
            settings: parts.settings,
        };
        Ok(Agent { setup: Arc::new(setup), context: PhantomData })
    }
}

/// Services refuse a whole request for one bad tool, in words that seldom say which.
fn check_tools(tools: &[Tool]) -> Result<()> {
    for (position, tool) in tools.iter().enumerate() {
        let name = &tool.spec().name;
        let problem = if crate::model::repair::valid_name(name) != *name {
            "has a name that services refuse; use 1 to 64 ASCII letters, digits, _ and -"
        } else if tools[..position].iter().any(|earlier| earlier.spec().name == *name) {
            "is offered twice; give each tool its own name"
        } else if tool.spec().parameters["type"] != "object" {
            "has arguments that are not an object; take a struct with named fields, which may have none"
        } else {
            continue;
        };
        return Err(Error::usage(format!("the tool {name:?} {problem}")));
    }
    Ok(())
}
