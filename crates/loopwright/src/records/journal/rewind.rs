//! Moving a run's head back, with its files, and forward again. The branch that is left stays in the store.

use loopwright_core::{Event, Record, Snapshot, State};
use rusqlite::{Connection, OptionalExtension, params};
use tokio_util::sync::CancellationToken;

use super::Journal;
use super::branch::end_of_step;
use super::changes::{Chain, nanos_of};
use super::lock::Lock;
use super::rows::{self, EventId, RunRow};
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::text::fingerprint;
use crate::records::changes::{History, Plan, Rewound};

/// A rewind that has been worked out, and has touched nothing yet. Nobody else can drive the run meanwhile.
pub struct RewindPlan<'a> {
    journal: &'a Journal,
    row: RunRow,
    /// The events that the run will have.
    chain: Chain,
    /// The step to go back to, unless this undoes a rewind.
    step: Option<u64>,
    /// The name for its own changes.
    name: String,
    history: History,
    files: Plan,
    _lock: Lock,
}

impl Journal {
    /// Puts a run's conversation back to the end of `step`, and the files too if the agent took
    /// [`snapshots`](crate::AgentBuilder::snapshots). Only the run's own changes are undone, and all that is replaced
    /// is saved first.
    pub fn rewind(&self, run: &str, step: u64) -> Result<Rewound> {
        self.plan_rewind(run, step)?.apply(&CancellationToken::new())
    }

    /// Takes back the latest rewind, and whatever the run has done since.
    pub fn undo_rewind(&self, run: &str) -> Result<Rewound> {
        self.plan_undo(run)?.apply(&CancellationToken::new())
    }

    /// What [`rewind`](Self::rewind) would do.
    pub fn plan_rewind(&self, run: &str, step: u64) -> Result<RewindPlan<'_>> {
        let lock = self.0.locks.take(run)?;
        let (row, mut chain) = (self.row(run)?, self.numbered(run)?);
        let kept = end_of_step(run, chain.iter().map(|(_, record)| record), step)?;
        let history = self.history(run, &chain, kept)?;
        chain.truncate(kept);
        self.plan(lock, row, chain, Some(step), history)
    }

    /// What [`undo_rewind`](Self::undo_rewind) would do.
    pub fn plan_undo(&self, run: &str) -> Result<RewindPlan<'_>> {
        let lock = self.0.locks.take(run)?;
        let (row, present) = (self.row(run)?, self.numbered(run)?);
        let (mut history, unfinished) =
            (self.history(run, &present, present.len())?, self.rewind_name(&row, "rewind")?);
        if self.in_changes(history.add_rewind(&unfinished))? {
            return self.plan(lock, row, present, None, history);
        }

        let latest = present.iter().enumerate().rev().find_map(|(place, (id, record))| match &record.event {
            Event::Rewound { untouched, snapshot, .. } => Some((place, *id, record, untouched, snapshot)),
            _ => None,
        });
        let query = "SELECT head FROM branches WHERE run = ? AND left_for = ? ORDER BY rowid DESC";
        let id = latest.map(|(_, id, ..)| id);
        let left =
            self.with(|connection| connection.query_row(query, params![run, id], |row| row.get(0)).optional())?;
        let Some((left, (place, _, rewind, untouched, snapshot))) = left.zip(latest) else {
            return Err(Error::usage(format!("run {run} has no rewind to undo; rewind it to a step")));
        };
        let chain = self.with(|connection| rows::chain(connection, Some(left)))?;
        if let Some(Snapshot::Recorded(name)) = snapshot {
            self.in_changes(history.add_rewind(name))?;
        } else {
            // The first format has no record of a rewind. It took back the other branch's changes.
            history = self.history(run, &chain, place)?;
            history.reverse(untouched, nanos_of(rewind));
        }
        self.add_changes(&mut history, &present, place + 1)?;
        if present[place..].iter().any(|(_, record)| matches!(record.event, Event::ModelReplied { .. })) {
            history
                .gaps
                .insert("the steps since that rewind are taken back too; only an export has their files".to_owned());
        }
        self.plan(lock, row, chain, None, history)
    }

    fn plan(
        &self,
        lock: Lock,
        row: RunRow,
        chain: Chain,
        step: Option<u64>,
        mut history: History,
    ) -> Result<RewindPlan<'_>> {
        let name = self.rewind_name(&row, if step.is_some() { "rewind" } else { "undo" })?;
        self.in_changes(history.add_earlier_tries(&name))?;
        let files = history.plan();
        Ok(RewindPlan { journal: self, row, chain, step, name, history, files, _lock: lock })
    }

    /// It stays the same until the run's head moves, so that all the tries of one rewind are found under it.
    fn rewind_name(&self, row: &RunRow, kind: &str) -> Result<String> {
        let query = "SELECT count(*) FROM branches WHERE run = ?";
        let moves: i64 = self.with(|connection| connection.query_row(query, [&row.id], |row| row.get(0)))?;
        Ok(format!("{}{kind}-{moves}-{}", prefix_of_rewinds(row), row.head.unwrap_or_default()))
    }
}

/// How the names of a run's rewinds start.
pub(super) fn prefix_of_rewinds(run: &RunRow) -> String {
    format!("{}/{}-", run.family, fingerprint(run.id.as_bytes()))
}

impl RewindPlan<'_> {
    /// What it would do.
    pub fn summary(&self) -> Rewound {
        summary(&self.files, &self.chain)
    }

    /// Does it. If that fails or `stop` fires, the run stays where it was, and the same rewind can be planned again.
    pub fn apply(self, stop: &CancellationToken) -> Result<Rewound> {
        let Self { journal, row, chain, step, name, history, mut files, _lock } = self;
        history.apply(&mut files, &name, stop).map_err(|cause| {
            Error::Unfinished(format!("the rewind is not finished ({cause}); nothing is lost, so ask for it again"))
        })?;
        let last = chain.last().map(|(id, _)| *id);
        journal.write(true, |connection| {
            let Some(step) = step else { return move_head(connection, &row, last, None, &chain) };
            let event = Event::Rewound { step, untouched: Vec::new(), snapshot: Some(Snapshot::Recorded(name)) };
            let head = rows::append(
                connection,
                &RunRow { head: last, ..row.clone() },
                &Record { event, at: Clock::start().now() },
            )?;
            move_head(connection, &row, Some(head), Some(head), &chain)
        })?;
        Ok(summary(&files, &chain))
    }
}

fn summary(files: &Plan, chain: &Chain) -> Rewound {
    Rewound { steps: State::fold(chain.iter().map(|(_, record)| record)).steps(), ..files.summary() }
}

/// Sets the run's head, which `chain` leads to, and remembers the branch that it leaves for `rewind`.
fn move_head(
    connection: &Connection,
    run: &RunRow,
    head: Option<EventId>,
    rewind: Option<EventId>,
    chain: &Chain,
) -> rusqlite::Result<()> {
    let query = "UPDATE runs SET head = ?, steps = 0, status = NULL WHERE id = ?";
    connection.execute(query, params![head, run.id])?;
    chain.iter().try_for_each(|(_, record)| rows::note_progress(connection, &run.id, &record.event))?;
    connection.execute("INSERT INTO branches VALUES (?, ?, ?)", params![run.id, run.head, rewind]).map(drop)
}
