//! The SQL.

use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Result, Row, params, params_from_iter};

use crate::records::journal::store::{Branch, EventId, Filter, RunInfo, StoredEvent, StoredMail, StoredRun, Write};

pub(super) fn runs(connection: &Connection, filter: Filter) -> Result<Vec<StoredRun>> {
    const UNSETTLED: &str = "INDEXED BY unsettled_runs WHERE (waiting OR status IS NULL) AND parent IS NULL";
    let number = |number: usize| Value::Integer(number.try_into().unwrap_or(i64::MAX));
    let (condition, values): (String, Vec<Value>) = match filter {
        Filter::Id(id) => ("WHERE id = ?".into(), vec![id.into()]),
        Filter::Parent(run) => ("WHERE parent = ? ORDER BY id".into(), vec![run.into()]),
        Filter::Family(family) => ("WHERE family = ? ORDER BY id".into(), vec![family.into()]),
        Filter::Search(words, places) => (
            "WHERE parent IS NULL AND instr(lower(concat_ws(' ', id, title, workspace, status)), lower(?))
             ORDER BY updated DESC, head DESC LIMIT ? OFFSET ?"
                .into(),
            vec![words.into(), number(places.len()), number(places.start)],
        ),
        Filter::Waiting => (format!("{UNSETTLED} AND waiting ORDER BY updated"), Vec::new()),
        Filter::Abandoned => (format!("{UNSETTLED} AND status IS NULL AND title != '' ORDER BY updated"), Vec::new()),
    };
    let columns = "id, workspace, title, status, waiting, steps, tokens, cost_usd, updated, parent, family, head";
    let mut select = connection.prepare_cached(&format!("SELECT {columns} FROM runs {condition}"))?;
    select.query_map(params_from_iter(values), run_in)?.collect()
}

fn run_in(row: &Row<'_>) -> Result<StoredRun> {
    let count = |column| row.get::<_, i64>(column).map(i64::unsigned_abs);
    let info = RunInfo {
        id: row.get(0)?,
        workspace: row.get::<_, String>(1)?.into(),
        title: row.get(2)?,
        status: RunInfo::status_from(row.get(3)?),
        is_waiting: row.get(4)?,
        steps: count(5)?,
        tokens: count(6)?,
        cost_usd: row.get(7)?,
        updated: count(8)?,
        parent: row.get(9)?,
    };
    Ok(StoredRun { info, family: row.get(10)?, head: row.get(11)? })
}

pub(super) fn events(connection: &mut Connection, head: EventId, most: usize) -> Result<Vec<StoredEvent>> {
    // One transaction, or each event would take and release the database's read lock.
    let reading = connection.savepoint()?;
    let mut select = reading.prepare_cached("SELECT parent, body FROM events WHERE id = ?")?;
    let (mut events, mut next) = (Vec::new(), Some(head));
    while let Some(id) = next.filter(|_| events.len() < most) {
        let read = |row: &Row<'_>| Ok(StoredEvent { id, parent: row.get(0)?, body: row.get(1)? });
        let Some(event) = select.query_row([id], read).optional()? else { break };
        next = event.parent;
        events.push(event);
    }
    Ok(events)
}

pub(super) fn branches(connection: &Connection, run: &str) -> Result<Vec<Branch>> {
    let mut select = connection.prepare_cached("SELECT head, left_for FROM branches WHERE run = ? ORDER BY rowid")?;
    select.query_map([run], |row| Ok(Branch { head: row.get(0)?, left_for: row.get(1)? }))?.collect()
}

pub(super) fn mail(connection: &Connection, run: Option<String>) -> Result<Vec<StoredMail>> {
    let query = "SELECT id, run, body FROM mail WHERE ?1 IS NULL OR run = ?1 ORDER BY id";
    let read = |row: &Row<'_>| Ok(StoredMail { id: row.get(0)?, run: row.get(1)?, body: row.get(2)? });
    connection.prepare_cached(query)?.query_map([run], read)?.collect()
}

/// Call it in a transaction.
pub(super) fn write(connection: &Connection, write: &Write) -> Result<EventId> {
    let (StoredRun { info, family, head: old_head }, mut head) = (&write.run, write.after);
    let mut insert = connection.prepare_cached("INSERT INTO events (parent, body) VALUES (?, ?)")?;
    for body in &write.events {
        head = Some(insert.insert(params![head, body])?);
    }
    let [steps, tokens, updated] = [info.steps, info.tokens, info.updated].map(|it| it.try_into().unwrap_or(i64::MAX));
    let (status, workspace) = (info.status_word(), info.workspace.to_string_lossy());
    let RunInfo { id, title, cost_usd, is_waiting, parent, .. } = info;
    let values =
        params![id, head, steps, tokens, cost_usd, updated, status, title, is_waiting, family, parent, workspace];
    // Most writes change no column that has an index, and setting one would write its pages all the same.
    let totals = "UPDATE runs SET head = ?2, steps = ?3, tokens = ?4, cost_usd = ?5
                  WHERE id = ?1 AND updated = ?6 AND status IS ?7 AND title = ?8 AND waiting = ?9";
    let whole = "REPLACE INTO runs
                 (id, head, steps, tokens, cost_usd, updated, status, title, waiting, family, parent, workspace)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    if connection.prepare_cached(totals)?.execute(&values[..9])? == 0 {
        connection.prepare_cached(whole)?.execute(values)?;
    }
    if write.leaves_a_branch {
        let left_for = head.filter(|_| !write.events.is_empty());
        connection.execute("INSERT INTO branches VALUES (?, ?, ?)", params![id, old_head, left_for])?;
    }
    for mail in &write.read_mail {
        connection.execute("DELETE FROM mail WHERE id = ? AND run = ?", params![mail, id])?;
    }
    Ok(head.unwrap_or_default())
}

/// Call it in a transaction.
pub(super) fn remove(connection: &Connection, runs: &[String], events: &[EventId]) -> Result<()> {
    connection.pragma_update(None, "secure_delete", true)?;
    for run in runs {
        connection.execute("DELETE FROM runs WHERE id = ?", [run])?;
        connection.execute("DELETE FROM branches WHERE run = ?", [run])?;
        connection.execute("DELETE FROM mail WHERE run = ?", [run])?;
    }
    let mut delete = connection.prepare_cached("DELETE FROM events WHERE id = ?")?;
    events.iter().try_for_each(|event| delete.execute([event]).map(drop))
}
