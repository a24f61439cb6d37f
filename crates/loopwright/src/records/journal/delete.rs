//! Deleting runs with all that they hold. It works on a full disk too.

use std::collections::{HashMap, HashSet};

use loopwright_core::{Event, Snapshot};
use serde::Deserialize;

use super::store::{EventId, Filter, StoredEvent};
use super::{Journal, RunInfo, RunLog};
use crate::base::blocking::wait;
use crate::base::error::Result;

/// What is needed of an event to know what it holds.
#[derive(Default, Deserialize)]
pub(super) struct Holding {
    pub snapshot: Option<Snapshot>,
    #[serde(skip)]
    pub bytes: usize,
}

impl Journal {
    /// Deletes a run and its sub-agents' runs with their files, but keeps whatever a fork still needs.
    pub fn delete(&self, run: &str) -> Result<()> {
        wait(self.remove(run))
    }

    /// As [`delete`](Self::delete), for async code.
    pub async fn remove(&self, run: &str) -> Result<()> {
        self.row(run).await?;
        let mut logs = vec![RunLog::take(self, run, None).await?];
        let row = logs[0].row.clone();
        let mut relatives = self.list(Filter::Family(row.family.clone())).await?;
        relatives.retain(|other| other.id != run);
        let needed = self.needed_by_forks(&relatives).await?;
        let (staying, children): (Vec<_>, Vec<_>) = relatives.into_iter().partition(|other| needed.contains(&other.id));
        for child in &children {
            logs.push(RunLog::take(self, &child.id, None).await?);
        }
        let ids = |runs: &[RunInfo]| runs.iter().map(|run| run.id.clone()).collect::<Vec<_>>();
        let (going, staying) = ([ids(&children), vec![run.to_owned()]].concat(), ids(&staying));

        // Files first: that takes no room, and makes some for the rest.
        #[cfg(feature = "files")]
        self.remove_files(&row.family, &children, staying.is_empty())?;
        let (mut dropped, shared) = (self.events_of(&going).await?, self.events_of(&staying).await?);
        dropped.retain(|event, _| !shared.contains_key(event));
        self.store().remove(&going, &Vec::from_iter(dropped.keys().copied())).await?;
        #[cfg(feature = "files")]
        self.free_changes(
            &row,
            &staying,
            [dropped, shared].map(|events| events.into_values().filter_map(|it| it.snapshot).collect()),
        )?;
        for log in &mut logs {
            log.release().await;
        }
        Ok(())
    }

    /// The runs among `relatives` that are no sub-agents, and the sub-agents that they lead to on any branch.
    async fn needed_by_forks(&self, relatives: &[RunInfo]) -> Result<HashSet<String>> {
        let mut needed = HashSet::new();
        for fork in relatives.iter().filter(|run| run.parent.is_none()) {
            needed.insert(fork.id.clone());
            for head in self.heads_of(&fork.id).await? {
                let chain = self.chain(Some(head)).await?;
                let children = self.descendants(chain.iter().map(|(_, record)| record).collect()).await?;
                needed.extend(children.iter().filter_map(|events| match &events.first()?.1.event {
                    Event::RunStarted { run, .. } => Some(run.clone()),
                    _ => None,
                }));
            }
        }
        Ok(needed)
    }

    async fn heads_of(&self, run: &str) -> Result<Vec<EventId>> {
        let (row, branches) = (self.find(run).await?, self.store().branches(run).await?);
        Ok(row.and_then(|row| row.head).into_iter().chain(branches.iter().map(|branch| branch.head)).collect())
    }

    /// The events of these runs, on all of their branches. One that is damaged can still be deleted.
    pub(super) async fn events_of(&self, runs: &[String]) -> Result<HashMap<EventId, Holding>> {
        let mut found = HashMap::new();
        for run in runs {
            for head in self.heads_of(run).await? {
                let add = |event: &StoredEvent| {
                    let holding = serde_json::from_str(&event.body).unwrap_or_default();
                    Ok(found.insert(event.id, Holding { bytes: event.body.len(), ..holding }).is_none())
                };
                self.walk(Some(head), add).await?;
            }
        }
        Ok(found)
    }
}
