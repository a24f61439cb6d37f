//! Forking and deleting. Events form a tree, and a run is the path from one of them back to the root.

use std::collections::HashSet;
use std::io::ErrorKind;

use loopwright_core::{Event, Record, Snapshot, State};
use rusqlite::Connection;
use serde_json::Value;

use super::rows::{self, EventId, RunRow};
use super::{FORMAT, Journal, check_id};
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::storage::store_error;
use crate::records::snapshot;

/// The key of a note that says why a run cannot branch from there on.
pub(crate) const BRANCH_BARRIER: &str = "branch barrier";

impl Journal {
    /// Makes a run that shares the first `step` steps of `run`, and returns its id. Files are not touched.
    pub fn fork(&self, run: &str, step: u64, id: Option<&str>) -> Result<String> {
        let id = id.map_or_else(Self::new_id, str::to_owned);
        check_id(&id)?;
        let _lock = self.0.locks.take(&id)?;
        if self.with(|connection| rows::find_run(connection, &id))?.is_some() {
            return Err(Error::usage(format!("there is already a run named {id:?}; choose another id")));
        }
        let source = self.row(run)?;
        let chain = self.with(|connection| rows::chain(connection, source.head))?;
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
        let row = RunRow { id: id.clone(), family: source.family, head: shared.last().map(|(event, _)| *event) };
        self.write(true, |connection| {
            rows::append(connection, &row, &Record { event, at: Clock::start().now() })?;
            shared.iter().try_for_each(|(_, record)| rows::note_progress(connection, &id, &record.event))
        })?;
        Ok(id)
    }

    /// Deletes a run and its sub-agents' runs, but keeps the events, files and snapshots that a fork still needs.
    pub fn delete(&self, run: &str) -> Result<()> {
        let _lock = self.0.locks.take(run)?;
        let family = self.row(run)?.family;
        let query = "SELECT 1 FROM runs WHERE family = ? AND parent IS NULL AND id != ?";
        if !self.with(|connection| connection.prepare(query)?.exists([&family, run]))? {
            // The last of its family also takes the sub-agents that were kept for its sake.
            let kept =
                self.with(|connection| rows::runs_where(connection, "family = ? AND id != ?", [&family, run]))?;
            kept.iter()
                .try_for_each(|child| self.0.locks.take(&child.id).and_then(|_lock| self.delete_one(&child.id)))?;
        }
        self.delete_one(run)
    }

    fn delete_one(&self, run: &str) -> Result<()> {
        let family = self.row(run)?.family;
        let (relatives, dropped, needed) = self.write(true, |connection| {
            connection.pragma_update(None, "secure_delete", true)?;
            let own = events_of(connection, &[run.to_owned()])?;
            connection.execute("DELETE FROM runs WHERE id = ?", [run])?;
            connection.execute("DELETE FROM branches WHERE run = ?", [run])?;
            let mut select = connection.prepare("SELECT id FROM runs WHERE family = ?")?;
            let relatives: Vec<String> = select.query_map([&family], |row| row.get(0))?.collect::<Result<_, _>>()?;
            let shared = events_of(connection, &relatives)?;
            let (dropped, needed) = (snapshots_in(connection, &own)?, snapshots_in(connection, &shared)?);
            for event in own.difference(&shared) {
                connection.prepare_cached("DELETE FROM events WHERE id = ?")?.execute([event])?;
            }
            Ok((relatives, dropped, needed))
        })?;
        // A fork that is running may have taken a snapshot that no event names yet.
        if !relatives.iter().any(|fork| self.0.locks.is_held(fork)) {
            snapshot::reclaim(&self.folder()?, &family, &dropped, &needed)?;
        }
        let files = self.files_of(&family)?;
        match relatives.is_empty().then(|| std::fs::remove_dir_all(&files)) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => Err(store_error(&files, &error)),
            _ => Ok(()),
        }
    }
}

/// The events of these runs, on all of their branches.
fn events_of(connection: &Connection, runs: &[String]) -> rusqlite::Result<HashSet<EventId>> {
    let mut select =
        connection.prepare("SELECT head FROM runs WHERE id = ?1 UNION SELECT head FROM branches WHERE run = ?1")?;
    let mut heads = Vec::new();
    for run in runs {
        heads.extend(select.query_map([run], |row| row.get::<_, EventId>(0))?.collect::<Result<Vec<_>, _>>()?);
    }
    ancestors(connection, &heads)
}

fn snapshots_in(connection: &Connection, events: &HashSet<EventId>) -> rusqlite::Result<Vec<Snapshot>> {
    let mut select = connection.prepare("SELECT body ->> '$.snapshot.taken' FROM events WHERE id = ?")?;
    let names =
        events.iter().filter_map(|event| select.query_row([event], |row| row.get::<_, Option<String>>(0)).transpose());
    names.map(|name| name.map(Snapshot::Taken)).collect()
}

fn ancestors(connection: &Connection, heads: &[EventId]) -> rusqlite::Result<HashSet<EventId>> {
    let mut parent_of = connection.prepare("SELECT parent FROM events WHERE id = ?")?;
    let mut found = HashSet::new();
    for head in heads {
        let mut next = Some(*head);
        while let Some(event) = next.filter(|event| found.insert(*event)) {
            next = parent_of.query_row([event], |row| row.get(0))?;
        }
    }
    Ok(found)
}

/// How many events lead up to the end of `step`. Step 0 ends before the first task is given.
pub(super) fn end_of_step<'a>(run: &str, records: impl Iterator<Item = &'a Record>, step: u64) -> Result<usize> {
    let (mut state, mut end) = (State::default(), None);
    for (position, record) in records.enumerate() {
        state.apply(record);
        let is_answer = matches!(&record.event, Event::TaskEnded { ending: loopwright_core::Ending::Answered, .. });
        let begins_more = state.steps() > step || matches!(record.event, Event::TaskStarted { .. });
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
