//! The record of one command, or of one tool's writes: what it keeps of each file, and what it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::content::{self, MOST_COPIED, SMALL};
use super::coverage::Coverage;
use super::database::{Database, RecordRow};
use super::reader::Reader;
use super::version::{Content, Reason, Stamp, Version};
use super::{Change, Fallible, git};
use crate::base::os;

/// New texts are stored only to be shown in diffs, so an install does not get to fill the store with them.
const MOST_TEXT: u64 = 32 << 20;
/// A bigger new file is known by its stamp alone.
const LARGEST_HASHED: u64 = 64 << 20;
const MOST_NAMED: usize = 5;
/// Who deletes this much may be trying to make room.
const MUCH: u64 = 1 << 30;

/// What may become of a file's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Risk {
    /// Nothing: the file is made, or gets other attributes, or moves with its folder.
    None,
    /// It moves to a path that is recorded too.
    Moved,
    Appended,
    Overwritten,
    /// It loses its name.
    Unlinked,
}

pub(super) struct Record {
    pub row: RecordRow,
    pub coverage: Arc<Coverage>,
    /// Whether it goes on when a file's content cannot be kept.
    pub may_lose: bool,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    copied: u64,
    text: u64,
    linked: u64,
    is_job: bool,
    is_closed: bool,
    gaps: BTreeSet<String>,
    told: BTreeSet<String>,
    lost: BTreeMap<Reason, BTreeSet<PathBuf>>,
}

impl Record {
    pub fn new(row: RecordRow, coverage: Arc<Coverage>, may_lose: bool) -> Self {
        Self { row, coverage, may_lose, progress: Mutex::default() }
    }

    /// Saves as much of a file as `risk` calls for, by the cheapest means. Call it in a transaction.
    pub fn keep(&self, database: &Database, path: &Path, metadata: &Metadata, risk: Risk) -> Fallible<Content> {
        let size = metadata.len();
        let instead = |reason| Ok(if risk == Risk::Moved { Content::Unread } else { Content::NotKept(reason) });
        if risk == Risk::None || (risk == Risk::Moved && size > SMALL) {
            return Ok(Content::Unread);
        }
        if let Some(reason) = self.coverage.obstacle_to_reading(path, size) {
            return instead(reason);
        }
        let has_room = content::has_room(&database.folder, size) && self.progress.lock().copied + size <= MOST_COPIED;
        if size > SMALL || !has_room {
            let can_link = risk == Risk::Unlinked && os::count_names(path, metadata) == 1;
            if let Some(linked) = can_link.then(|| database.link_aside(path)).flatten() {
                self.progress.lock().linked += size;
                return Ok(linked);
            }
            if let Some(clone) = database.clone_aside(path) {
                return Ok(clone);
            }
        }
        let Some(file) = has_room.then(|| content::open(path).ok()) else { return instead(Reason::NoRoom) };
        self.progress.lock().copied += size;
        file.map_or(instead(Reason::Unreadable), |file| database.store(std::io::Read::take(file, size)))
    }

    /// Enough of a file that was changed to recognise it later, and to show it if it is text.
    pub fn describe(
        &self,
        database: &Database,
        path: &Path,
        metadata: &Metadata,
        before: &Version,
    ) -> Fallible<Content> {
        let size = metadata.len();
        // Some programs put a file's time back after writing to it.
        if size > LARGEST_HASHED && before.stamp() != Some(Stamp::of(path, metadata)) {
            return Ok(Content::Unread);
        }
        if size > 0 && self.coverage.is_private(path) {
            return Ok(Content::NotKept(Reason::Private));
        }
        let Ok(start) = content::read_start(path, size) else { return Ok(Content::Unread) };
        if self.coverage.secrets.is_in(&start) {
            return Ok(Content::NotKept(Reason::Private));
        }
        let mut progress = self.progress.lock();
        if size <= SMALL
            && progress.text < MOST_TEXT
            && !start.contains(&0)
            && content::has_room(&database.folder, size)
        {
            progress.text += size;
            return database.store(&start[..]);
        }
        let digest = match start.len() as u64 == size && !git::is_index(path) {
            true => content::digest(&start[..]).ok(),
            false => Reader::digest_of_file(path),
        };
        Ok(digest.map_or(Content::Unread, Content::Hashed))
    }

    /// Whether a file that was opened for writing is what it was, or git's index was only refreshed.
    pub fn is_no_change(&self, database: &Database, path: &Path, before: &Version, after: &Version) -> bool {
        // With a new stamp even the same content is noted, as that is how a file that was moved here is found again.
        let mut reader = Reader::new(Some(database), &self.coverage.data);
        (after.is_still(before) || git::is_index(path)) && reader.is_same(path, before, after)
    }

    pub fn note_change(&self, change: &Change) {
        if let Some(Content::NotKept(reason)) = change.before.file().map(|file| &file.content) {
            self.progress.lock().lost.entry(*reason).or_default().insert(change.path.clone());
        }
    }

    pub fn add_gap(&self, gap: String) {
        self.progress.lock().gaps.insert(gap);
    }

    pub fn gaps(&self) -> BTreeSet<String> {
        self.progress.lock().gaps.clone()
    }

    pub fn is_job(&self) -> bool {
        self.progress.lock().is_job
    }

    pub fn become_a_job(&self) {
        self.progress.lock().is_job = true;
    }

    pub fn is_open(&self) -> bool {
        !self.progress.lock().is_closed
    }

    /// Whether it was open until now.
    pub fn close(&self) -> bool {
        !std::mem::replace(&mut self.progress.lock().is_closed, true)
    }

    /// Those that this has not given before.
    pub fn new_warnings(&self) -> Vec<String> {
        self.warnings().into_iter().filter(|warning| self.progress.lock().told.insert(warning.clone())).collect()
    }

    /// What the model and the user must hear, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let progress = self.progress.lock();
        let losses = progress.lost.iter().map(|(reason, paths)| {
            let names: Vec<String> = paths.iter().take(MOST_NAMED).map(|path| self.coverage.show(path)).collect();
            let more =
                paths.len().checked_sub(MOST_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
            format!("Rewind cannot restore {}{}: {}.", names.join(", "), more.unwrap_or_default(), reason.text())
        });
        let gaps = progress.gaps.iter().map(|gap| format!("Rewind may not undo all of this: {gap}."));
        let held = (progress.linked >= MUCH).then(|| {
            format!(
                "The {} GB that this deleted are kept for rewind, and are freed when the run is deleted.",
                progress.linked >> 30
            )
        });
        losses.chain(gaps).chain(held).collect()
    }
}
