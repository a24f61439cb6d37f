//! Sub-agents: a task for a child with a fresh context and its own run. Only its answer comes back.
//!
//! A child is a tool call. The call declares only that it reads, because the child's own calls pass a gate of their
//! own. So children run side by side, and after a crash the call runs again, finds its child and takes it up.

mod role;
mod staff;

use std::sync::Arc;

use crate::outlets::replica::Handover;
use loopwright::core::{Charge, Parent};
use loopwright::{Ending, Event, Limit};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use role::Role;
pub use staff::Staff;

use crate::agent::{Kin, Opening, Seat, Setup};
use crate::records::journal::child_id;
use crate::seams::scope::Suspension;
use loopwright::text::fingerprint;
use loopwright::{Agent, Conversation, Error, Limits, Outcome, Policy, Scope, Task, Tool, ToolError};

/// The main agent's children can have children, and those cannot.
const DEEPEST: usize = 2;

#[derive(Deserialize, JsonSchema)]
struct Brief {
    /// All that it needs to know: it sees nothing else
    task: String,
}

impl<C> Agent<C> {
    /// This agent as a tool for another. It works in its caller's workspace and journal, within its caller's rights
    /// and budget.
    pub fn as_tool(&self, name: &str, description: &str) -> Tool {
        let (own, label) = (self.setup.clone(), name.to_owned());
        let run = move |Brief { task }, scope: Scope| {
            let setup = adopted(Setup::clone(&own), scope.seat().setup(), scope.gate().policy());
            let label = label.clone();
            async move { run_child(&label, setup, task, &scope).await }
        };
        let tool = Tool::scoped(name, description, run).reads_the_workspace();
        self.setup.secrets.keys().fold(tool, Tool::secret)
    }
}

/// `own`, with no more rights than its parent, whose policy is now `policy`.
fn adopted(own: Setup, parent: &Setup, policy: Policy) -> Setup {
    Setup {
        policy: policy.narrowed(own.policy.mode, &own.policy.denied),
        rules: [parent.rules.clone(), own.rules].concat(),
        hooks: [parent.hooks.clone(), own.hooks].concat(),
        secrets: parent.secrets.and(&own.secrets),
        approver: parent.approver.clone(),
        workspace: parent.workspace.clone(),
        journal: parent.journal.clone(),
        takes_snapshots: parent.takes_snapshots,
        limits: Limits { steps: own.limits.steps, retries: own.limits.retries, seconds: None, ..parent.limits },
        settings: None,
        depth: parent.depth + 1,
        ..own
    }
}

/// The conversation of a sub-agent of `seat`'s.
pub(crate) fn conversation(seat: &Seat, setup: Setup, run: String, call: String, agent: String) -> Conversation {
    let kin = Kin { tree: seat.tree.clone(), parent: Parent { run: seat.run().to_owned(), call, agent } };
    Conversation::new(Arc::new(setup), run, seat.conversation.context.clone()).among(kin, seat.family.clone())
}

async fn run_child(role: &str, setup: Setup, task: String, scope: &Scope) -> Result<String, ToolError> {
    let (seat, (call, replied_at)) = (scope.seat(), &scope.setting().call);
    if setup.depth > DEEPEST {
        return Err(ToolError::new("Sub-agents cannot be nested any deeper. Do this yourself."));
    }
    if let Some(handover) = &seat.conversation.handover {
        return hand_over(role, setup, task, scope, handover);
    }
    let unfinished = format!("unfinished {}", fingerprint(format!("{role} {task}").as_bytes()));
    let run = match scope.recall(&unfinished) {
        Some(Value::String(run)) => run,
        _ => child_id(seat.run(), (call, *replied_at)),
    };
    let agent = match setup.journal.records(&run).ok().and_then(|records| records.into_iter().next()) {
        Some(loopwright::Record { event: Event::RunStarted { parent: Some(parent), .. }, .. }) => parent.agent,
        _ => format!("{role}-{}", seat.tree.admit()?),
    };

    let child = Task::spawn(conversation(seat, setup, run.clone(), call.clone(), agent), Opening::Rejoin(task.into()));
    let ended = child.stopped_by(scope.stop().clone()).await;
    let outcome = match ended {
        Err(error @ Error::Store { .. }) => return suspend(scope, Suspension::Store(error)),
        Ok(Outcome { ending: Ending::Waiting { question, .. }, .. }) => {
            scope.note(unfinished, run);
            return suspend(scope, Suspension::Question(question));
        }
        ended => ended?,
    };

    let is_over_its_own_limit =
        outcome.ending == Ending::Limit { limit: Limit::Steps } && outcome.steps >= outcome.limits.steps;
    let can_go_on = !is_over_its_own_limit && !matches!(outcome.ending, Ending::Answered | Ending::Stuck { .. });
    scope.note(unfinished, can_go_on.then_some(run));
    report(outcome, can_go_on)
}

fn report(outcome: Outcome, can_go_on: bool) -> Result<String, ToolError> {
    let Some(problem) = outcome.problem() else { return Ok(outcome.text) };
    let advice = if can_go_on { "The same call again has it go on." } else { "Do the rest yourself, or split it up." };
    Err(ToolError::new(format!("Incomplete: the sub-agent stopped ({problem}). {advice}\n{}", outcome.text).trim_end()))
}

/// Under another driver the call runs twice: to describe its child, and to report on it. The child gets all that is
/// left of the budget, so that driver runs one at a time.
fn hand_over(role: &str, setup: Setup, task: String, scope: &Scope, handover: &Handover) -> Result<String, ToolError> {
    let (seat, (call, replied_at)) = (scope.seat(), &scope.setting().call);
    if let Some(outcome) = handover.outcome.clone() {
        for line in outcome.bill.lines() {
            scope.charge(Charge { agent: line.agent.clone().or(Some(role.to_owned())), ..line.clone() });
        }
        scope.note(crate::outlets::replica::CHILD, outcome.run.clone());
        return report(outcome, false);
    }
    let limits = Limits { steps: setup.limits.steps.min(seat.tree.steps_left()), seconds: None, ..scope.budget() };
    let (run, agent) = (child_id(seat.run(), (call, *replied_at)), format!("{role}-{}", seat.tree.admit()?));
    let child = conversation(seat, Setup { limits, ..setup }, run, call.clone(), agent);
    *handover.child.lock() = Some((child, task));
    suspend(scope, Suspension::Store(Error::usage("a sub-agent must run first")))
}

fn suspend(scope: &Scope, why: Suspension) -> Result<String, ToolError> {
    scope.outputs().suspension = Some(why);
    Err(ToolError::new("The sub-agent is not done. The same call again has it go on."))
}
