//! Putting files back.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::changes::Change;
use super::store::with_store;
use super::tree::{Node, Skip, Stamp, as_path, hash};
use super::{Changes, database_path, scan};
use crate::base::error::Result;

/// What a rewind, or its undoing, did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rewound {
    /// The steps that the run now has.
    pub steps: u64,
    /// Files and folders that were put back.
    pub restored: Vec<PathBuf>,
    /// Those that were taken away.
    pub removed: Vec<PathBuf>,
    /// Those that the run changed and that were left as they are, each with the reason.
    pub conflicts: Vec<(PathBuf, String)>,
    /// Where the snapshots fall short, one line each.
    pub gaps: Vec<String>,
}

impl Changes {
    /// Takes the changes back. Only what is just as the calls left it is replaced, so nothing unsaved is lost.
    /// Returns the paths that were not touched, too.
    pub fn take_back(mut self) -> Result<(Rewound, Vec<PathBuf>)> {
        let (mut done, mut untouched) = (Rewound::default(), Vec::new());
        self.by_path.retain(|path, change| {
            let now = look_at(path);
            let obstacle = match (&change.first, &change.last) {
                (first, last) if first.looks_like(last) || first.looks_like(&now) => None,
                (Node::Skipped { why, .. }, _) | (_, Node::Skipped { why, .. }) => Some(why.reason()),
                (_, last) if change.is_shared || !last.looks_like(&now) => Some("someone else has changed it too"),
                _ => return true,
            };
            done.conflicts.extend(obstacle.map(|why| (path.clone(), why.to_owned())));
            untouched.push(path.clone());
            false
        });

        let mut failed = BTreeMap::new();
        // What is in a folder goes before the folder, and comes after it.
        for (path, change) in self.by_path.iter().rev() {
            failed.extend(clear_the_way(path, change).err().map(|error| (path, error)));
        }
        let databases: BTreeSet<&String> = self.by_path.values().map(|change| &change.database).collect();
        for database in databases {
            with_store(&database_path(&self.data, database), |store| {
                for (path, change) in self.by_path.iter().filter(|(_, change)| change.database == *database) {
                    let content =
                        if let Node::File { content, .. } = change.first { store.get(content)? } else { Vec::new() };
                    if !failed.contains_key(path) {
                        failed.extend(put(path, &change.first, &content).err().map(|error| (path, error)));
                    }
                }
                Ok(())
            })?;
        }
        for (path, change) in self.by_path.iter().rev() {
            // A folder's mode comes last, as it may forbid writing in it.
            if let Node::Folder { mode, .. } = change.first
                && !failed.contains_key(path)
            {
                failed.extend(fs::set_permissions(path, Permissions::from_mode(mode)).err().map(|error| (path, error)));
            }
        }
        for (path, change) in &self.by_path {
            match failed.get(path) {
                Some(error) => done.conflicts.push((path.clone(), error.to_string())),
                None if change.first == Node::Absent => done.removed.push(path.clone()),
                None => done.restored.push(path.clone()),
            }
        }
        Ok((done, untouched))
    }
}

fn look_at(path: &Path) -> Node {
    // Through a link, the path names some other file than the one that was saved.
    let Some(metadata) = fs::symlink_metadata(path).ok().filter(|_| has_plain_folder(path).is_ok()) else {
        return Node::Absent;
    };
    let mode = metadata.mode() & 0o7777;
    let found = match metadata.file_type() {
        kind if kind.is_dir() => Ok(Node::Folder { tree: [0; 16], mode }),
        kind if kind.is_file() => scan::read(path, scan::LARGEST_FILE).map(|content| Node::File {
            content: hash(&content),
            mode,
            stamp: None,
        }),
        _ => fs::read_link(path).map(|target| Node::Link { target: target.into_os_string().into_vec() }),
    };
    found.unwrap_or(Node::Skipped { why: Skip::Unreadable, stamp: Stamp::of(&metadata) })
}

fn has_plain_folder(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    if folder.canonicalize()? == folder { Ok(folder) } else { Err(io::Error::other("its folder is now a link")) }
}

fn clear_the_way(path: &Path, change: &Change) -> io::Result<()> {
    match (&change.last, &change.first) {
        (Node::Absent, _) | (Node::File { .. }, Node::File { .. }) | (Node::Folder { .. }, Node::Folder { .. }) => {
            Ok(())
        }
        (Node::Folder { .. }, _) => fs::remove_dir(path),
        _ => fs::remove_file(path),
    }
}

pub(super) fn put(path: &Path, node: &Node, content: &[u8]) -> io::Result<()> {
    match node {
        Node::Absent | Node::Skipped { .. } => Ok(()),
        Node::Folder { .. } => has_plain_folder(path).and_then(|_| fs::create_dir_all(path)),
        Node::Link { target } => has_plain_folder(path).and_then(|_| std::os::unix::fs::symlink(as_path(target), path)),
        Node::File { mode, .. } => {
            let mut file = tempfile::NamedTempFile::with_prefix_in(".loopwright-", has_plain_folder(path)?)?;
            file.write_all(content)?;
            file.as_file().set_permissions(Permissions::from_mode(*mode))?;
            file.as_file().sync_data()?;
            file.persist(path).map(drop).map_err(|error| error.error)
        }
    }
}
