//! For a second driver, whose runs are not in this machine's journal and whose effects may each run on another machine.
//!
//! Such a driver calls [`core::next`](crate::core::next) itself and stores the events where it likes. To perform an
//! effect, it folds the events so far into a [`Replica`], which has the same gate, sandbox and checks as a local run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use loopwright_core::{Effect, Event, Record, State};
use tokio::sync::mpsc::unbounded_channel;
use tokio_util::sync::CancellationToken;

use crate::agent::opening::{self, Opening};
pub use crate::agent::spawner::CHILD;
use crate::agent::spawner::RemoteChild;
use crate::agent::{Conversation, Prompt, answering};
use crate::base::error::{Error, Result};
use crate::base::outcome::Outcome;
use crate::base::workspace::Workspace;
use crate::model::Scratch;
use crate::records::journal::{Journal, RunLog};
use crate::records::questions::Questions;
#[cfg(feature = "files")]
pub use crate::records::snapshot::{Depot, Mirror};
use crate::records::transcript::Transcript;
use crate::run::budget::Budget;
use crate::run::executor::Executor;
use crate::run::held::Run;
use crate::run::invocation::{Invocation, RunSpec};
use crate::run::options::Options;
use crate::run::tree::Tree;
use crate::seams::gate::Answer;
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
    /// Begin a task: the first, or a further one.
    Open(Prompt, Box<Options>),
    /// Take the answer to a question that the run waits for, with the question that the answerer has seen.
    Answer(Answer, String),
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
    /// How many others start beside the call's sub-agent. They share what is left of the budget evenly.
    #[serde(default)]
    pub siblings: u32,
}

impl Replica {
    /// The run of `conversation`, with no events yet. `journal` only lends its folder, and `family` names a part of that.
    pub fn new(conversation: Conversation, workspace: &Path, (journal, family): (&Journal, &str)) -> Result<Self> {
        let mut spec = conversation.0;
        (spec.agent.workspace, spec.agent.journal) = (Workspace::open(workspace)?, journal.clone());
        Arc::make_mut(&mut spec.agent.config).takes_snapshots = false;
        Ok(Self::of(RunSpec { family: Some(family.to_owned()), ..spec }))
    }

    fn of(mut spec: RunSpec) -> Self {
        (spec.session.is_remote, spec.session.inbox) = (true, Inbox::default());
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
        let mut run = Run::new(self.log(), self.state.clone(), self.transcript.clone());
        let mut spec = self.spec.clone();
        let (opening, effect, outcome) = match work {
            Work::Open(prompt, options) => {
                spec.options = options.into();
                (Some(Opening::Next(prompt)), None, None)
            }
            Work::Answer(_, shown) if self.transcript.questions().waiting().iter().all(|it| it.call != shown) => {
                return Err(Error::Stale(format!("run {} no longer waits for call {shown}", self.run())));
            }
            Work::Answer(answer, shown) => (Some(Opening::Answer(answer, Some(shown))), None, None),
            Work::Perform(effect) => (None, Some(effect), None),
            Work::Rejoin(call, outcome) => (None, Some(Effect::Run(call)), Some(*outcome)),
        };
        if let Some(opening) = opening.as_ref().filter(|_| self.state.now() == 0) {
            opening::preamble(&self.spec, opening, &[])?.into_iter().for_each(|event| _ = run.stage(event));
        }
        let opening = opening.map(|opening| opening::prepare(opening, &mut run)).transpose()?;
        let mut executor =
            self.executor(&spec, &run, opening.as_ref().is_some_and(Opening::is_new_task), tally, stop).await?;
        if let Some(opening) = opening {
            opening::open(opening, &mut executor, &mut run).await?;
        }
        let Some(effect) = effect else {
            return Ok(Done::Events(run.staged.into_iter().map(Arc::unwrap_or_clone).collect()));
        };

        let child = executor.invocation.tree.state.get::<RemoteChild>();
        *child.outcome.lock() = outcome;
        let event: Result<Event> = executor.perform(effect, run.state.clone(), run.transcript.clone()).await;
        Ok(match child.wanted.lock().take() {
            Some((mut spec, task)) => {
                let limits = &mut Arc::make_mut(&mut spec.agent.config).limits;
                let (left, shares) = (executor.invocation.tree.budget.left(), u64::from(tally.siblings) + 1);
                limits.steps = limits.steps.min(left.steps / shares);
                limits.tokens = limits.tokens.map(|tokens| tokens / shares);
                limits.cost_usd = limits.cost_usd.map(|dollars| dollars / shares as f64);
                Done::Delegates(Box::new(Self::of(spec)), task)
            }
            None => Done::Events(vec![Record { event: event?, at: run.clock.now() }]),
        })
    }

    async fn executor(
        &self,
        spec: &RunSpec,
        run: &Run,
        is_new_task: bool,
        tally: Tally,
        stop: &CancellationToken,
    ) -> Result<Executor> {
        let mut spec = spec.in_force(&run.transcript, is_new_task)?;
        let budget = Budget::new(spec.agent.config.limits, Some(&run.state).filter(|_| !is_new_task));
        budget.count(tally.steps, tally.subagents);
        let tree =
            Tree::new(budget, self.spec.agent.config.watchers.clone(), &unbounded_channel().0, Default::default());
        spec.lineage.iter_mut().for_each(|lineage| lineage.tree = tree.clone());
        let invocation =
            Invocation { spec, tree, family: run.log.family().to_owned(), mailbox: None, cancel: stop.clone() };
        let mut executor = Executor::new(Arc::new(invocation), run, stop.child_token()).await?;
        executor.scratch = self.scratch.clone();
        Ok(executor)
    }
}

/// The name of the question that `answer` is for, or `None` if the run has had this very answer. It fails as
/// [`Conversation::answer`] does, for an answerer who has seen the question that waits.
pub fn question_for(answer: &Answer, records: &[Record]) -> Result<Option<String>> {
    let (questions, opening) = (Questions::of(records), Opening::Answer(answer.clone(), None));
    if opening.begun_at(records).is_some() {
        return Ok(None);
    }
    let shown = questions.waiting().first().map(|pending| pending.call.clone());
    Ok(Some(answering::question_for(answer, &shown, &questions)?.pending.call.clone()))
}
