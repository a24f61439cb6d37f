//! What is at a path at one moment.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::base::os::xattr::{self, Xattrs};
use crate::base::os::{self, FileFacts};
use crate::records::snapshot::Hash;

/// Nanoseconds since 1970.
pub(crate) type Nanos = i64;

pub(super) fn nanos(time: SystemTime) -> Nanos {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as Nanos
}

/// In this file, the order of variants and fields is part of the stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Version {
    Absent,
    Folder(Attributes),
    Link(Vec<u8>),
    File(File),
    /// It could not be looked at, or is a pipe, socket or device.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct File {
    pub attributes: Attributes,
    /// A scan notes none.
    pub stamp: Option<Stamp>,
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Content {
    /// In the database, in chunks.
    Stored(Hash),
    /// The file itself, or a clone of it, lies beside the database under this name.
    Aside(String),
    /// In a database of scans.
    Scanned {
        database: String,
        hash: Hash,
    },
    /// Only enough is kept to recognise it.
    Hashed(Hash),
    /// It was in no danger, as when it was only moved. Its stamp leads to it.
    Unread,
    NotKept(Reason),
}

/// Why a file's content is not kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Reason {
    Private,
    NoRoom,
    Unreadable,
    IgnoredByScan,
    TooBigForScan,
}

impl Reason {
    pub fn text(self) -> &'static str {
        match self {
            Self::Private => "files that may hold keys are never stored",
            Self::NoRoom => "the store has no room for it",
            Self::Unreadable => "it cannot be read",
            Self::IgnoredByScan => "a scan skips what git ignores",
            Self::TooBigForScan => "a scan skips files over 10 MB",
        }
    }
}

/// Tells one content of one file from any other without reading it, and stays the same through a rename.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub size: u64,
    pub inode: u64,
    /// Inodes are used again, and an archive gives many files one modification time.
    created: Nanos,
    modified: Nanos,
}

impl Stamp {
    pub fn of(path: &Path, metadata: &Metadata) -> Self {
        let [created, modified] =
            [os::created(path, metadata), metadata.modified().ok()].map(|time| time.map_or(0, nanos));
        Self { size: metadata.len(), inode: metadata.inode(), created, modified }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Attributes {
    pub mode: u32,
    /// A scan notes none.
    pub extended: Option<Extended>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Extended {
    owner: (u32, u32),
    xattrs: Xattrs,
}

impl Attributes {
    fn of(path: &Path, metadata: &Metadata) -> Self {
        let extended = xattr::all(path).ok().map(|xattrs| Extended { owner: metadata.owner(), xattrs });
        Self { mode: metadata.mode_bits(), extended }
    }

    /// Whether they agree in all that is known of both.
    pub fn matches(&self, other: &Self) -> bool {
        self.mode == other.mode && self.extended.as_ref().zip(other.extended.as_ref()).is_none_or(|(a, b)| a == b)
    }

    /// Gives them to a file or folder. An owner or an extended attribute that this user may not set is left out.
    pub fn put_on(&self, path: &Path) -> io::Result<()> {
        let present = fs::symlink_metadata(path)?;
        let mut is_mode_right = present.mode_bits() == self.mode;
        if let Some(Extended { owner, xattrs }) = &self.extended {
            // Both can change the mode, so they come first.
            if present.owner() != *owner {
                let _ = os::set_owner(path, *owner);
                is_mode_right = false;
            }
            if xattr::all(path)? != *xattrs {
                os::set_mode(path, self.mode | 0o600)?;
                let _ = xattr::replace_all(path, xattrs);
                is_mode_right = false;
            }
        }
        if is_mode_right { Ok(()) } else { os::set_mode(path, self.mode) }
    }
}

impl Version {
    /// What is at `path` now. A file is not read.
    pub fn at(path: &Path) -> Self {
        Self::of(path, &fs::symlink_metadata(path))
    }

    pub fn of(path: &Path, metadata: &io::Result<Metadata>) -> Self {
        match metadata {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Self::Absent,
            Ok(metadata) if metadata.is_dir() => Self::Folder(Attributes::of(path, metadata)),
            Ok(metadata) if metadata.is_file() => Self::File(File {
                attributes: Attributes::of(path, metadata),
                stamp: Some(Stamp::of(path, metadata)),
                content: Content::Unread,
            }),
            _ => fs::read_link(path)
                .map_or(Self::Unknown, |target| Self::Link(target.into_os_string().into_encoded_bytes())),
        }
    }

    pub fn file(&self) -> Option<&File> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.file()?.stamp
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    /// Whether a user would call them the same. What is in a folder has versions of its own.
    pub fn matches(&self, other: &Self, is_same_content: impl FnOnce(&File, &File) -> bool) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => {
                one.attributes.matches(&other.attributes) && is_same_content(one, other)
            }
            (Self::Folder(one), Self::Folder(other)) => one.matches(other),
            (Self::Unknown, _) => false,
            _ => self == other,
        }
    }

    /// Whether nothing has touched it since `earlier`, as far as can be told without reading it.
    pub fn is_still(&self, earlier: &Self) -> bool {
        self.matches(earlier, |now, earlier| now.stamp == earlier.stamp)
    }
}
