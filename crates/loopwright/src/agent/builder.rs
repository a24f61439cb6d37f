//! Putting an agent together.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Limits, RunLimits, Verdict};
use serde_json::Value;

use super::Agent;
use crate::base::context::AnyContext;
use crate::base::error::{Error, Result};
use crate::base::workspace::Workspace;
use crate::model::repair::valid_name;
use crate::model::{Effort, Model};
use crate::records::journal::Journal;
use crate::records::transcript::Transcript;
use crate::run::config::{Config, NamedCheck};
use crate::run::invocation::Deployment;
use crate::run::update::Update;
use crate::seams::check::{Check, Stage};
use crate::seams::gate::{Approver, Guardrail, Rule};
use crate::seams::policy::Policy;
use crate::seams::tool::{ContextTool, Tool, Toolbox};

/// Gathers the parts of an [`Agent`].
#[must_use]
pub struct AgentBuilder<C = ()> {
    pub(crate) config: Config,
    workspace: PathBuf,
    journal: Option<Journal>,
    /// A name that was to be replaced or removed, and that no check has.
    unknown_check: Option<String>,
    context: PhantomData<fn(C)>,
}

impl AgentBuilder {
    /// Starts on an agent that is only the loop: unlike [`Agent::builder`], with no check and no wrapper round `model`.
    pub fn new(model: impl Model) -> Self {
        Self::from_config(Config::default()).model(model)
    }

    pub(super) fn from_config(config: Config) -> Self {
        Self { config, workspace: ".".into(), journal: None, unknown_check: None, context: PhantomData }
    }

    /// Has each conversation bring a `C`, for the agent's tools, instructions, rules and approver.
    pub fn context<C>(self) -> AgentBuilder<C> {
        let Self { config, workspace, journal, unknown_check, .. } = self;
        AgentBuilder { config, workspace, journal, unknown_check, context: PhantomData }
    }
}

impl<C> AgentBuilder<C> {
    pub(crate) fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.config);
        self
    }

    /// Names the agent. Each run records which agent had it, and a handoff goes by this name.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.with(|config| config.name = name.into())
    }

    /// Offers a [`Tool`] or a [`ContextTool`].
    pub fn tool(self, tool: impl Into<ContextTool<C>>) -> Self {
        self.with(|config| config.gate.tools.push(tool.into().0))
    }

    /// Offers several tools.
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.with(|config| config.gate.tools.extend(tools))
    }

    /// Offers the tools that a [`Toolbox`] has at each step. If they are many, the model finds them on demand.
    pub fn toolbox(self, toolbox: impl Toolbox) -> Self {
        self.with(|config| config.gate.toolboxes.push(Arc::new(toolbox)))
    }

    /// Of the tools and toolboxes so far, offers only the tools whose names `is_wanted`.
    pub fn retain_tools(mut self, is_wanted: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let (gate, is_wanted) = (&mut self.config.gate, Arc::new(is_wanted));
        gate.tools.retain(|tool| is_wanted(tool.name()));
        gate.toolboxes.iter_mut().for_each(|all| *all = Arc::new(Filtered(all.clone(), is_wanted.clone())));
        self
    }

    /// Adds a section to the system prompt.
    pub fn system(self, section: impl Into<String>) -> Self {
        let section = section.into();
        let gap = if self.config.system.is_empty() || section.is_empty() { "" } else { "\n\n" };
        self.with(|config| config.system = [&config.system, gap, &section].concat().into())
    }

    /// Adds facts that differ from run to run, such as [`prompt::surroundings`](crate::prompt::surroundings).
    /// They are gathered once for each run and model, so that its requests keep the same start.
    pub fn surroundings(self, describe: impl Fn(&Workspace) -> String + Send + Sync + 'static) -> Self {
        self.with(|config| config.surroundings.push(Arc::new(describe)))
    }

    /// Uses this model in place of those so far, and with its own window and cap on a reply.
    pub fn model(mut self, model: impl Model) -> Self {
        (self.config.context_window, self.config.max_output_tokens) = (None, None);
        // A sub-agent's other model may be another vendor's.
        (self.config.request.headers, self.config.request.extra_body) = Default::default();
        self.with(|config| config.models = vec![Arc::new(model)])
    }

    /// Puts a wrapper round each model: the fallbacks and those of sub-agents too. A later wrapper goes outside.
    pub fn wrap_models<M: Model>(self, wrap: impl Fn(Arc<dyn Model>) -> M + Send + Sync + 'static) -> Self {
        self.with(|config| config.wrappers.push(Arc::new(move |model| Arc::new(wrap(model)))))
    }

    /// Adds a model to go on with when those before it fail.
    pub fn fallback(self, model: impl Model) -> Self {
        self.with(|config| config.models.push(Arc::new(model)))
    }

    /// Sets the folder where tools work. The default is the current one.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: folder.into(), ..self }
    }

    /// Stores runs in `journal`. The default is a new one in memory.
    pub fn journal(self, journal: Journal) -> Self {
        Self { journal: Some(journal), ..self }
    }

    /// Records what each call changes in the files, with their old content, so that [`Journal::rewind`] can undo it.
    #[cfg(feature = "files")]
    pub fn snapshots(self) -> Self {
        self.with(|config| config.takes_snapshots = true)
    }

    /// Sets what each task may spend. The default is 100 steps.
    pub fn limits(self, limits: Limits) -> Self {
        self.with(|config| config.limits = limits)
    }

    /// Sets what all the tasks of one run may spend together.
    pub fn run_limits(self, limits: RunLimits) -> Self {
        self.with(|config| config.run_limits = limits)
    }

    /// Streams the model's words as they come. Without this, an agent with a [`Guardrail`] or a [`check`](Self::check)
    /// streams only answers, each in one piece once it is accepted.
    pub fn stream_unchecked(self) -> Self {
        self.with(|config| config.streams_unchecked = true)
    }

    /// Tells the model only that a tool failed, where the error came by `?` or a panic. `tracing` gets its text.
    pub fn hide_tool_errors(self) -> Self {
        self.with(|config| config.hides_tool_errors = true)
    }

    /// Sets what is allowed without a question. The default is [`Mode::Auto`](crate::Mode::Auto).
    pub fn policy(self, policy: Policy) -> Self {
        self.with(|config| config.gate.policy = policy)
    }

    /// Adds a rule at the gate.
    pub fn rule(self, rule: impl Rule) -> Self {
        self.with(|config| config.gate.rules.push(Arc::new(rule)))
    }

    /// Adds a guardrail.
    pub fn guardrail(self, guardrail: impl Guardrail) -> Self {
        self.with(|config| config.gate.guardrails.push(Arc::new(guardrail)))
    }

    /// Sets the human in the loop, who answers the gate's questions. Without one, a question pauses the task.
    pub fn approver(self, approver: impl Approver) -> Self {
        self.with(|config| config.approver = Some(Arc::new(approver)))
    }

    /// Adds a check between steps.
    pub fn check(self, check: impl Check) -> Self {
        self.with(|config| {
            config.checks.push(NamedCheck { name: String::new(), stage: Stage::Task, check: Arc::new(check) })
        })
    }

    /// Adds a check that is asked at `stage`, and that can be replaced or removed by its name.
    pub fn named_check(mut self, name: &str, stage: Stage, check: impl Check) -> Self {
        self.config.has_standard_checks &= stage == Stage::Task;
        self.with(|config| config.checks.push(NamedCheck { name: name.to_owned(), stage, check: Arc::new(check) }))
    }

    /// Puts `check` in the place of the one with this name, such as [`checks::COMPACTION`](crate::checks::COMPACTION).
    pub fn replace_check(mut self, name: &str, check: impl Check) -> Self {
        match self.config.checks.iter_mut().find(|named| named.name == name) {
            Some(named) => (named.check, self.config.has_standard_checks) = (Arc::new(check), false),
            None => self.unknown_check = Some(name.to_owned()),
        }
        self
    }

    /// Does without the check that has this name.
    pub fn remove_check(self, name: &str) -> Self {
        self.replace_check(name, |_: &Transcript| Verdict::GoOn)
    }

    /// Shows `watch` every update of every task, with the id of the run that it is about. It must not block.
    pub fn watch(self, watch: impl Fn(&str, &Update) + Send + Sync + 'static) -> Self {
        self.with(|config| config.watchers.push(Arc::new(watch)))
    }

    /// Keeps a key out of results, errors, the journal and commands' environments, as the models' keys are.
    pub fn secret(self, key: impl Into<String>) -> Self {
        self.with(|config| config.gate.secrets = config.gate.secrets.and([key]))
    }

    /// Sets how much the model reasons.
    pub fn effort(self, effort: Effort) -> Self {
        self.with(|config| config.effort = Some(effort))
    }

    /// Overrides what is known of the model's window, in tokens.
    pub fn context_window(self, tokens: u64) -> Self {
        self.with(|config| config.context_window = Some(tokens))
    }

    /// Overrides the cap on one reply, in tokens.
    pub fn max_output_tokens(self, tokens: u64) -> Self {
        self.with(|config| config.max_output_tokens = Some(tokens))
    }

    /// Stores the program's own settings with each run, as an [`Event::SettingsSaved`](crate::Event::SettingsSaved).
    pub fn settings(self, settings: Value) -> Self {
        self.with(|config| config.settings = Some(settings))
    }

    /// Checks the parts and makes the agent.
    pub fn build(self) -> Result<Agent<C>> {
        let mut config = self.config;
        let tools = &mut config.gate.tools;
        for partner in tools.iter().flat_map(|tool| tool.partners.clone()).collect::<Vec<_>>() {
            if tools.iter().all(|tool| tool.name() != partner.name()) {
                tools.push(partner);
            }
        }
        check_tools(&config.gate.tools)?;
        if let Some(name) = self.unknown_check {
            return Err(Error::usage(format!("no check is named {name:?}; the module `checks` has the names")));
        }
        config.check_numbers()?;
        check_handoffs(&config)?;
        let model_keys = config.models.iter().flat_map(|model| model.secrets());
        let tool_keys = config.gate.tools.iter().flat_map(|tool| tool.secrets().to_vec());
        let toolbox_keys = config.gate.toolboxes.iter().flat_map(|toolbox| toolbox.secrets());
        config.gate.secrets = config.gate.secrets.and(model_keys.chain(tool_keys).chain(toolbox_keys));
        config.settings.iter_mut().for_each(|settings| config.gate.secrets.redact_json(settings));
        let (workspace, journal) =
            (Workspace::open(self.workspace)?, self.journal.map_or_else(Journal::in_memory, Ok)?);
        Ok(Agent(Deployment { config: Arc::new(config), workspace, journal }, PhantomData))
    }
}

/// A part of a toolbox.
struct Filtered<F>(Arc<dyn Toolbox>, Arc<F>);

#[async_trait]
impl<F: Fn(&str) -> bool + Send + Sync + 'static> Toolbox for Filtered<F> {
    async fn tools(&self) -> Vec<Tool> {
        self.0.tools().await.into_iter().filter(|tool| self.1(tool.name())).collect()
    }

    async fn tools_for(&self, context: &AnyContext) -> Vec<Tool> {
        self.0.tools_for(context).await.into_iter().filter(|tool| self.1(tool.name())).collect()
    }

    fn secrets(&self) -> Vec<String> {
        self.0.secrets()
    }
}

fn check_handoffs(config: &Config) -> Result<()> {
    for (position, agent) in config.handoffs.iter().enumerate() {
        let is_taken =
            config.handoffs[..position].iter().any(|other| other.name == agent.name) || agent.name == config.name;
        if agent.name.is_empty() || is_taken {
            return Err(Error::usage("each agent of a handoff needs a name of its own; give it one with `name`"));
        }
    }
    Ok(())
}

/// Services refuse a whole request for one bad tool, in words that seldom say which.
fn check_tools(tools: &[Tool]) -> Result<()> {
    for (position, tool) in tools.iter().enumerate() {
        let name = &tool.spec().name;
        let problem = if valid_name(name) != *name {
            "has a name that services refuse; use 1 to 64 ASCII letters, digits, _ and -"
        } else if tools[..position].iter().any(|earlier| earlier.spec().name == *name) {
            "is offered twice; give each tool its own name"
        } else if tool.spec().parameters["type"] != "object" {
            "has arguments that are not an object; take a struct with named fields, which may have none"
        } else if let Some(why) = tool.schema.why_unenforced() {
            return Err(Error::usage(format!("the tool {name:?} {why}")));
        } else {
            continue;
        };
        return Err(Error::usage(format!("the tool {name:?} {problem}")));
    }
    Ok(())
}
