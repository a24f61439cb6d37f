//! For a second driver, whose runs are not in this machine's journal and whose effects may each run on another machine.
//!
//! Such a driver calls [`core::next`](crate::core::next) itself and stores the events where it likes. To perform an
//! effect, it folds the events so far into a [`Replica`], which has the same gate, sandbox and checks as a local run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use loopwright_core::{Effect, Record, State};
use parking_lot::Mutex;
use tokio::sync::mpsc::unbounded_channel;
use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, Prompt};
use crate::agent::{Conversation, Opening, Seat, Setup, sitting};
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::base::outcome::Outcome;
use crate::base::workspace::Workspace;
use crate::model::Scratch;
use crate::records::journal::Journal;
use crate::records::journal::RunLog;
pub use crate::records::snapshot::{Depot, Mirror};
use crate::records::transcript::Transcript;
use crate::run::driver::Run;
use crate::run::tree::Tree;
use crate::seams::gate::Approval;

/// The key under which a call that has started a sub-agent notes that run's id.
pub const CHILD: &str = "child";

/// A run as far as some event. A clone is cheap, and goes its own way.
#[derive(Clone)]
pub struct Replica {
    conversation: Conversation,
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

/// Where a call that starts a sub-agent leaves it for the driver, and later finds its outcome.
#[derive(Default)]
pub(crate) struct Handover {
    pub child: Mutex<Option<(Conversation, String)>>,
    pub outcome: Option<Outcome>,
}

impl Replica {
    /// A run of `agent` with no events yet. `journal` only lends its folder, and `family` names a part of that.
    pub fn new(agent: &Agent, run: &str, workspace: &Path, (journal, family): (&Journal, &str)) -> Result<Self> {
        let (workspace, journal) = (Workspace::open(workspace)?, journal.clone());
        let setup = Setup { workspace, journal, takes_snapshots: false, ..Setup::clone(&agent.setup) };
        let mut conversation = Conversation::new(Arc::new(setup), run.to_owned(), Arc::new(()));
        conversation.family = Some(family.to_owned());
        Ok(Self::of(conversation))
    }

    fn of(conversation: Conversation) -> Self {
        Self { conversation, state: State::default(), transcript: Arc::default(), scratch: Scratch::default() }
    }

    /// The run's id.
    pub fn run(&self) -> &str {
        &self.conversation.id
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
    pub fn inbox(&self) -> &crate::seams::inbox::Inbox {
        self.conversation.inbox()
    }

    /// Moves on by one event.
    pub fn apply(&mut self, record: &Record) {
        self.state.apply(record);
        Arc::make_mut(&mut self.transcript).apply(&record.event, &self.state);
    }

    fn log(&self) -> RunLog {
        let Conversation { setup, id, family, .. } = &self.conversation;
        RunLog::unheld(&setup.journal, id, family.as_ref().unwrap_or(id))
    }

    /// Does one piece of work. `stop` asks a running tool to finish early.
    pub async fn work(&self, work: Work, tally: Tally, stop: &CancellationToken) -> Result<Done> {
        let outcome = if let Work::Rejoin(_, outcome) = &work { Some(Outcome::clone(outcome)) } else { None };
        let handover = Arc::new(Handover { outcome, ..Handover::default() });
        let mut conversation = Conversation { handover: Some(handover.clone()), ..self.conversation.clone() };
        let tree = Tree::of(&conversation.setup, self.run(), &[], Some(&self.state), &unbounded_channel().0)?;
        tree.count(tally);
        conversation.kin.iter_mut().for_each(|kin| kin.tree = tree.clone());

        let (log, clock) = (self.log(), Clock::start());
        let seat = Arc::new(Seat { conversation, tree, family: log.family().to_owned() });
        let run = Run { log, state: self.state.clone(), transcript: self.transcript.clone(), clock, seat };
        let effect = match work {
            Work::Perform(effect) => effect,
            Work::Rejoin(call, _) => Effect::Run(call),
            Work::Open(prompt) => return Self::take_up(&run, Opening::First(prompt), stop).await,
            Work::Answer(approval) => return Self::take_up(&run, Opening::Answer(approval), stop).await,
        };
        let mut executor = sitting::executor(&run, false).await?;
        (executor.scratch, executor.stop) = (self.scratch.clone(), stop.child_token());
        executor.gate.refresh_tools(&run.transcript.memo(), run.transcript.window().size()).await;
        let event = executor.perform(effect, run.state.clone(), run.transcript.clone()).await;
        Ok(match handover.child.lock().take() {
            Some((child, task)) => Done::Delegates(Box::new(Self::of(child)), task),
            None => Done::Events(vec![Record { event: event?, at: clock.now() }]),
        })
    }

    async fn take_up(run: &Run, opening: Opening, stop: &CancellationToken) -> Result<Done> {
        let is_new = matches!(opening, Opening::First(_));
        let before = if is_new { sitting::preamble(&run.seat.conversation, &opening, &[])? } else { Vec::new() };
        let (_, events) = sitting::take_up(run, opening, before, stop).await?;
        Ok(Done::Events(events.into_iter().map(|event| Record { event, at: run.clock.now() }).collect()))
    }
}
