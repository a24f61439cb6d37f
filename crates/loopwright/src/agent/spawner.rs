//! Starting sub-agents from a tool or a check. A child has a fresh context and a run of its own, and never more rights
//! or budget than its parent.

use std::sync::Arc;

use loopwright_core::{Charge, Ending, Event, Limit, Limits, Parent, Record};
use parking_lot::Mutex;
use serde_json::Value;

use super::opening::Opening;
use super::{Agent, AgentBuilder, Conversation, Task};
use crate::base::error::Error;
use crate::base::outcome::Outcome;
use crate::base::text::fingerprint;
use crate::base::tool_error::ToolError;
use crate::base::workspace::Workspace;
use crate::records::journal::child_id;
use crate::run::invocation::{Deployment, Invocation, Lineage, RunSpec};
use crate::run::update::Update;
use crate::seams::check::Stage;
use crate::seams::gate::GateConfig;
use crate::seams::scope::{Scope, Session, Suspension};

/// The main agent's children can have children, and those cannot.
pub const DEEPEST: usize = 2;

/// The key under which a call notes the id of a sub-agent that another driver ran for it.
pub const CHILD: &str = "child";

/// The agent that a [`Scope`] belongs to, as the parent of sub-agents.
#[derive(Clone)]
pub struct Spawner {
    scope: Scope,
    parent: Arc<Invocation>,
}

/// A sub-agent that outlasts the call that starts it. Note this with the call, to find the same run after a crash.
#[derive(Debug, Clone)]
pub struct Child {
    /// What the user knows it by.
    pub name: String,
    /// Its run: [`Spawner::child_id`], with a suffix if the call starts several.
    pub run: String,
    /// The id of the call.
    pub call: String,
    /// Where it works, if not in its parent's workspace.
    pub workspace: Option<Workspace>,
}

/// Where a call leaves its sub-agent for a driver elsewhere, and later finds the outcome.
#[derive(Default)]
pub(crate) struct RemoteChild {
    pub wanted: Mutex<Option<(RunSpec, String)>>,
    pub outcome: Mutex<Option<Outcome>>,
}

impl Spawner {
    /// The spawner of the agent whose call or check this is.
    pub fn of(scope: &Scope) -> Self {
        let parent = scope.run().invocation.clone().downcast().expect("the executor makes every scope");
        Self { scope: scope.clone(), parent }
    }

    /// How many agents stand above the parent.
    pub fn depth(&self) -> usize {
        self.parent.spec.lineage.as_ref().map_or(0, |lineage| lineage.depth)
    }

    /// What the parent's task may spend in all.
    pub fn limits(&self) -> Limits {
        self.parent.config().limits
    }

    /// Starts on an agent like the parent, with its models, prompt, toolboxes, policy and inherited checks. It has none
    /// of the parent's tools, nor the surroundings that only the parent was given as a sub-agent.
    pub fn builder(&self) -> AgentBuilder {
        let mut config = self.parent.config().clone();
        let (toolboxes, secrets) = (config.gate.toolboxes, config.gate.secrets);
        config.gate = GateConfig { toolboxes, secrets, policy: self.scope.policy(), ..GateConfig::default() };
        (config.name, config.handoffs, config.run_limits) = Default::default();
        (config.request.tool_choice, config.answer_parser) = (None, None);
        config.checks.retain(|named| named.stage != Stage::Task || named.check.is_inherited());
        config.surroundings.truncate(*config.inherited_surroundings.get_or_insert(config.surroundings.len()));
        AgentBuilder::from_config(config).workspace(self.scope.workspace().root()).journal(self.scope.journal().clone())
    }

    /// Has `agent` do `task` as this call's child, and gives its answer. It is named `role` and a number.
    ///
    /// Declare only that the tool [reads the workspace](crate::Tool::reads_the_workspace), because the child's own
    /// calls pass the gate. Children then run side by side, and after a crash or a question the call runs again,
    /// finds its child and takes it up.
    pub async fn delegate<C>(&self, agent: &Agent<C>, role: &str, task: String) -> Result<String, ToolError> {
        let scope = &self.scope;
        // An agent with no tools can go no deeper itself.
        if self.depth() >= DEEPEST && !agent.0.config.gate.tools.is_empty() {
            return Err(ToolError::new("Sub-agents cannot be nested any deeper. Do this yourself."));
        }
        if self.parent.spec.session.is_remote {
            return self.delegate_remotely(agent, role, task);
        }
        let unfinished = format!("unfinished {}", fingerprint(format!("{role} {task}").as_bytes()));
        let run = match scope.recall(&unfinished) {
            Some(Value::String(run)) => run,
            _ => self.child_id(),
        };
        let name = match scope.journal().load(&run).await.ok().and_then(|records| records.into_iter().next()) {
            Some(Record { event: Event::RunStarted { parent: Some(parent), .. }, .. }) => parent.agent,
            _ => format!("{role}-{}", self.admit()?),
        };

        let child = Child { name, run: run.clone(), call: scope.call_id().to_owned(), workspace: None };
        let running = Task::spawn(self.conversation(agent, child).0, Opening::Rejoin(task.into()));
        let outcome = match running.stopped_by(scope.stop().clone()).await {
            Err(error @ (Error::Store { .. } | Error::Lost(_))) => return self.suspend(Suspension::Store(error)),
            Ok(Outcome { ending: Ending::Waiting { question, .. }, .. }) => {
                scope.note(unfinished, run);
                return self.suspend(Suspension::Question(question));
            }
            ended => ended?,
        };

        let is_over_its_own_limit =
            outcome.ending == Ending::Limit { limit: Limit::Steps } && outcome.steps >= outcome.limits.steps;
        let can_go_on = !is_over_its_own_limit && !matches!(outcome.ending, Ending::Answered | Ending::Stuck { .. });
        scope.note(unfinished, can_go_on.then_some(run));
        report(outcome, can_go_on)
    }

    /// Under another driver the call runs twice: to describe its child, and to report on it. The child's limits are
    /// all that is left of the budget, which that driver shares out.
    fn delegate_remotely<C>(&self, agent: &Agent<C>, role: &str, task: String) -> Result<String, ToolError> {
        let (scope, remote) = (&self.scope, self.scope.task_state::<RemoteChild>());
        if let Some(outcome) = remote.outcome.lock().take() {
            for line in outcome.bill.lines() {
                scope.charge(Charge { agent: line.agent.clone().or(Some(role.to_owned())), ..line.clone() });
            }
            scope.note(CHILD, outcome.run.clone());
            return report(outcome, false);
        }
        let name = format!("{role}-{}", self.admit()?);
        let child = Child { name, run: self.child_id(), call: scope.call_id().to_owned(), workspace: None };
        let Conversation(mut spec) = self.conversation(agent, child);
        let limits = &mut Arc::make_mut(&mut spec.agent.config).limits;
        *limits = Limits { steps: limits.steps.min(scope.budget().steps), seconds: None, ..scope.budget() };
        *remote.wanted.lock() = Some((spec, task));
        self.suspend(Suspension::Store(Error::usage("a sub-agent must run first")))
    }

    fn suspend(&self, why: Suspension) -> Result<String, ToolError> {
        self.scope.outputs().suspension = Some(why);
        Err(ToolError::new("The sub-agent is not done. The same call again has it go on."))
    }

    /// The id of the run that this call starts. It is the same when the call runs again after a crash.
    pub fn child_id(&self) -> String {
        let (call, replied_at) = &self.scope.step().call;
        child_id(self.scope.run_id(), (call, *replied_at))
    }

    /// Counts one more sub-agent against the task's cap of 64, and gives its number.
    pub fn admit(&self) -> Result<usize, ToolError> {
        self.parent.tree.budget.admit()
    }

    /// The conversation of a child that is given its tasks by the caller. They stop when the main agent's task does.
    pub fn conversation<C>(&self, agent: &Agent<C>, Child { name, run, call, workspace }: Child) -> Conversation {
        let Invocation { spec, tree, family, .. } = &*self.parent;
        let workspace = workspace.unwrap_or_else(|| spec.agent.workspace.clone());
        let parent = Parent { run: spec.id.clone(), call, agent: name };
        let (parent_config, parent_policy) = (spec.agent.config.clone(), self.scope.policy());
        let spec = RunSpec {
            id: run,
            agent: Deployment { workspace, ..spec.agent.clone() },
            session: Session::new(spec.session.context.clone(), Default::default()),
            options: Arc::default(),
            family: Some(family.clone()),
            lineage: Some(Lineage {
                tree: tree.clone(),
                parent,
                depth: self.depth() + 1,
                parent_config,
                parent_policy,
            }),
        };
        Conversation(spec).with_agent(agent)
    }

    /// Does `work` in the background, until the main agent's task ends or pauses.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let tree = &self.parent.tree;
        tree.members.spawn(tree.ending.clone().run_until_cancelled_owned(work));
    }

    /// Shows `watch` each event of the main agent and its sub-agents, with its run's id, once it is committed and
    /// before that run goes on. It must not block.
    pub fn watch(&self, watch: impl Fn(&str, &Event) + Send + Sync + 'static) {
        self.parent.tree.watchers.write().push(Arc::new(move |run: &str, update: &Update| {
            if let Update::Event(record) = if let Update::Child(child) = update { &child.update } else { update } {
                watch(run, &record.event);
            }
        }));
    }
}

fn report(outcome: Outcome, can_go_on: bool) -> Result<String, ToolError> {
    let Some(problem) = outcome.problem() else { return Ok(outcome.text) };
    let advice = if can_go_on { "The same call again has it go on." } else { "Do the rest yourself, or split it up." };
    Err(ToolError::new(format!("Incomplete: the sub-agent stopped ({problem}). {advice}\n{}", outcome.text).trim_end()))
}
