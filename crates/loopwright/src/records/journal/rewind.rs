//! Moving a run's head back, with its files, and forward again. The branch that is left stays in the store.

use std::collections::BTreeMap;
use std::path::PathBuf;

use loopwright_core::{Event, Record, Skip, Snapshot, State};
use rusqlite::{Connection, OptionalExtension, params};

use super::Journal;
use super::branch::end_of_step;
use super::rows::{self, EventId, RunRow};
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::records::calls::Calls;
use crate::records::snapshot::{Changes, Rewound, Snapshots};

type Chain = Vec<(EventId, Record)>;

impl Journal {
    /// Puts a run's conversation back to the end of `step`, and the files too if the agent took
    /// [`snapshots`](crate::AgentBuilder::snapshots). Files that the run did not change are left alone.
    pub fn rewind(&self, run: &str, step: u64) -> Result<Rewound> {
        let _lock = self.0.locks.take(run)?;
        let mut row = self.row(run)?;
        let mut chain = self.with(|connection| rows::chain(connection, row.head))?;
        let kept = end_of_step(run, chain.iter().map(|(_, record)| record), step)?;
        self.close_crashed_calls(&mut row, &mut chain)?;

        // Files first: if this stops halfway, the same rewind can simply be asked for again.
        let (changes, gaps) = self.changes(&chain, kept)?;
        let (done, untouched) = changes.take_back()?;
        let untouched = untouched.into_iter().filter(|path| path.to_str().is_some()).collect();
        let record = Record { event: Event::Rewound { step, untouched }, at: Clock::start().now() };
        self.write(true, |connection| {
            let new_head = rows::append(connection, &RunRow { head: Some(chain[kept - 1].0), ..row.clone() }, &record)?;
            move_head(connection, &row, new_head, &chain[..kept])
        })?;
        Ok(Rewound { steps: step, gaps, ..done })
    }

    /// Takes back a rewind, if that is the last thing that happened to the run.
    pub fn undo_rewind(&self, run: &str) -> Result<Rewound> {
        let _lock = self.0.locks.take(run)?;
        let row = self.row(run)?;
        let query = "SELECT head FROM branches WHERE run = ? AND left_for = ? ORDER BY rowid DESC";
        let left =
            self.with(|connection| connection.query_row(query, params![run, row.head], |row| row.get(0)).optional())?;
        let mut present = self.with(|connection| rows::chain(connection, row.head))?;
        let (Some(left), Some((_, Record { event: Event::Rewound { untouched, .. }, .. }))) = (left, present.pop())
        else {
            return Err(Error::usage(format!(
                "run {run} has no rewind to undo, or has gone on since; rewind it to a step"
            )));
        };
        let chain = self.with(|connection| rows::chain(connection, Some(left)))?;
        let (changes, gaps) = self.changes(&chain, present.len())?;
        let (done, _) = changes.reversed(&untouched).take_back()?;
        self.write(true, |connection| {
            move_head(connection, &row, left, &chain)?;
            // Only a rewind can be undone, not this.
            connection.execute("UPDATE branches SET left_for = NULL WHERE rowid = last_insert_rowid()", [])
        })?;
        Ok(Rewound { steps: State::fold(chain.iter().map(|(_, record)| record)).steps(), gaps, ..done })
    }

    /// A call that a crash cut off has no second snapshot yet.
    fn close_crashed_calls(&self, row: &mut RunRow, chain: &mut Chain) -> Result<()> {
        let snapshots = Snapshots::new(self.folder()?, row.family.clone(), Secrets::default());
        for call in Calls::all(chain.iter().map(|(_, record)| record)).iter().filter(|call| call.result.is_none()) {
            let Some(before) = &call.before else { continue };
            let event = call.skipped(Skip::MayHaveRun, snapshots.after(before));
            let record = Record { event, at: Clock::start().now() };
            let id = self.write(true, |connection| rows::append(connection, row, &record))?;
            row.head = Some(id);
            chain.push((id, record));
        }
        Ok(())
    }

    /// The files that the latest task of a run has changed, its sub-agents included, as far as snapshots tell.
    pub fn changed_files(&self, run: &str) -> Result<Vec<PathBuf>> {
        let chain = self.numbered(run)?;
        let task = chain.iter().rposition(|(_, record)| matches!(record.event, Event::TaskStarted { .. }));
        Ok(self.changes(&chain, task.unwrap_or(chain.len()))?.0.files())
    }

    /// What the calls after the first `kept` events did to the files, and what is not known of that.
    fn changes(&self, chain: &Chain, kept: usize) -> Result<(Changes, Vec<String>)> {
        let (mut changes, mut gaps, mut calls) = (Changes::new(self.folder()?), BTreeMap::new(), Vec::new());
        let first = chain.get(kept).map_or(EventId::MAX, |(id, _)| *id);
        let others = self.descendants(chain.iter().map(|(_, record)| record))?;
        // A teammate's own work tree is not the run's workspace.
        let workspace = |run: &Chain| match run.first() {
            Some((_, Record { event: Event::RunStarted { workspace, .. }, .. })) => Some(workspace.clone()),
            _ => None,
        };
        for run in [chain].into_iter().chain(others.iter().filter(|other| workspace(other) == workspace(chain))) {
            let mut paired = Calls::default();
            for (id, record) in run {
                let Some(call) = paired.apply(record).filter(|_| *id >= first) else { continue };
                let mut gap = |why: &str| _ = gaps.entry(why.to_owned()).or_insert(*id);
                match (&call.before, &call.after) {
                    (Some(Snapshot::Skipped(why)), _) | (_, Some(Snapshot::Skipped(why))) => gap(why),
                    (Some(before), Some(after)) => calls.push((*id, before.clone(), after.clone())),
                    (None, _) if call.started.is_some() && call.access.changes_things() => {
                        gap("the agent took no snapshots");
                    }
                    _ => {}
                }
            }
        }
        calls.sort_by_key(|(finished, ..)| *finished);
        calls.into_iter().try_for_each(|(_, before, after)| changes.add(&before, &after))?;

        let step_at = |at| State::fold(chain.iter().take_while(|(id, _)| *id < at).map(|(_, record)| record)).steps();
        let gaps = gaps
            .into_iter()
            .map(|(why, at)| format!("from step {} on, some changes to files were not saved: {why}", step_at(at)));
        Ok((changes, gaps.collect()))
    }
}

/// Sets the run's head, which `chain` leads to, and remembers the branch that it leaves.
fn move_head(
    connection: &Connection,
    run: &RunRow,
    head: EventId,
    chain: &[(EventId, Record)],
) -> rusqlite::Result<()> {
    let query = "UPDATE runs SET head = ?, steps = 0, status = NULL WHERE id = ?";
    connection.execute(query, params![head, run.id])?;
    chain.iter().try_for_each(|(_, record)| rows::note_progress(connection, &run.id, &record.event))?;
    connection.execute("INSERT INTO branches VALUES (?, ?, ?)", params![run.id, run.head, head]).map(drop)
}
