//! What a snapshot is made of: trees of names, whose files and folders are stored by their content.

use std::fs::Metadata;

use serde::{Deserialize, Serialize};

use crate::base::os::FileFacts;

pub(crate) type Hash = [u8; 16];

pub(crate) fn hash(content: &[u8]) -> Hash {
    let mut hash = Hash::default();
    blake3::Hasher::new().update(content).finalize_xof().fill(&mut hash);
    hash
}

/// A folder's entries, sorted by name. At the top of a snapshot, the names are whole paths.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tree(pub Vec<(Vec<u8>, Node)>);

impl Tree {
    pub fn get(&self, name: &[u8]) -> &Node {
        self.0.binary_search_by(|(other, _)| other.as_slice().cmp(name)).map_or(&Node::Absent, |place| &self.0[place].1)
    }
}

/// What is at one path. The order of the variants and their fields is part of the stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Node {
    Absent,
    /// While its `stamp` is the same, the file need not be read again.
    File {
        content: Hash,
        mode: u32,
        stamp: Option<Stamp>,
    },
    Link {
        target: Vec<u8>,
    },
    Folder {
        tree: Hash,
        mode: u32,
    },
    /// Only enough is kept to tell the user that it changed.
    Skipped {
        why: Skip,
        stamp: Stamp,
    },
}

impl Node {
    /// Whether a user would call them the same. What is in a folder has nodes of its own.
    pub fn looks_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { content, mode, .. }, Self::File { content: theirs, mode: their_mode, .. }) => {
                (content, mode) == (theirs, their_mode)
            }
            (Self::Folder { mode, .. }, Self::Folder { mode: theirs, .. }) => mode == theirs,
            _ => self == other,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Skip {
    Ignored,
    Huge,
    Secret,
    Unreadable,
}

impl Skip {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Ignored => "a scan skips folders that git ignores",
            Self::Huge => "a scan skips files over 10 MB",
            Self::Secret => "files that may hold keys are never stored",
            Self::Unreadable => "it cannot be read",
        }
    }
}

/// The change time cannot be set back, as the modification time can.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    size: u64,
    inode: u64,
    modified: i64,
    changed: i64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            inode: metadata.inode(),
            modified: metadata.modified_at(),
            changed: metadata.changed_at(),
        }
    }

    /// A file that changed within the current tick of its file system's clock could change again unnoticed.
    pub fn is_settled(&self, now_nanos: i64) -> bool {
        let tick = if self.changed % 1_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        self.changed < now_nanos - tick
    }
}
