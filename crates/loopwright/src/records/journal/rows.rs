//! The SQL.

use loopwright_core::{Event, Record};
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::Value;

use super::RunInfo;
use crate::base::text::one_line;

pub(crate) type EventId = i64;

/// Where a run stands in the tree of events.
#[derive(Clone)]
pub(super) struct RunRow {
    pub id: String,
    /// Shared by a run, its forks and its sub-agents, which also share their files.
    pub family: String,
    pub head: Option<EventId>,
}

pub(super) fn find_run(connection: &Connection, id: &str) -> rusqlite::Result<Option<RunRow>> {
    let read = |row: &rusqlite::Row<'_>| Ok(RunRow { id: id.to_owned(), family: row.get(0)?, head: row.get(1)? });
    connection.prepare_cached("SELECT family, head FROM runs WHERE id = ?")?.query_row([id], read).optional()
}

/// The runs that fit `condition`, which can end in an order and a limit.
pub(super) fn runs_where(
    connection: &Connection,
    condition: &str,
    values: impl rusqlite::Params,
) -> rusqlite::Result<Vec<RunInfo>> {
    let query = format!(
        "SELECT id, workspace, title, status, steps, tokens, cost_usd, updated, parent FROM runs WHERE {condition}"
    );
    let read = |row: &rusqlite::Row<'_>| {
        let count = |column| row.get::<_, i64>(column).map(i64::unsigned_abs);
        let status = row.get::<_, Option<String>>(3)?.map_or(Value::Null, Value::String);
        Ok(RunInfo {
            id: row.get(0)?,
            workspace: row.get::<_, String>(1)?.into(),
            title: row.get(2)?,
            status: serde_json::from_value(status).map_err(damaged)?,
            steps: count(4)?,
            tokens: count(5)?,
            cost_usd: row.get(6)?,
            updated: count(7)?,
            parent: row.get(8)?,
        })
    };
    connection.prepare_cached(&query)?.query_map(values, read)?.collect()
}

/// The events that lead to `head`, oldest first. A missing one is damage, never the start of the run.
pub(super) fn chain(connection: &mut Connection, head: Option<EventId>) -> rusqlite::Result<Vec<(EventId, Record)>> {
    chain_while(connection, head, |_| true)
}

/// The same, back to the first event that is not `wanted`.
pub(super) fn chain_while(
    connection: &mut Connection,
    head: Option<EventId>,
    mut wanted: impl FnMut(&Record) -> bool,
) -> rusqlite::Result<Vec<(EventId, Record)>> {
    // One transaction, or each event would take and release the database's read lock.
    let reading = connection.savepoint()?;
    let mut select =
        reading.prepare_cached("SELECT parent, body FROM events WHERE id = ?1 AND ifnull(parent, 0) < ?1")?;
    let (mut records, mut next) = (Vec::new(), head);
    while let Some(id) = next {
        let read = |row: &rusqlite::Row<'_>| {
            Ok((row.get(0)?, serde_json::from_str(row.get_ref(1)?.as_str()?).map_err(damaged)?))
        };
        let found = select.query_row([id], read).optional()?;
        let (parent, record) = found.ok_or_else(|| damaged(format!("event {id} is missing")))?;
        if !wanted(&record) {
            break;
        }
        records.push((id, record));
        next = parent;
    }
    records.reverse();
    Ok(records)
}

/// Adds an event after the run's head, and makes the run if this is its first. Call it in a transaction.
pub(super) fn append(connection: &Connection, run: &RunRow, record: &Record) -> rusqlite::Result<EventId> {
    let body = serde_json::to_string(record).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    let mut insert = connection.prepare_cached("INSERT INTO events (parent, body) VALUES (?, ?)")?;
    let head = insert.insert(params![run.head, body])?;

    let at = stored(record.at);
    if let Event::RunStarted { workspace, parent, .. } = &record.event {
        let query = "INSERT INTO runs (id, family, parent, head, workspace, updated) VALUES (?, ?, ?, ?, ?, ?)";
        let parent = parent.as_ref().map(|parent| &parent.run);
        connection.execute(query, params![run.id, run.family, parent, head, workspace.to_string_lossy(), at])?;
    }
    let charges = record.event.charges();
    let tokens = charges.iter().fold(0, |sum: u64, charge| sum.saturating_add(charge.tokens.total()));
    // In SQL too, a sum with an unknown part is unknown.
    let cost_usd: Option<f64> = charges.iter().map(|charge| charge.cost_usd).sum();
    let query = "UPDATE runs SET head = ?, tokens = tokens + ?, cost_usd = cost_usd + ? WHERE id = ?";
    connection.prepare_cached(query)?.execute(params![head, stored(tokens.min(1 << 40)), cost_usd, run.id])?;
    // Not at every event, because this column has an index.
    if matches!(
        record.event,
        Event::TaskStarted { .. } | Event::TaskResumed { .. } | Event::TaskEnded { .. } | Event::Rewound { .. }
    ) {
        connection.prepare_cached("UPDATE runs SET updated = ? WHERE id = ?")?.execute(params![at, run.id])?;
    }
    note_progress(connection, &run.id, &record.event)?;
    Ok(head)
}

/// Keeps the run's title, status and count of steps in line with an event on its branch.
pub(super) fn note_progress(connection: &Connection, run: &str, event: &Event) -> rusqlite::Result<()> {
    let (query, value) = match event {
        Event::TaskStarted { text, .. } => (
            "UPDATE runs SET status = NULL, title = iif(title = '', ?2, title) WHERE id = ?1",
            Some(one_line(text, 200)),
        ),
        Event::TaskResumed { .. } => ("UPDATE runs SET status = ?2 WHERE id = ?1", None),
        Event::TaskEnded { ending, .. } => {
            let status = serde_json::to_value(ending.status()).map_err(damaged)?;
            ("UPDATE runs SET status = ?2 WHERE id = ?1", status.as_str().map(str::to_owned))
        }
        Event::ModelReplied { .. } => ("UPDATE runs SET steps = steps + 1, status = ?2 WHERE id = ?1", None),
        _ => return Ok(()),
    };
    connection.prepare_cached(query)?.execute(params![run, value]).map(drop)
}

fn stored(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) fn damaged(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, cause.into())
}
