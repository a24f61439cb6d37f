//! Finding the content of a version, wherever it is kept, and comparing versions.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use super::content::{self, SMALL};
use super::database::Database;
use super::version::{Content, File, Stamp, Version};
use super::{Fallible, git};
use crate::records::snapshot::{Hash, ScannedFiles};

pub(super) struct Reader<'a> {
    database: Option<&'a Database>,
    scanned: ScannedFiles,
    /// All that the family's changes know of contents. A file that was only moved is kept, if ever, by a later change.
    by_stamp: Option<HashMap<Stamp, Vec<Content>>>,
}

impl<'a> Reader<'a> {
    /// `data` is the journal's folder.
    pub fn new(database: Option<&'a Database>, data: &Path) -> Self {
        Self { database, scanned: ScannedFiles::new(data), by_stamp: None }
    }

    fn is_kept(&self, content: &Content) -> bool {
        match content {
            Content::Stored(_) | Content::Scanned { .. } => true,
            Content::Aside(name) => self.database.is_some_and(|database| database.aside(name).exists()),
            _ => false,
        }
    }

    fn known_of(&mut self, file: &File) -> Vec<Content> {
        let by_stamp = self.by_stamp.get_or_insert_with(|| {
            let mut found: HashMap<Stamp, Vec<Content>> = HashMap::new();
            let changes = self.database.and_then(|database| database.changes("true", []).ok()).unwrap_or_default();
            for file in
                changes.iter().flat_map(|change| change.after.iter().chain([&change.before])).filter_map(Version::file)
            {
                file.stamp.into_iter().for_each(|stamp| found.entry(stamp).or_default().push(file.content.clone()));
            }
            found
        });
        file.stamp.and_then(|stamp| by_stamp.get(&stamp)).cloned().unwrap_or_default()
    }

    /// Where the file's content is kept, if anywhere.
    pub fn kept(&mut self, file: &File) -> Option<Content> {
        if self.is_kept(&file.content) {
            return Some(file.content.clone());
        }
        self.known_of(file).into_iter().rfind(|content| self.is_kept(content))
    }

    pub fn copy(&mut self, content: &Content, to: &mut dyn Write) -> Fallible<()> {
        match (content, self.database) {
            (Content::Stored(name), Some(database)) => database.copy_stored(*name, to),
            (Content::Aside(name), Some(database)) => {
                Ok(io::copy(&mut fs::File::open(database.aside(name))?, to).map(drop)?)
            }
            (Content::Scanned { database, hash }, _) => Ok(to.write_all(&self.scanned.get(database, *hash)?)?),
            _ => Err("its content is not kept".into()),
        }
    }

    pub fn bytes(&mut self, content: &Content) -> Fallible<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(content, &mut bytes).map(|()| bytes)
    }

    /// What `Content::Hashed` would hold for the file that is at `path` now.
    pub fn digest_of_file(path: &Path) -> Option<Hash> {
        digest(path, content::open(path).ok()?)
    }

    fn digest_of(&mut self, path: &Path, content: &Content) -> Option<Hash> {
        match content {
            Content::Hashed(hash) => Some(*hash),
            Content::Stored(hash) if !git::is_index(path) => Some(*hash),
            Content::Aside(name) => digest(path, fs::File::open(self.database?.aside(name)).ok()?),
            _ => digest(path, &self.bytes(content).ok()?[..]),
        }
    }

    /// Whether two versions of `path` are the same to a user.
    pub fn is_same(&mut self, path: &Path, one: &Version, other: &Version) -> bool {
        one.matches(other, |one, other| self.is_same_content(path, one, other))
    }

    pub fn is_same_content(&mut self, path: &Path, one: &File, other: &File) -> bool {
        let is_hashed = |file: &File| matches!(file.content, Content::Stored(_) | Content::Hashed(_));
        match one.stamp.zip(other.stamp) {
            Some((ours, theirs)) if ours.size != theirs.size && !git::is_index(path) => return false,
            // A program can write and leave the stamp as it was, so hashes count for more.
            Some((ours, theirs)) if ours == theirs => {
                let mut digests = || self.digest_of(path, &one.content).zip(self.digest_of(path, &other.content));
                let is_read = |file: &File| !matches!(file.content, Content::Unread | Content::NotKept(_));
                let can_compare = (is_hashed(one) || is_hashed(other)) && is_read(one) && is_read(other);
                return !can_compare || digests().is_none_or(|(ours, theirs)| ours == theirs);
            }
            _ => {}
        }
        let mut digest = |file: &File| {
            let own = self.digest_of(path, &file.content);
            own.or_else(|| self.known_of(file).iter().rev().find_map(|content| self.digest_of(path, content)))
        };
        digest(one).is_some_and(|ours| Some(ours) == digest(other))
    }

    /// What is at `path` now. A big file is read only if its size and stamp do not settle which of `known` it is.
    pub fn present(path: &Path, known: &[Option<Stamp>]) -> Version {
        let mut version = Version::at(path);
        if let Version::File(File { stamp: Some(stamp), content, .. }) = &mut version {
            let could_match = known.iter().any(|known| known.is_none_or(|known| known.size == stamp.size));
            let is_newest =
                known.split_last().is_some_and(|(last, older)| *last == Some(*stamp) && !older.contains(last));
            if stamp.size <= SMALL || git::is_index(path) || (could_match && !is_newest) {
                *content = Self::digest_of_file(path).map_or(Content::Unread, Content::Hashed);
            }
        }
        version
    }
}

fn digest(path: &Path, mut source: impl Read) -> Option<Hash> {
    if !git::is_index(path) {
        return content::digest(source).ok();
    }
    let mut index = Vec::new();
    source.read_to_end(&mut index).ok()?;
    git::staged_in(&index).or_else(|| content::digest(&index[..]).ok())
}
