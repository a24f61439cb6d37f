//! Changes from the difference between two scans. A scan cannot tell whose work it sees, so they are all uncertain.
//!
//! This is how a command is recorded where it cannot be watched, as is a tool that does not say what it writes. The
//! first format of the journal has nothing else.

use std::path::Path;

use super::coverage::Coverage;
use super::database::{Database, RecordRow};
use super::version::{Attributes, Content, File, Nanos, Reason, Version};
use super::{Change, Fallible};
use crate::base::os::FileFacts;
use crate::records::snapshot::{self, Node, Scanner, Skip};

/// `at` is given to them all.
pub(super) fn between(data: &Path, before: &str, after: &str, at: Nanos) -> Fallible<Vec<Change>> {
    let (database, differences) = snapshot::differences(data, before, after)?;
    let version = |node: Node| match node {
        Node::Absent => Version::Absent,
        Node::Link { target } => Version::Link(target),
        Node::Folder { mode, .. } => Version::Folder(Attributes { mode, extended: None }),
        Node::File { content: hash, mode, .. } => {
            let content = Content::Scanned { database: database.clone(), hash };
            Version::File(File { attributes: Attributes { mode, extended: None }, stamp: None, content })
        }
        Node::Skipped { why, .. } => {
            let content = Content::NotKept(reason_for(why));
            Version::File(File { attributes: Attributes { mode: 0, extended: None }, stamp: None, content })
        }
    };
    let change = |(path, old, new)| Change {
        at,
        until: at,
        path,
        before: version(old),
        after: Some(version(new)),
        is_certain: false,
    };
    Ok(differences.into_iter().map(change).collect())
}

fn reason_for(skip: Skip) -> Reason {
    match skip {
        Skip::Ignored => Reason::IgnoredByScan,
        Skip::Huge => Reason::TooBigForScan,
        Skip::Secret => Reason::Private,
        Skip::Unreadable => Reason::Unreadable,
    }
}

/// Scans again what `before` holds. Gives the new scan's name too.
pub(super) fn since(before: &str, scanner: &Scanner, coverage: &Coverage) -> Fallible<(String, Vec<Change>)> {
    let after = scanner.take_again(before, &coverage.secrets, &|path| coverage.is_private(path))??;
    between(&coverage.data, before, &after, 0).map(|changes| (after, changes))
}

/// Whether a change can have been made by `moment`. Nothing tells when a file was deleted.
pub(super) fn was_made_by(change: &Change, moment: Nanos) -> bool {
    // A folder's time moves with what is in it.
    !change.path.symlink_metadata().is_ok_and(|found| !found.is_dir() && found.changed_at() > moment)
}

/// Adds the changes to their record, less what other records have seen meanwhile.
pub(super) fn store(
    database: &Database,
    record: &RecordRow,
    after: &str,
    changes: Vec<Change>,
    now: Nanos,
) -> Fallible<Vec<Change>> {
    let others = database.changes("record != ?1 AND until > ?1", [record.id])?;
    let mut own = Vec::new();
    for (change, at) in changes.into_iter().zip(record.id..) {
        let mut change = Change { at, until: now, ..change };
        if let Some(other) = others.iter().find(|other| other.path == change.path) {
            change.after = Some(other.before.clone());
            if !other.is_certain || other.before == change.before {
                continue;
            }
        }
        database.put(record.id, &change)?;
        own.push(change);
    }
    database.execute("UPDATE records SET scan = scan || ' ' || ? WHERE id = ?", (after, record.id))?;
    Ok(own)
}
