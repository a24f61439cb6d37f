//! For a second driver, whose runs are not in this machine's journal and whose effects may each run on another machine.
//!
//! Such a driver calls [`core::next`](crate::core::next) itself and stores the events where it likes. To perform an
//! effect, it folds the events so far into a [`Replica`], which has the same gate, sandbox and checks as a local run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use loopwright_core::{Effect, Record, State};
use tokio::sync::mpsc::unbounded_channel;
use tokio_util::sync::CancellationToken;

use crate::agent::opening::{self, Opening};
pub use crate::agent::spawner::CHILD;
use crate::agent::spawner::RemoteChild;
use crate::agent::{Agent, Prompt};
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::base::workspace::Workspace;
use crate::model::Scratch;
use crate::records::journal::{Journal, RunLog};
pub use crate::records::snapshot::{Depot, Mirror};
use crate::records::transcript::Transcript;
use crate::run::budget::Budget;
use crate::run::driver::Run;
use crate::run::executor::Executor;
use crate::run::invocation::{Invocation, RunSpec};
use crate::run::tree::Tree;
use crate::seams::gate::Approval;
use crate::seams::inbox::Inbox;

/// A run as far as some event. A clone is cheap, and goes its own way.
#[derive(Clone)]
pub struct Replica {
    spec: RunSpec,
    state: State,
    transcript: Arc<Transcript>,
    scratch: Scratch,
}

/// What a replica can be asked to do.
pub enum Work {
    /// Begin the run with a task.
    Open(Prompt),
    /// Take the answer to the question that the run waits for.
    Answer(Approval),
    /// Perform an effect.
    Perform(Effect),
    /// Finish a call with the outcome of the sub-agent that it started.
    Rejoin(String, Box<Outcome>),
}

/// What came of it.
pub enum Done {
    /// Events for the driver to store. The replica has not applied them.
    Events(Vec<Record>),
    /// The call starts this sub-agent with this task. The driver runs it, and then asks for [`Work::Rejoin`].
    Delegates(Box<Replica>, String),
}

/// What a task's sub-agents have used so far, which counts against its limits.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    /// Their steps.
    pub steps: u64,
    /// How many there have been in the whole tree.
    pub subagents: usize,
}

impl Replica {
    /// A run of `agent` with no events yet. `journal` only lends its folder, and `family` names a part of that.
    pub fn new(agent: &Agent, run: &str, workspace: &Path, (journal, family): (&Journal, &str)) -> Result<Self> {
        let mut spec = agent.conversation(run).0;
        (spec.agent.workspace, spec.agent.journal) = (Workspace::open(workspace)?, journal.clone());
        Arc::make_mut(&mut spec.agent.config).takes_snapshots = false;
        Ok(Self::of(RunSpec { family: Some(family.to_owned()), ..spec }))
    }

    fn of(mut spec: RunSpec) -> Self {
        spec.session.is_remote = true;
        Self { spec, state: State::default(), transcript: Arc::default(), scratch: Scratch::default() }
    }

    /// The run's id.
    pub fn run(&self) -> &str {
        &self.spec.id
    }

    /// Where the run stands.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The folder of results that were too big for the conversation. A file's name there stands for its content.
    pub fn spill_folder(&self) -> Result<PathBuf> {
        self.log().files()
    }

    /// Where to put the user's messages before a check, which delivers the first of them.
    pub fn inbox(&self) -> &Inbox {
        &self.spec.session.inbox
    }

    /// Moves on by one event.
    pub fn apply(&mut self, record: &Record) {
        self.state.apply(record);
        Arc::make_mut(&mut self.transcript).apply(record, &self.state);
    }

    fn log(&self) -> RunLog {
        let RunSpec { id, agent, family, .. } = &self.spec;
        RunLog::unheld(&agent.journal, id, family.as_ref().unwrap_or(id))
    }

    /// Does one piece of work. `stop` asks a running tool to finish early.
    pub async fn work(&self, work: Work, tally: Tally, stop: &CancellationToken) -> Result<Done> {
        let (mut spec, log, clock) = (self.spec.clone(), self.log(), Clock::start());
        let budget = Budget::new(spec.agent.config.limits, Some(&self.state));
        budget.count(tally.steps, tally.subagents);
        let tree = Tree::new(budget, spec.agent.config.watchers.clone(), &unbounded_channel().0);
        spec.lineage.iter_mut().for_each(|lineage| lineage.tree = tree.clone());
        let child = tree.state.get::<RemoteChild>();

        let invocation = Arc::new(Invocation { spec, tree, family: log.family().to_owned() });
        let run = Run { log, state: self.state.clone(), transcript: self.transcript.clone(), clock, invocation };
        let effect = match work {
            Work::Open(prompt) => return Self::open(&run, Opening::First(prompt), stop).await,
            Work::Answer(approval) => return Self::open(&run, Opening::Answer(approval), stop).await,
            Work::Perform(effect) => effect,
            Work::Rejoin(call, outcome) => {
                *child.outcome.lock() = Some(*outcome);
                Effect::Run(call)
            }
        };
        let mut executor = Executor::new(run.invocation.clone(), &run.log, clock, stop.child_token()).await?;
        executor.scratch = self.scratch.clone();
        executor.gate.refresh_tools(&run.transcript.memo(), run.transcript.window().size()).await;
        let event = executor.perform(effect, run.state.clone(), run.transcript.clone()).await;
        Ok(match child.wanted.lock().take() {
            Some((spec, task)) => Done::Delegates(Box::new(Self::of(spec)), task),
            None => Done::Events(vec![Record { event: event?, at: clock.now() }]),
        })
    }

    async fn open(run: &Run, opening: Opening, stop: &CancellationToken) -> Result<Done> {
        let is_new = matches!(opening, Opening::First(_));
        let before = if is_new { opening::preamble(&run.invocation.spec, &opening, &[])? } else { Vec::new() };
        let (_, events) = opening::open(run, opening, before, stop).await?;
        Ok(Done::Events(events.into_iter().map(|event| Record { event, at: run.clock.now() }).collect()))
    }
}
