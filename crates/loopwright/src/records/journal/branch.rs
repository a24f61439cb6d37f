//! Forking. Events form a tree, and a run is the path from one of them back to the root.

use loopwright_core::{Event, Record, State};
use serde_json::Value;

use super::{FORMAT, Journal, RunLog};
use crate::base::blocking::wait;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};

/// The key of a note that says why a run cannot branch from there on.
pub(crate) const BRANCH_BARRIER: &str = "branch barrier";

impl Journal {
    /// Makes a run that shares the first `step` steps of `run`, and returns its id. Files are not touched.
    pub fn fork(&self, run: &str, step: u64, id: Option<&str>) -> Result<String> {
        let id = id.map_or_else(Self::new_id, str::to_owned);
        let source = wait(self.row(run))?;
        let mut log = wait(RunLog::take(self, &id, Some(source.family)))?;
        if log.row.head.is_some() {
            return Err(Error::usage(format!("there is already a run named {id:?}; choose another id")));
        }
        let chain = wait(self.chain(source.head))?;
        let shared = &chain[..end_of_step(run, chain.iter().map(|(_, record)| record), step)?];

        let workspace = chain.iter().rev().find_map(|(_, record)| match &record.event {
            Event::RunStarted { workspace, .. } => Some(workspace.clone()),
            _ => None,
        });
        let event = Event::RunStarted {
            run: id.clone(),
            format: FORMAT,
            workspace: workspace.unwrap_or_default(),
            parent: None,
        };
        let started = Record { event, at: Clock::start().now() };
        log.start_from(shared.iter().map(|(_, record)| record).chain([&started]));
        wait(log.write(shared.last().map(|(event, _)| *event), [&started], true, false))?;
        wait(log.release());
        Ok(id)
    }
}

/// How many events lead up to the end of `step`. Step 0 ends before the first task is given.
pub(super) fn end_of_step<'a>(run: &str, records: impl Iterator<Item = &'a Record>, step: u64) -> Result<usize> {
    let (mut state, mut end) = (State::default(), None);
    for (position, record) in records.enumerate() {
        state.apply(record);
        let is_answer = matches!(&record.event, Event::TaskEnded { ending: loopwright_core::Ending::Answered, .. });
        let begins_more =
            state.steps() > step || matches!(record.event, Event::TaskStarted { .. } | Event::CallReopened { .. });
        if begins_more && end.is_some() {
            break;
        }
        if end.is_none()
            && state.steps() <= step
            && let Some(why) = branch_barrier(&record.event)
        {
            return Err(Error::usage(format!("{why}; choose a step before {}, where that starts", state.steps())));
        }
        // The verdict on an answer belongs to its step. Whatever else follows a step prepares the next.
        if state.steps() == step && !state.has_open_calls() && (end.is_none() || step == 0 || is_answer) {
            end = Some(position + 1);
        }
    }
    let whole_steps = state.steps() - u64::from(state.has_open_calls());
    end.ok_or_else(|| Error::usage(format!("run {run} has no finished step {step}; choose from 0 to {whole_steps}")))
}

/// Why the run cannot be forked or rewound to this event or a later one, if it cannot.
fn branch_barrier(event: &Event) -> Option<&str> {
    let memo = event.memo()?;
    // Early journals have no such note, and meant it by the start of a teammate.
    let implied = memo.get("team").filter(|noted| noted["change"] == "start");
    memo.get(BRANCH_BARRIER).and_then(Value::as_str).or(implied.map(|_| "a team cannot be forked or rewound halfway"))
}
