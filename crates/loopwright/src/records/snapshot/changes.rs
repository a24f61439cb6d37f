//! What differs between snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use loopwright_core::Snapshot;

use super::store::{Store, with_store};
use super::tree::{Node, Tree, as_path};
use super::{Id, database_path};
use crate::base::error::Result;
use crate::base::text::diff;

const MOST_TEXTS: usize = 50;
const LONGEST_TEXT: usize = 1 << 20;

/// One file that a call changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileChange {
    /// The file.
    pub path: PathBuf,
    /// Its text before and after, where a missing file is empty. `None` if it is not text, has more than 1 MB, was
    /// skipped, or comes after the first 50.
    pub texts: Option<(String, String)>,
}

impl FileChange {
    /// The change as a unified diff, with no heading.
    pub fn diff(&self) -> String {
        self.texts.as_ref().map(|(old, new)| diff(old, new)).unwrap_or_default()
    }
}

/// What some calls did to the files, from before the first to after the last.
pub(crate) struct Changes {
    pub(super) data: PathBuf,
    pub(super) by_path: BTreeMap<PathBuf, Change>,
}

pub(super) struct Change {
    /// The database that holds the content.
    pub database: String,
    pub first: Node,
    pub last: Node,
    /// Someone else changed it between two of the calls, and that work would be lost.
    pub is_shared: bool,
}

impl Changes {
    pub fn new(data: PathBuf) -> Self {
        Self { data, by_path: BTreeMap::new() }
    }

    /// Adds the work of the next call.
    pub fn add(&mut self, before: &Snapshot, after: &Snapshot) -> Result<()> {
        let Some((before, after)) = Id::of(before).zip(Id::of(after)) else { return Ok(()) };
        with_store(&database_path(&self.data, &before.database), |store| {
            self.compare(store, &before.database, Path::new(""), &store.tree(before.root)?, &store.tree(after.root)?)
        })
    }

    fn compare(
        &mut self,
        store: &Store<'_>,
        database: &str,
        folder: &Path,
        old: &Tree,
        new: &Tree,
    ) -> rusqlite::Result<()> {
        let names: BTreeSet<&Vec<u8>> = old.0.iter().chain(&new.0).map(|(name, _)| name).collect();
        for name in names.into_iter().filter(|name| old.get(name) != new.get(name)) {
            let (path, old, new) = (folder.join(as_path(name)), old.get(name), new.get(name));
            if !old.looks_like(new) {
                let fresh = || Change {
                    database: database.to_owned(),
                    first: old.clone(),
                    last: old.clone(),
                    is_shared: false,
                };
                let change = self.by_path.entry(path.clone()).or_insert_with(fresh);
                // Calls that ran side by side can both have seen the same change.
                change.is_shared |= !change.last.looks_like(old) && !change.last.looks_like(new);
                change.last = new.clone();
            }
            // Nothing is known of what a skipped folder held.
            if !matches!(old, Node::Skipped { .. }) && !matches!(new, Node::Skipped { .. }) {
                self.compare(store, database, &path, &store.children(old)?, &store.children(new)?)?;
            }
        }
        Ok(())
    }

    /// The files that differ in the end.
    pub fn files(&self) -> Vec<PathBuf> {
        let differing = self.by_path.iter().filter(|(_, change)| !change.first.looks_like(&change.last));
        let is_folder =
            |change: &Change| [&change.first, &change.last].iter().any(|node| matches!(node, Node::Folder { .. }));
        differing.filter(|(_, change)| !is_folder(change)).map(|(path, _)| path.clone()).collect()
    }

    /// The same changes the other way round, but for those at the paths in `except`.
    pub fn reversed(mut self, except: &[PathBuf]) -> Self {
        for path in except {
            self.by_path.remove(path);
        }
        self.by_path.values_mut().for_each(|change| std::mem::swap(&mut change.first, &mut change.last));
        self
    }

    pub fn with_texts(&self) -> Result<Vec<FileChange>> {
        let text = |change: &Change, node: &Node| match node {
            Node::Absent => Ok(Some(String::new())),
            Node::File { content, .. } => {
                with_store(&database_path(&self.data, &change.database), |store| store.get(*content)).map(|bytes| {
                    String::from_utf8(bytes).ok().filter(|text| text.len() <= LONGEST_TEXT && !text.contains('\0'))
                })
            }
            _ => Ok(None),
        };
        let with_texts = |(place, path): (usize, PathBuf)| {
            let change = &self.by_path[&path];
            let texts =
                if place < MOST_TEXTS { text(change, &change.first)?.zip(text(change, &change.last)?) } else { None };
            Ok(FileChange { path, texts })
        };
        self.files().into_iter().enumerate().map(with_texts).collect()
    }
}
