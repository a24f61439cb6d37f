//! A run with all its sub-agents, for a reader who follows them while another process works.

use std::collections::HashMap;

use loopwright_core::{Event, Record};

use super::children::started_by;
use super::store::{EventId, Filter, StoredRun};
use super::{Chain, Journal, RunInfo};
use crate::base::blocking::wait;
use crate::base::error::Result;
use crate::base::text::fingerprint;

/// A run and the sub-agents that its steps started, as far as they have been read. A fork has those of its shared steps.
#[derive(Debug, Default)]
pub struct RunTree {
    agents: Vec<AgentRun>,
    /// The rows of the whole family when it was read.
    rows: Vec<StoredRun>,
}

/// One run of a [`RunTree`].
#[derive(Debug)]
#[non_exhaustive]
pub struct AgentRun {
    /// The run at a glance. Its tokens and cost include all that its sub-agents have spent so far.
    pub info: RunInfo,
    /// Its events, as [`Journal::numbered`] gives them.
    pub events: Vec<(EventId, Record)>,
    /// The call that started it, unless it is the tree's first.
    pub origin: Option<Origin>,
}

/// The call that started a sub-agent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    /// The place of its parent among [`RunTree::agents`].
    pub parent: usize,
    /// The parent's step.
    pub step: u64,
    /// The call's id.
    pub call: String,
}

impl RunTree {
    /// The run itself, and then its sub-agents, each after its parent.
    pub fn agents(&self) -> &[AgentRun] {
        &self.agents
    }

    /// Changes whenever any of the runs does.
    pub fn version(&self) -> String {
        let ends =
            self.agents.iter().map(|agent| (agent.events.last().map(|(id, last)| (id, last.at)), agent.info.updated));
        fingerprint(format!("{:?}", ends.collect::<Vec<_>>()).as_bytes())
    }

    #[cfg(feature = "files")]
    pub(super) fn family(&self) -> &str {
        self.rows.first().map_or("", |row| &row.family)
    }

    /// Only the main agent is billed for sub-agents, and only when its task ends.
    fn add_what_is_unbilled(&mut self) {
        let is_settled =
            |event: &Event| matches!(event, Event::TaskEnded { .. } | Event::RunStarted { .. } | Event::Rewound { .. });
        let billed_until = |AgentRun { info, events, .. }: &AgentRun| {
            let settled = info.parent.is_none().then(|| events.iter().rfind(|(_, record)| is_settled(&record.event)));
            settled.flatten().map(|(id, _)| *id)
        };
        let billed: Vec<Option<EventId>> = self.agents.iter().map(billed_until).collect();
        for place in 1..self.agents.len() {
            let (above, [agent, ..]) = self.agents.split_at_mut(place) else { continue };
            let mut origin = agent.origin.as_ref().map(|origin| origin.parent);
            while let Some(parent) = origin {
                let AgentRun { info, origin: next, .. } = &mut above[parent];
                let unbilled = agent.events.iter().filter(|(id, _)| Some(*id) > billed[parent]);
                unbilled.flat_map(|(_, record)| record.event.charges()).for_each(|charge| info.add(charge));
                origin = next.as_ref().map(|origin| origin.parent);
            }
        }
    }
}

impl AgentRun {
    /// Its events, without their numbers.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = &Record> + Clone {
        self.events.iter().map(|(_, record)| record)
    }

    /// What the user knows it by, if it is a sub-agent.
    pub fn name(&self) -> Option<&str> {
        match &self.records().next()?.event {
            Event::RunStarted { parent: Some(parent), .. } => Some(&parent.agent),
            _ => None,
        }
    }
}

impl Journal {
    /// Reads a run and its sub-agents.
    pub fn tree(&self, run: &str) -> Result<RunTree> {
        let mut tree = RunTree::default();
        self.update_tree(run, &mut tree).map(|_| tree)
    }

    /// Brings the tree of `run` up to date, reading only the new events. Tells whether anything may have changed.
    pub fn update_tree(&self, run: &str, tree: &mut RunTree) -> Result<bool> {
        let first = wait(self.row(run))?;
        let rows = wait(self.store().runs(Filter::Family(first.family.clone())))?;
        if rows == tree.rows && tree.agents.first().is_some_and(|agent| agent.info.id == run) {
            return Ok(false);
        }
        let earlier = std::mem::take(tree).agents.into_iter();
        let mut known: HashMap<String, Chain> = earlier.map(|agent| (agent.info.id, agent.events)).collect();
        let mut wanted = vec![(rows.iter().find(|row| row.info.id == run).unwrap_or(&first), None)];
        let mut agents = Vec::new();
        while let Some((row, origin)) = wanted.pop() {
            let events = wait(self.chain_after(known.remove(&row.info.id).unwrap_or_default(), row.head))?;
            let children = started_by(events.iter().map(|(_, record)| record), &rows);
            let parent = agents.len();
            wanted
                .extend(children.into_iter().rev().map(|(row, step, call)| (row, Some(Origin { parent, step, call }))));
            agents.push(AgentRun { info: row.info.clone(), events, origin });
        }
        *tree = RunTree { agents, rows };
        tree.add_what_is_unbilled();
        Ok(true)
    }
}
