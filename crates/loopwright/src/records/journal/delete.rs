//! Deleting runs with all that they hold, and measuring that. Deleting works on a full disk too.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};

use loopwright_core::{Event, Snapshot};
use rusqlite::Connection;

use super::rewind::prefix_of_rewinds;
use super::rows::{self, EventId, RunRow};
use super::{Journal, RunInfo, database};
use crate::base::error::Result;
use crate::base::storage::{remove_all, store_error};
use crate::records::changes::{self, History};
use crate::records::snapshot;

/// The folders of the journal's that hold one folder for each family of runs, and what is in them.
const FAMILY_FOLDERS: [(&str, &str); 3] =
    [(changes::FOLDER, "old contents"), ("files", "big results"), ("tmp", "temporary files and caches")];

const WORKTREES: &str = "worktrees";

impl Journal {
    /// Deletes a run and its sub-agents' runs with their files, but keeps whatever a fork still needs.
    pub fn delete(&self, run: &str) -> Result<()> {
        let _lock = self.0.locks.take(run)?;
        let (row, data) = (self.row(run)?, self.folder()?);
        let relatives =
            self.with(|connection| rows::runs_where(connection, "family = ? AND id != ?", [&row.family, run]))?;
        let needed = self.needed_by_forks(&relatives)?;
        let (staying, children): (Vec<String>, Vec<_>) =
            relatives.iter().map(|other| other.id.clone()).partition(|id| needed.contains(id));
        let _locks = children.iter().map(|child| self.0.locks.take(child)).collect::<Result<Vec<_>>>()?;
        let going = [&children[..], &[run.to_owned()]].concat();

        relatives
            .iter()
            .filter(|other| children.contains(&other.id))
            .for_each(|child| remove_worktree(&data, &child.workspace));
        if staying.is_empty() {
            // Files first: that takes no room, and makes some for the rest.
            for folder in FAMILY_FOLDERS.map(|(folder, _)| data.join(folder).join(&row.family)) {
                remove_all(&folder).map_err(|error| store_error(&folder, &error))?;
            }
            // A scan's database that other runs share needs room to shrink, so it is tried again below.
            let _ = snapshot::reclaim(&data, &row.family, &[]);
        }
        let (own, shared) =
            self.with(|connection| Ok((events_of(connection, &going)?, events_of(connection, &staying)?)))?;
        let dropped: HashSet<EventId> = own.difference(&shared).copied().collect();
        let names = |events| self.with(|connection| snapshots_in(connection, events));
        let names = if staying.is_empty() { Default::default() } else { [names(&dropped)?, names(&shared)?] };
        self.remove_rows(&going, dropped)?;
        self.free_changes(&row, &staying, names)?;
        // If that fails, new events still get the room.
        let _ = self.with(|connection| database::shrink(connection));
        Ok(())
    }

    /// The runs among `relatives` that are no sub-agents, and the sub-agents that they lead to on any branch.
    fn needed_by_forks(&self, relatives: &[RunInfo]) -> Result<HashSet<String>> {
        let mut needed = HashSet::new();
        for fork in relatives.iter().filter(|run| run.parent.is_none()) {
            needed.insert(fork.id.clone());
            for head in self.with(|connection| heads_of(connection, &fork.id))? {
                let chain = self.with(|connection| rows::chain(connection, Some(head)))?;
                let children = self.descendants(chain.iter().map(|(_, record)| record))?;
                needed.extend(children.iter().filter_map(|events| match &events.first()?.1.event {
                    Event::RunStarted { run, .. } => Some(run.clone()),
                    _ => None,
                }));
            }
        }
        Ok(needed)
    }

    fn remove_rows(&self, runs: &[String], events: HashSet<EventId>) -> Result<()> {
        let remove = |runs: &[String], events: &[EventId]| {
            self.write(true, |connection| {
                connection.pragma_update(None, "secure_delete", true)?;
                for run in runs {
                    connection.execute("DELETE FROM runs WHERE id = ?", [run])?;
                    connection.execute("DELETE FROM branches WHERE run = ?", [run])?;
                }
                let mut delete = connection.prepare_cached("DELETE FROM events WHERE id = ?")?;
                events.iter().try_for_each(|event| delete.execute([event]).map(drop))
            })?;
            self.with(|connection| connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"))
        };
        let events: Vec<EventId> = events.into_iter().collect();
        remove(runs, &events).or_else(|_| {
            // SQLite logs each page that it clears. On a full disk, only a few at a time fit.
            database::release_reserve(&self.folder()?);
            self.with(|connection| connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))?;
            remove(runs, &[]).and_then(|()| events.chunks(4).try_for_each(|some| remove(&[], some)))
        })
    }

    fn free_changes(&self, row: &RunRow, staying: &[String], [dropped, shared]: [Vec<Snapshot>; 2]) -> Result<()> {
        let (data, mut scans) = (self.folder()?, Vec::new());
        if !staying.is_empty() {
            let is_free = |snapshot: &&Snapshot| !shared.contains(snapshot);
            let calls = dropped.iter().filter(is_free).filter_map(|snapshot| match snapshot {
                Snapshot::Recorded(name) => Some(name.as_str()),
                _ => None,
            });
            let history = self.in_changes(History::open(&data, &row.family))?;
            scans = self.in_changes(history.forget(calls, &prefix_of_rewinds(row)))?;
        }
        scans.extend(
            shared
                .into_iter()
                .filter_map(|snapshot| if let Snapshot::Taken(name) = snapshot { Some(name) } else { None }),
        );
        // A fork that is running may have made a scan that nothing names yet.
        if staying.iter().any(|fork| self.0.locks.is_held(fork)) {
            Ok(())
        } else {
            snapshot::reclaim(&data, &row.family, &scans)
        }
    }

    /// Removes the files that no run holds, as a crash or an earlier version leaves them.
    pub fn remove_leftovers(&self) -> Result<()> {
        let data = self.folder()?;
        let mut names: HashSet<String> = snapshot::bytes_by_family(&data).into_keys().collect();
        let entries = FAMILY_FOLDERS.iter().flat_map(|(folder, _)| fs::read_dir(data.join(folder))).flatten().flatten();
        names.extend(entries.filter_map(|entry| entry.file_name().into_string().ok()));
        // Asked after the folders are listed, because a run is stored before it has any.
        let families: HashSet<String> = self.families()?.into_values().collect();
        for family in names.difference(&families) {
            for folder in FAMILY_FOLDERS.map(|(folder, _)| data.join(folder).join(family)) {
                remove_all(&folder).map_err(|error| store_error(&folder, &error))?;
            }
            snapshot::reclaim(&data, family, &[])?;
        }
        self.0.locks.remove_unheld();
        Ok(())
    }

    /// The family of each run that is no sub-agent.
    fn families(&self) -> Result<HashMap<String, String>> {
        self.with(|connection| {
            connection
                .prepare("SELECT id, family FROM runs WHERE parent IS NULL")?
                .query_map([], |row| row.try_into())?
                .collect()
        })
    }

    /// The bytes that each of the [`runs`](Self::runs) takes with its sub-agents. Forks share theirs evenly.
    pub fn run_sizes(&self) -> Result<HashMap<String, u64>> {
        let query = "WITH RECURSIVE held (family, id) AS (
                         SELECT family, head FROM runs
                         UNION SELECT family, branches.head FROM branches JOIN runs ON runs.id = run
                         UNION SELECT family, parent FROM held JOIN events USING (id))
                     SELECT family, sum(octet_length(body)) FROM held JOIN events USING (id) GROUP BY family";
        let events: HashMap<String, i64> =
            self.with(|connection| connection.prepare(query)?.query_map([], |row| row.try_into())?.collect())?;
        let (data, families, mut members) = (self.folder()?, self.families()?, HashMap::new());
        let scans = snapshot::bytes_by_family(&data);
        families.values().for_each(|family| *members.entry(family).or_insert(0) += 1);
        let size_of = |family: &String| {
            let files: u64 = FAMILY_FOLDERS.iter().map(|(folder, _)| bytes_in(&data.join(folder).join(family))).sum();
            (files + scans.get(family).unwrap_or(&0) + events.get(family).unwrap_or(&0).unsigned_abs())
                / members[family]
        };
        Ok(families.iter().map(|(run, family)| (run.clone(), size_of(family))).collect())
    }

    /// What is stored, and the bytes that each kind takes on the disk.
    pub fn sizes(&self) -> Result<Vec<(&'static str, u64)>> {
        let data = self.folder()?;
        let others = [(snapshot::FOLDER, "scans"), (WORKTREES, "teammates' worktrees")];
        let parts = [(database::FILE, "events")].into_iter().chain(FAMILY_FOLDERS).chain(others);
        Ok(parts.map(|(name, kind)| (kind, bytes_in(&data.join(name)))).collect())
    }
}

/// Removes the worktree of ours that holds `workspace`, if any. Its branch stays in the user's repository. Git leaves
/// one with work that is not committed.
fn remove_worktree(data: &Path, workspace: &Path) {
    if let Some(folder) = workspace.ancestors().find(|folder| folder.parent() == Some(&data.join(WORKTREES))) {
        let mut git = Command::new(crate::system::process::system_program("git"));
        git.args(["-c", "core.fsmonitor=false", "worktree", "remove"]).arg(folder).current_dir(folder);
        let _ = git.stdin(Stdio::null()).output();
    }
}

fn bytes_in(path: &Path) -> u64 {
    walkdir::WalkDir::new(path).into_iter().filter_map(|entry| Some(entry.ok()?.metadata().ok()?.blocks() * 512)).sum()
}

fn heads_of(connection: &Connection, run: &str) -> rusqlite::Result<Vec<EventId>> {
    let query = "SELECT head FROM runs WHERE id = ?1 UNION SELECT head FROM branches WHERE run = ?1";
    connection.prepare_cached(query)?.query_map([run], |row| row.get(0))?.collect()
}

/// The events of these runs, on all of their branches.
fn events_of(connection: &Connection, runs: &[String]) -> rusqlite::Result<HashSet<EventId>> {
    let mut parent_of = connection.prepare("SELECT parent FROM events WHERE id = ?")?;
    let mut found = HashSet::new();
    for run in runs {
        for head in heads_of(connection, run)? {
            let mut next = Some(head);
            while let Some(event) = next.filter(|event| found.insert(*event)) {
                next = parent_of.query_row([event], |row| row.get(0))?;
            }
        }
    }
    Ok(found)
}

fn snapshots_in(connection: &Connection, events: &HashSet<EventId>) -> rusqlite::Result<Vec<Snapshot>> {
    let mut select = connection.prepare("SELECT body -> '$.snapshot' FROM events WHERE id = ?")?;
    let found =
        events.iter().filter_map(|event| select.query_row([event], |row| row.get::<_, Option<String>>(0)).transpose());
    found.map(|json| serde_json::from_str(&json?).map_err(rows::damaged)).collect()
}
