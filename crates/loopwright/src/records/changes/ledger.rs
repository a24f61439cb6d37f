//! The changes that are under way, in all calls of one family of runs in this process.
//!
//! A change opens just before a path is touched, with what is there. It settles, with what is there then, as soon as
//! the system call is over and nobody has the file open for writing. So what the user saves a moment later is not
//! taken for the run's, even while the command goes on.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::database::Database;
use super::record::{Record, Risk};
use super::version::{Content, Nanos, Reason, Stamp, Version, nanos};
use super::{Change, Fallible};
use crate::base::os::FileFacts;
use crate::system::watch::{self, Syscall};

/// A busy thread never shows that its system call is over. After this long, a visible change is proof enough.
const PATIENCE: Nanos = 200_000_000;
/// Some file systems' clocks tick this slowly, so a file that changed more recently could change again unnoticed.
const CLOCK_TICK: Nanos = 2_000_000_000;

#[derive(Default)]
pub(super) struct Ledger {
    open: HashMap<PathBuf, Entry>,
    /// Those of records that are still open. A command that comes back to its own work needs no second copy.
    settled: HashMap<PathBuf, Entry>,
    /// The names in the store of the files that were linked aside, by inode.
    linked: HashMap<u64, String>,
    /// Files that the runs made from nothing, as they left them. Losing one takes nothing from the user.
    made: HashSet<Stamp>,
    latest: Nanos,
    /// When the latest call began.
    pub call_began: Nanos,
    /// Bytes that were stored for changes that came to nothing.
    pub garbage: u64,
}

struct Entry {
    record: Arc<Record>,
    change: Change,
    /// Whether what is at the path can go without being kept: it is kept already, or the record's own work.
    is_safe: bool,
    /// Whether what is there in the end is read. A file that was only moved is not.
    is_readable: bool,
    /// The system calls to wait for. With `None`, it stays open until its record is closed.
    syscalls: Option<Vec<Arc<Syscall>>>,
    touched: Nanos,
    /// While the file's change time is this, it is surely as it was.
    unchanged_at: Option<Nanos>,
    /// The record that had the path open before, and gets it back.
    displaced: Option<Arc<Record>>,
}

/// Who is about to touch a path.
#[derive(Clone, Copy)]
pub(super) struct Hand<'a> {
    pub database: &'a Database,
    pub record: &'a Arc<Record>,
    pub syscall: Option<&'a Arc<Syscall>>,
}

impl Ledger {
    /// The time, but never the same twice: it is a change's place in the order of all.
    pub fn now(&mut self) -> Nanos {
        self.latest = nanos(SystemTime::now()).max(self.latest + 1);
        self.latest
    }

    /// Opens a change at `path`. Gives the reason instead if its content would be lost, and the record may not lose any.
    pub fn touch(&mut self, hand: Hand<'_>, path: &Path, risk: Risk) -> Fallible<Result<(), Reason>> {
        let (now, record) = (self.now(), hand.record);
        let serves = |entry: &Entry| Arc::ptr_eq(&entry.record, record) && (entry.is_safe || risk == Risk::None);
        let syscalls = hand.syscall.map(|syscall| vec![syscall.clone()]);
        if let Some(entry) = self.open.get_mut(path).filter(|entry| serves(entry)) {
            entry.syscalls = entry.syscalls.take().zip(syscalls).map(|(mut earlier, new)| {
                earlier.retain(|syscall| !syscall.has_returned());
                [earlier, new].concat()
            });
            entry.touched = now;
            return Ok(Ok(()));
        }
        let displaced = self.open.get(path).and_then(|entry| {
            if Arc::ptr_eq(&entry.record, record) { entry.displaced.clone() } else { Some(entry.record.clone()) }
        });
        self.settle(hand.database, path)?;

        let metadata = fs::symlink_metadata(path);
        let mut before = Version::of(path, &metadata);
        // A job's work is split where a call begins, so that a rewind can stop there.
        let is_current = |entry: &Entry| !record.is_job() || entry.change.at > self.call_began;
        let is_as_left = |entry: &Entry| entry.change.after.as_ref().is_some_and(|after| before.is_still(after));
        let entry =
            match self.settled.remove(path).filter(|entry| serves(entry) && is_current(entry) && is_as_left(entry)) {
                Some(own) => {
                    let change = Change { after: None, ..own.change };
                    Entry { change, syscalls, touched: now, unchanged_at: None, displaced, ..own }
                }
                None if before == Version::Unknown => return Ok(Ok(())),
                None => {
                    let mut is_safe = true;
                    if let (Version::File(file), Ok(metadata)) = (&mut before, &metadata) {
                        file.content = record.keep(hand.database, path, metadata, risk)?;
                        let is_users =
                            risk != Risk::Appended && !file.stamp.is_some_and(|stamp| self.made.contains(&stamp));
                        match &file.content {
                            Content::NotKept(reason) if is_users && !record.may_lose => return Ok(Err(*reason)),
                            Content::NotKept(_) => is_safe = risk != Risk::Appended,
                            Content::Unread => is_safe = false,
                            Content::Aside(name) if risk == Risk::Unlinked => {
                                drop(self.linked.insert(metadata.inode(), name.clone()))
                            }
                            _ => {}
                        }
                    }
                    let unchanged_at =
                        metadata.ok().map(|metadata| metadata.changed_at()).filter(|at| at + CLOCK_TICK < now);
                    let change =
                        Change { at: now, until: now, path: path.to_owned(), before, after: None, is_certain: true };
                    Entry {
                        record: record.clone(),
                        change,
                        is_safe,
                        is_readable: is_safe,
                        syscalls,
                        touched: now,
                        unchanged_at,
                        displaced,
                    }
                }
            };
        hand.database.put(record.row.id, &entry.change)?;
        self.open.insert(path.to_owned(), entry);
        Ok(Ok(()))
    }

    /// Notes that the file at `from` is about to be at `to`, which must have been touched.
    pub fn arrives(&mut self, to: &Path, from: &Path) {
        let source = self.open.get(from).map(|source| (source.is_safe, source.is_readable));
        if let Some(entry) = self.open.get_mut(to) {
            let (is_safe, is_readable) = source.unwrap_or_else(|| (false, !entry.record.coverage.is_private(from)));
            (entry.is_safe, entry.is_readable) = (entry.is_safe && is_safe, is_readable);
        }
    }

    pub fn has_made(&self, path: &Path) -> bool {
        self.open.get(path).or(self.settled.get(path)).is_some_and(|entry| entry.change.before == Version::Absent)
    }

    /// A file that was linked aside still has its other name if its removal failed, or if it was moved out of sight.
    /// What is written there must not reach the store.
    pub fn before_writing(&mut self, database: &Database, path: &Path) -> Fallible<()> {
        let inode =
            (!self.linked.is_empty()).then(|| fs::symlink_metadata(path).ok()).flatten().map(|found| found.inode());
        if let Some(name) = inode.and_then(|inode| self.linked.get(&inode)) {
            database.detach(name)?;
        }
        Ok(())
    }

    /// The paths at which the record's changes are over, and whether others are left.
    pub fn finished(&self, record: &Arc<Record>) -> (Vec<PathBuf>, bool) {
        let now = nanos(SystemTime::now());
        let is_over = |Entry { change, syscalls, touched, .. }: &Entry| {
            let has_shown = || touched + PATIENCE < now && !Version::at(&change.path).is_still(&change.before);
            let is_closed = || {
                !change.path.symlink_metadata().is_ok_and(|found| found.is_file())
                    || watch::is_open_for_writing(&change.path) == Some(false)
            };
            syscalls.as_ref().is_some_and(|all| all.iter().all(|one| one.has_returned()) || has_shown()) && is_closed()
        };
        let (over, left): (Vec<_>, Vec<_>) = self.entries_of(record).partition(|entry| is_over(entry));
        (over.iter().map(|entry| entry.change.path.clone()).collect(), !left.is_empty())
    }

    fn entries_of(&self, record: &Arc<Record>) -> impl Iterator<Item = &Entry> {
        self.open.values().filter(|entry| Arc::ptr_eq(&entry.record, record))
    }

    /// Settles the change at `path`, and gives the path back to a job that still has the file open.
    pub fn finish(&mut self, database: &Database, record: &Arc<Record>, path: &Path) -> Fallible<()> {
        let Some(entry) = self.open.get(path).filter(|entry| Arc::ptr_eq(&entry.record, record)) else { return Ok(()) };
        let displaced = entry.displaced.clone();
        self.settle(database, path)?;
        if let Some(record) =
            displaced.filter(|record| record.is_open() && watch::is_open_for_writing(path) != Some(false))
        {
            // It is too late to refuse, which `Appended` never does.
            let _ = self.touch(Hand { database, record: &record, syscall: None }, path, Risk::Appended)?;
        }
        Ok(())
    }

    pub fn finish_all(&mut self, database: &Database, record: &Arc<Record>) -> Fallible<()> {
        let paths: Vec<PathBuf> = self.entries_of(record).map(|entry| entry.change.path.clone()).collect();
        paths.iter().try_for_each(|path| self.finish(database, record, path))
    }

    /// Drops the record's entries that were opened after `moment`.
    pub fn forget(&mut self, record: &Arc<Record>, moment: Nanos) {
        for entries in [&mut self.open, &mut self.settled] {
            entries.retain(|_, entry| !Arc::ptr_eq(&entry.record, record) || entry.change.at < moment);
        }
    }

    fn settle(&mut self, database: &Database, path: &Path) -> Fallible<()> {
        let Some(mut entry) = self.open.remove(path) else { return Ok(()) };
        let (record, metadata) = (entry.record.clone(), fs::symlink_metadata(path));
        let (before, mut after) = (&entry.change.before, Version::of(path, &metadata));
        let kept = before.file().map(|file| &file.content);
        let inode = before.stamp().map(|stamp| stamp.inode);
        let is_linked =
            matches!(kept, Some(Content::Aside(_))) && inode.is_some_and(|inode| self.linked.remove(&inode).is_some());

        let is_untouched = match kept {
            Some(Content::Stored(_) | Content::Aside(_)) if !is_linked => {
                entry.unchanged_at.is_some() && entry.unchanged_at == metadata.as_ref().ok().map(FileFacts::changed_at)
            }
            _ => true,
        };
        let mut is_void = is_untouched && after.is_still(before);
        if let (Version::File(file), Ok(metadata), false) = (&mut after, &metadata, is_void) {
            if entry.is_readable {
                file.content = record.describe(database, path, metadata, before)?;
            }
            is_void = record.is_no_change(database, path, before, &after);
        }
        if let Some(Content::Aside(name)) = kept {
            if is_void {
                let _ = fs::remove_file(database.aside(name));
            } else if is_linked && database.detach(name).is_err() {
                record.add_gap(format!(
                    "{} was moved out of sight, and the store has no room for a copy",
                    path.display()
                ));
            }
        }
        if is_void {
            self.garbage +=
                before.stamp().filter(|_| matches!(kept, Some(Content::Stored(_)))).map_or(0, |stamp| stamp.size);
            return database.forget(record.row.id, &entry.change);
        }
        let is_made = *before == Version::Absent || before.stamp().is_some_and(|stamp| self.made.remove(&stamp));
        self.made.extend(after.stamp().filter(|_| is_made && entry.is_safe));
        entry.change.after = Some(after);
        entry.change.until = self.now();
        record.note_change(&entry.change);
        database.put(record.row.id, &entry.change)?;
        self.settled.insert(path.to_owned(), Entry { syscalls: None, displaced: None, ..entry });
        Ok(())
    }
}
