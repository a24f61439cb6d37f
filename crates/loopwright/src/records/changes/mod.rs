//! The record of what each call did to the files, for `rewind` and `diff`.
//!
//! A [`Change`] is one path going from one version to another. A command's changes are seen as they happen
//! ([`observer`]), a file tool names its own, and what is left is found by a scan ([`scanned`]). Old content is saved
//! before it goes ([`content`]). To rewind is to [`plan`] the way back through the changes, and to [`restore`].

mod content;
mod coverage;
mod database;
mod export;
mod folders;
mod git;
mod history;
mod ledger;
mod observer;
mod patch;
mod plan;
mod reader;
mod record;
mod recorder;
mod recording;
mod restore;
mod review;
mod scanned;
mod version;

use std::path::{Path, PathBuf};

pub(crate) use coverage::Coverage;
pub(crate) use history::History;
pub use patch::FileChange;
pub(crate) use plan::Plan;
pub use plan::Rewound;
pub(crate) use recorder::{CallRecorder, Consent, Recorder, Role};
pub(crate) use recording::{Objection, Recording};
pub use review::{ChangeKind, ChangedFile, Changes, Review, Stretch, Touch};
pub(crate) use version::Nanos;
use version::Version;

/// The folder of the journal's that holds one folder for each family of runs.
pub(crate) const FOLDER: &str = "changes";

/// Files, SQLite and decoding fail here. Callers only ever report it.
pub(crate) type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Debug, Clone)]
struct Change {
    /// When it began, which is its place in the order of all changes.
    at: Nanos,
    /// When it was seen to be over.
    until: Nanos,
    path: PathBuf,
    before: Version,
    /// `None` while it goes on, and if nobody saw how it ended.
    after: Option<Version>,
    /// Whether it is surely the call's work, and nobody else's.
    is_certain: bool,
}

fn folder_of(data: &Path, family: &str) -> PathBuf {
    data.join(FOLDER).join(family)
}

/// The family that a call's changes are stored with. An imported run can name anything.
pub(crate) fn family_in(call: &str) -> Option<&str> {
    let is_a_name = |family: &&str| !family.is_empty() && !family.starts_with('.') && !family.contains(['\\', ':']);
    call.split_once('/').map(|(family, _)| family).filter(is_a_name)
}
