//! Reading the changes of some calls, to show them or to take them back.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use super::coverage::Coverage;
use super::database::{Database, RecordRow};
use super::plan::Plan;
use super::reader::Reader;
use super::record::Record;
use super::restore::Restorer;
use super::version::{Content, File, Nanos, Version, nanos};
use super::{Change, Fallible, folder_of, scanned};
use crate::records::snapshot::Scanner;

/// A command can outlive its record's last heartbeat by this much.
const AFTER_THE_LAST_HEARTBEAT: Nanos = 1_000_000_000;

pub(crate) struct History {
    pub(super) family: String,
    pub(super) coverage: Coverage,
    pub(super) database: Option<Database>,
    pub(super) changes: Vec<Change>,
    /// What the changes lack.
    pub gaps: BTreeSet<String>,
}

impl History {
    /// It starts with no changes. `data` is the journal's folder.
    pub fn open(data: &Path, family: &str) -> Fallible<Self> {
        let database = Database::for_reading(&folder_of(data, family))?;
        database.iter().try_for_each(|database| recover(database, data, &Scanner::new(data, family)))?;
        let coverage = Coverage { data: data.to_owned(), ..Coverage::default() };
        Ok(Self { family: family.to_owned(), coverage, database, changes: Vec::new(), gaps: BTreeSet::new() })
    }

    /// How many changes it has so far.
    pub fn len(&self) -> usize {
        self.changes.len()
    }

    /// Has all that `read` looks up come from one moment, which also spares each query the database's lock.
    pub fn at_once<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Fallible<T> {
        self.database.iter().try_for_each(|database| database.execute("BEGIN", []))?;
        let found = read(self);
        self.database.iter().try_for_each(|database| database.execute("COMMIT", [])).map(|()| found)
    }

    fn records(&self, condition: &str, values: impl rusqlite::Params) -> Fallible<Vec<RecordRow>> {
        self.database.as_ref().map_or(Ok(Vec::new()), |database| database.records(condition, values))
    }

    fn changes_of(&self, record: &RecordRow) -> Fallible<Vec<Change>> {
        self.database.as_ref().map_or(Ok(Vec::new()), |database| database.changes("record = ?", [record.id]))
    }

    fn take_note_of(&mut self, record: &RecordRow) {
        self.gaps.extend(record.gaps.lines().map(|gap| format!("some changes to files were not recorded: {gap}")));
        self.gaps
            .extend(record.writer.as_ref().map(|_| "a command is still running, and can change more files".to_owned()));
        self.coverage.private.extend(record.private.iter().cloned());
    }

    /// Adds a call's changes. Tells whether the store has a record of it.
    pub fn add_call(&mut self, call: &str) -> Fallible<bool> {
        let records = self.records("call = ?", [call])?;
        for record in &records {
            self.take_note_of(record);
            self.changes.extend(self.changes_of(record)?);
        }
        Ok(!records.is_empty())
    }

    /// Adds what the jobs of these calls changed after `moment`.
    pub fn add_jobs(&mut self, calls: &HashSet<&str>, moment: Nanos) -> Fallible<()> {
        for record in self.records("is_job", [])?.iter().filter(|record| calls.contains(record.call.as_str())) {
            let (later, earlier): (Vec<_>, _) =
                self.changes_of(record)?.into_iter().partition(|change| change.at > moment);
            let unfinished = earlier.iter().filter(|change| change.after.is_none() || change.until > moment);
            let line =
                |change: &Change| format!("what an earlier job went on writing to {} stays", change.path.display());
            self.gaps.extend(unfinished.map(line));
            self.take_note_of(record);
            self.changes.extend(later);
        }
        Ok(())
    }

    /// Adds a rewind's own changes, from all the tries that it took. Tells whether there are any.
    pub fn add_rewind(&mut self, name: &str) -> Fallible<bool> {
        let mut seen = HashSet::new();
        for record in self.records("call = ? ORDER BY id", [name])? {
            // A later try can have found a folder or a gap that the one before had left.
            let is_halfway = |change: &Change| matches!(change.before, Version::Absent | Version::Folder(_));
            let changes = self.changes_of(&record)?.into_iter();
            self.changes.extend(changes.filter(|change| seen.insert(change.path.clone()) || !is_halfway(change)));
        }
        Ok(!seen.is_empty())
    }

    /// Makes up for the steps that earlier tries of a rewind left half done.
    pub fn add_earlier_tries(&mut self, name: &str) -> Fallible<()> {
        for record in self.records("call = ? ORDER BY id DESC", [name])? {
            for change in self.changes_of(&record)? {
                let (now, ends) = (Version::at(&change.path), [Some(&change.before), change.after.as_ref()]);
                let has_a_folder = ends.iter().flatten().any(|end| end.is_folder());
                if has_a_folder && (now.is_folder() || (now == Version::Absent && !ends.contains(&Some(&now)))) {
                    self.changes.push(Change { at: Nanos::MAX, after: Some(now), ..change });
                }
            }
        }
        Ok(())
    }

    /// Adds the difference between two scans, as the first format stored them.
    pub fn add_scans(&mut self, before: &str, after: &str, at: Nanos, is_certain: bool) -> Fallible<()> {
        let changes = scanned::between(&self.coverage.data, before, after, at)?;
        self.changes.extend(changes.into_iter().map(|change| Change { is_certain, ..change }));
        Ok(())
    }

    /// The same for a call that a crash cut off, which has no second scan.
    pub fn add_since_scan(&mut self, before: &str, until: Nanos) -> Fallible<()> {
        let (_, changes) = scanned::since(before, &Scanner::new(&self.coverage.data, &self.family), &self.coverage)?;
        let in_time = changes.into_iter().filter(|change| scanned::was_made_by(change, until));
        self.changes.extend(in_time.map(|change| Change { at: until, ..change }));
        Ok(())
    }

    /// Turns the changes so far into those of a rewind that took them back at `at`, but for the paths in `except`.
    pub fn reverse(&mut self, except: &[PathBuf], at: Nanos) {
        self.changes.sort_by_key(|change| change.at);
        let reversed = self.changes.drain(..).rev().filter(|change| !except.contains(&change.path));
        let swapped = |change: Change| Some(Change { at, before: change.after?, after: Some(change.before), ..change });
        self.changes = reversed.filter_map(swapped).collect();
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader::new(self.database.as_ref(), &self.coverage.data)
    }

    /// What the changes lack, and how many may be someone else's.
    pub fn doubts(&self) -> Vec<String> {
        let uncertain: HashSet<&PathBuf> =
            self.changes.iter().filter(|change| !change.is_certain).map(|change| &change.path).collect();
        let line = format!(
            "the changes at {} of the paths were not seen as they happened, and may be someone else's",
            uncertain.len()
        );
        self.gaps.iter().cloned().chain((!uncertain.is_empty()).then_some(line)).collect()
    }

    /// The way back through all the changes that were added.
    pub fn plan(&mut self) -> Plan {
        self.changes.sort_by_key(|change| change.at);
        let mut plan = Plan::new(&self.changes, &mut self.reader(), &self.coverage);
        plan.gaps.extend(self.gaps.iter().cloned());
        plan
    }

    /// Carries out `plan`, and records that under `name`.
    pub fn apply(self, plan: &mut Plan, name: &str, stop: &CancellationToken) -> Fallible<()> {
        if plan.steps.is_empty() {
            return Ok(());
        }
        let database = Database::for_writing(&folder_of(&self.coverage.data, &self.family))?;
        let row = RecordRow { id: nanos(SystemTime::now()), call: name.to_owned(), ..RecordRow::default() };
        Restorer { database: &database, record: &Record::new(row, Arc::new(self.coverage), false), stop }.apply(plan)
    }

    /// Adds every change that is stored, on whichever branch.
    pub fn add_all(&mut self) -> Fallible<()> {
        self.records("true", [])?
            .iter()
            .try_for_each(|record| self.changes_of(record).map(|all| self.changes.extend(all)))
    }

    /// Forgets these calls, and those whose names start with `prefix`. Gives the scans that the others need.
    pub fn forget<'a>(&self, calls: impl IntoIterator<Item = &'a str>, prefix: &str) -> Fallible<Vec<String>> {
        let Some(database) = &self.database else { return Ok(Vec::new()) };
        database.write(true, || {
            calls.into_iter().try_for_each(|call| database.execute("DELETE FROM records WHERE call = ?", [call]))?;
            database.execute("DELETE FROM records WHERE instr(call, ?) = 1", [prefix])?;
            database.execute("DELETE FROM changes WHERE record NOT IN (SELECT id FROM records)", [])
        })?;
        database.collect_garbage()?;
        let scans = database.records("scan IS NOT NULL", [])?.into_iter().filter_map(|record| record.scan);
        Ok(scans.flat_map(|names| names.split(' ').map(str::to_owned).collect::<Vec<_>>()).collect())
    }
}

/// Closes the records whose process has died. A file that changed after its last heartbeat is not taken for its work.
pub(super) fn recover(database: &Database, data: &Path, scanner: &Scanner) -> Fallible<()> {
    let open = database.records("writer IS NOT NULL", [])?;
    for record in open.iter().filter(|record| !record.writer.as_ref().is_some_and(|writer| database.is_alive(writer))) {
        let end = record.alive + AFTER_THE_LAST_HEARTBEAT;
        let coverage = Coverage { data: data.to_owned(), private: record.private.clone(), ..Coverage::default() };
        let scanned = record.scan.as_ref().map(|before| scanned::since(before, scanner, &coverage));
        database.write(false, || {
            // Another process may have been first.
            if database.records("id = ? AND writer IS NOT NULL", [record.id])?.is_empty() {
                return Ok(());
            }
            for change in database.changes("record = ? AND after IS NULL", [record.id])? {
                if let Some(File { content: Content::Aside(name), .. }) = change.before.file() {
                    // With no room for a copy, the link is still better than nothing.
                    let _ = database.detach(name);
                }
                let after = scanned::was_made_by(&change, end).then(|| Version::at(&change.path));
                database.put(record.id, &Change { after, until: end, is_certain: false, ..change })?;
            }
            match scanned {
                Some(Ok((after, changes))) => {
                    let (in_time, late): (_, Vec<_>) =
                        changes.into_iter().partition(|change| scanned::was_made_by(change, end));
                    scanned::store(database, record, &after, in_time, end)?;
                    if late.iter().any(|change| change.before != Version::Absent) {
                        database.add_gap(record.id, "a crash cut a command off, and files have been edited since")?;
                    }
                }
                Some(Err(error)) => database.add_gap(record.id, &format!("the second scan failed ({error})"))?,
                None => {}
            }
            database.close_record(record.id)
        })?;
    }
    Ok(())
}
