//! The account of what an agent and its sub-agents spend together. Whether that is too much, the core decides.

use std::sync::Arc;

use loopwright_core::{Bill, Charge, Event, Limits, Record, State};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::config::DIRECT;
use crate::base::error::Result;
use crate::base::tool_error::ToolError;
use crate::records::journal::Journal;

const MOST_SUBAGENTS: usize = 64;
const MOST_REQUESTS_AT_ONCE: usize = 16;

pub(crate) struct Budget {
    limits: Limits,
    ledger: Mutex<Ledger>,
    requests: Arc<Semaphore>,
}

#[derive(Default)]
struct Ledger {
    steps: u64,
    spent: Bill,
    /// The part of that which the main agent's run has no event for yet.
    unbilled: Bill,
    subagents: usize,
}

/// Leave to send a request. It counts as a step from the start, or all requests under way could take the last one.
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    _permit: Option<OwnedSemaphorePermit>,
    /// The request became a step. Otherwise dropping this gives the step back.
    pub is_used: bool,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.ledger.lock().steps -= u64::from(!self.is_used);
    }
}

impl Budget {
    /// `task` is the state of the task that goes on, if it is not a new one.
    pub fn new(limits: Limits, task: Option<&State>) -> Arc<Self> {
        let so_far =
            |state: &State| Ledger { steps: state.task_steps(), spent: state.bill().clone(), ..Ledger::default() };
        let ledger = Mutex::new(task.map(so_far).unwrap_or_default());
        Arc::new(Self { limits, ledger, requests: Arc::new(Semaphore::new(MOST_REQUESTS_AT_ONCE)) })
    }

    /// Adds what sub-agents spent before `run` was stopped.
    pub async fn recover(&self, journal: &Journal, run: &str, records: &[Record], is_same_task: bool) -> Result<()> {
        let mut descendants = journal.descendants(records.iter().collect()).await?;
        let is_direct = |event: &Event| matches!(event, Event::EpochStarted(epoch) if epoch.models.iter().any(|model| model.name == DIRECT));
        descendants.retain(|events| !events.iter().any(|(_, record)| is_direct(&record.event)));
        if descendants.is_empty() {
            return Ok(());
        }
        let own = journal.load_numbered(run).await?;
        let latest =
            |is_it: fn(&Event) -> bool| own.iter().rfind(|(_, record)| is_it(&record.event)).map(|(id, _)| *id);
        let billed = latest(|event| matches!(event, Event::TaskEnded { .. } | Event::RunStarted { .. }));
        let task = latest(|event| matches!(event, Event::TaskStarted { .. } | Event::CallReopened { .. }));
        for events in &descendants {
            let mut agent = None;
            for (id, record) in events {
                let counts = is_same_task && Some(*id) > task;
                match &record.event {
                    Event::RunStarted { parent, .. } => {
                        agent = parent.as_ref().map(|parent| parent.agent.as_str());
                        self.count(0, usize::from(counts));
                    }
                    Event::ModelReplied { .. } => self.count(u64::from(counts), 0),
                    _ => {}
                }
                if Some(*id) > billed {
                    self.spend(agent, record.event.charges());
                }
            }
        }
        Ok(())
    }

    /// Waits for a turn to send a request. Also gives what was left before it.
    pub async fn reserve(self: &Arc<Self>) -> (Reservation, Limits) {
        let permit = self.requests.clone().acquire_owned().await.ok();
        let mut ledger = self.ledger.lock();
        let left = self.limits.less(ledger.steps, &ledger.spent);
        ledger.steps += 1;
        (Reservation { budget: self.clone(), _permit: permit, is_used: false }, left)
    }

    pub fn left(&self) -> Limits {
        let ledger = self.ledger.lock();
        self.limits.less(ledger.steps, &ledger.spent)
    }

    /// `agent` is the sub-agent that spent it, if one did.
    pub fn spend(&self, agent: Option<&str>, charges: &[Charge]) {
        let mut ledger = self.ledger.lock();
        for charge in charges {
            ledger.spent.add(charge);
            if let Some(agent) = agent {
                ledger.unbilled.add(&Charge { agent: Some(agent.to_owned()), ..charge.clone() });
            }
        }
    }

    /// Adds steps and sub-agents that were not counted here.
    pub fn count(&self, steps: u64, subagents: usize) {
        let mut ledger = self.ledger.lock();
        (ledger.steps, ledger.subagents) = (ledger.steps + steps, ledger.subagents + subagents);
    }

    /// Counts one more sub-agent, and gives its number.
    pub fn admit(&self) -> Result<usize, ToolError> {
        let mut ledger = self.ledger.lock();
        if ledger.subagents >= MOST_SUBAGENTS {
            return Err(ToolError::new(format!(
                "This task has had its {MOST_SUBAGENTS} sub-agents. Do the rest yourself."
            )));
        }
        ledger.subagents += 1;
        Ok(ledger.subagents)
    }

    /// What sub-agents have spent since this was last called.
    pub fn take_unbilled(&self) -> Vec<Charge> {
        std::mem::take(&mut self.ledger.lock().unbilled).lines().to_vec()
    }
}
