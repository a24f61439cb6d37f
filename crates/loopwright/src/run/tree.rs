//! What a main agent and all of its sub-agents share while a task runs: one budget, one queue of questions, one end.

use std::sync::{Arc, OnceLock};

use loopwright_core::{Bill, Charge, Ending, Event, Limits, Record, State};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedSender, WeakUnboundedSender};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agent::{Setup, Update, Watch};
use crate::base::error::Result;
use crate::base::tool_error::ToolError;
use crate::features::team::Team;

const MOST_SUBAGENTS: usize = 64;
const MOST_REQUESTS_AT_ONCE: usize = 16;

pub(crate) struct Tree {
    /// Fires when the main agent's task ends or pauses.
    pub ending: CancellationToken,
    /// The sub-agents that are at work.
    pub members: TaskTracker,
    /// Held while the user is asked.
    pub questions: tokio::sync::Mutex<()>,
    pub team: OnceLock<Arc<Team>>,
    requests: Semaphore,
    limits: Limits,
    ledger: Mutex<Ledger>,
    updates: WeakUnboundedSender<Update>,
    watchers: Vec<Arc<Watch>>,
}

#[derive(Default)]
struct Ledger {
    steps: u64,
    spent: Bill,
    /// The part of that which the main agent's run has no event for yet.
    unbilled: Bill,
    subagents: usize,
}

impl Ledger {
    fn add(&mut self, agent: Option<&str>, charges: &[Charge]) {
        for charge in charges {
            self.spent.add(charge);
            if let Some(agent) = agent {
                self.unbilled.add(&Charge { agent: Some(agent.to_owned()), ..charge.clone() });
            }
        }
    }

    /// Adds what sub-agents spent before the run was stopped.
    fn recover(&mut self, setup: &Setup, run: &str, records: &[Record], is_same_task: bool) -> Result<()> {
        let descendants = setup.journal.descendants(records)?;
        if descendants.is_empty() {
            return Ok(());
        }
        let own = setup.journal.numbered(run)?;
        let latest =
            |is_it: fn(&Event) -> bool| own.iter().rfind(|(_, record)| is_it(&record.event)).map(|(id, _)| *id);
        let billed = latest(|event| matches!(event, Event::TaskEnded { .. } | Event::RunStarted { .. }));
        let task = latest(|event| matches!(event, Event::TaskStarted { .. }));
        for events in &descendants {
            let mut agent = None;
            for (id, record) in events {
                let counts = is_same_task && Some(*id) > task;
                match &record.event {
                    Event::RunStarted { parent, .. } => {
                        agent = parent.as_ref().map(|parent| parent.agent.as_str());
                        self.subagents += usize::from(counts);
                    }
                    Event::ModelReplied { .. } => self.steps += u64::from(counts),
                    _ => {}
                }
                if Some(*id) > billed {
                    self.add(agent, record.event.charges());
                }
            }
        }
        Ok(())
    }
}

impl Tree {
    /// `task` is the state of the task that goes on, if it is not a new one.
    pub fn of(
        setup: &Setup,
        run: &str,
        records: &[Record],
        task: Option<&State>,
        updates: &UnboundedSender<Update>,
    ) -> Result<Arc<Self>> {
        let so_far =
            |state: &State| Ledger { steps: state.task_steps(), spent: state.bill().clone(), ..Ledger::default() };
        let mut ledger = task.map(so_far).unwrap_or_default();
        ledger.recover(setup, run, records, task.is_some())?;
        Ok(Arc::new(Self {
            ending: CancellationToken::new(),
            members: TaskTracker::new(),
            questions: tokio::sync::Mutex::default(),
            team: OnceLock::new(),
            requests: Semaphore::new(MOST_REQUESTS_AT_ONCE),
            limits: setup.limits,
            ledger: Mutex::new(ledger),
            updates: updates.downgrade(),
            watchers: setup.watchers.clone(),
        }))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// Makes a request to a model, unless the tree's budget is spent.
    pub async fn within_budget(&self, agent: Option<&str>, request: impl Future<Output = Event>) -> Event {
        let _turn = self.requests.acquire().await;
        {
            let mut ledger = self.ledger();
            if let Some(limit) = self.limits.reached(ledger.steps, &ledger.spent) {
                return Event::Halted { ending: Ending::Limit { limit } };
            }
            // Counted now, or all requests under way could take the last step.
            ledger.steps += 1;
        }
        let event = request.await;
        let mut ledger = self.ledger();
        ledger.steps -= u64::from(!matches!(event, Event::ModelReplied { .. }));
        ledger.add(agent, event.charges());
        event
    }

    pub fn spend(&self, agent: Option<&str>, charges: &[Charge]) {
        self.ledger().add(agent, charges);
    }

    /// The tokens and money that are left.
    pub fn budget(&self) -> Limits {
        self.limits.less(&self.ledger().spent)
    }

    /// Adds what was used by sub-agents that another driver ran.
    pub fn count(&self, tally: crate::outlets::replica::Tally) {
        let mut ledger = self.ledger();
        (ledger.steps, ledger.subagents) = (ledger.steps + tally.steps, tally.subagents);
    }

    pub fn steps_left(&self) -> u64 {
        self.limits.steps.saturating_sub(self.ledger().steps)
    }

    /// Counts one more sub-agent, and gives its number.
    pub fn admit(&self) -> Result<usize, ToolError> {
        let mut ledger = self.ledger();
        if ledger.subagents >= MOST_SUBAGENTS {
            return Err(ToolError::new(format!(
                "This task has had its {MOST_SUBAGENTS} sub-agents. Do the rest yourself."
            )));
        }
        ledger.subagents += 1;
        Ok(ledger.subagents)
    }

    pub fn announce(&self, run: &str, update: Update) {
        let own = if let Update::Child(child) = &update { &child.update } else { &update };
        if let (Some(team), Update::Event(record)) = (self.team.get(), own) {
            team.observe(run, &record.event);
        }
        self.watchers.iter().for_each(|watch| watch(run, &update));
        // Nobody has to be listening.
        let _ = self.updates.upgrade().map(|updates| updates.send(update));
    }

    /// Stops every sub-agent, waits for them, and gives what they spent since this was last called.
    pub async fn wind_down(&self) -> Vec<Charge> {
        self.ending.cancel();
        self.members.close();
        self.members.wait().await;
        std::mem::take(&mut self.ledger().unbilled).lines().to_vec()
    }
}
