//! Keeping what a file holds, and reading it back.
//!
//! Content is stored in chunks, each once, so a log that grows or a database in which a page changes costs little. A
//! big file that is about to lose its name gets a new one in the store, and is not copied at all.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rusqlite::params;

use super::Fallible;
use super::database::Database;
use super::version::{Content, Version};
use crate::base::os::{self, OpenAs};
use crate::base::secrets::Secrets;
use crate::base::storage::private_folder;
use crate::records::snapshot::{Hash, hash};

const CHUNK: usize = 64 << 10;
/// Up to this size, reading a file costs less than any way round it.
pub(super) const SMALL: u64 = 1 << 20;
/// A commit after this many chunks keeps SQLite's log short.
const CHUNKS_AT_ONCE: usize = 256;
/// How much of a file is searched for keys.
const SEARCHED: u64 = 16 << 20;
/// The most that one command or rewind may copy into the store.
pub(super) const MOST_COPIED: u64 = 4 << 30;
/// How much a copy must leave free. A small one needs less, so that work goes on while a disk is nearly full.
const RESERVE: RangeInclusive<u64> = 16 << 20..=512 << 20;

/// Neither follows a link nor waits on a pipe that has taken the file's place.
pub(super) fn open(path: &Path) -> io::Result<fs::File> {
    fs::File::options().read(true).as_ordinary_file().open(path)
}

pub(super) fn read_start(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(size.min(SEARCHED) as usize + 1);
    open(path)?.take(SEARCHED).read_to_end(&mut start)?;
    Ok(start)
}

pub(super) fn holds_a_key(path: &Path, size: u64, secrets: &Secrets) -> io::Result<bool> {
    Ok(secrets.keys().next().is_some() && secrets.is_in(&read_start(path, size)?))
}

/// Whether a store in `folder`, which need not exist yet, can take a copy of `size` bytes and leave room for the user.
pub(super) fn has_room(folder: &Path, size: u64) -> bool {
    let Some(disk) = folder.ancestors().find_map(os::disk_space) else { return false };
    let reserve = size.saturating_mul(8).clamp(*RESERVE.start(), *RESERVE.end()).min(disk.total / 10);
    size <= MOST_COPIED && size + reserve <= disk.free
}

/// The name of a content: the hash of its only chunk, or else that of the list of its chunks' hashes.
pub(super) fn digest(source: impl Read) -> Fallible<Hash> {
    split(source, |_, _| Ok(()))
}

fn split(mut source: impl Read, mut each: impl FnMut(Hash, &[u8]) -> Fallible<()>) -> Fallible<Hash> {
    let (mut hashes, mut chunk) = (Vec::new(), Vec::with_capacity(CHUNK));
    loop {
        chunk.clear();
        let length = source.by_ref().take(CHUNK as u64).read_to_end(&mut chunk)?;
        let name = hash(&chunk);
        each(name, &chunk)?;
        hashes.push(name);
        if length < CHUNK {
            break;
        }
    }
    if let [only] = hashes[..] {
        return Ok(only);
    }
    let list = hashes.concat();
    let name = name_of_list(&list);
    each(name, &list).map(|()| name)
}

/// Differs from the name of a chunk with the same bytes, which is how a list is known for one.
fn name_of_list(list: &[u8]) -> Hash {
    hash(list).map(|byte| !byte)
}

impl Database {
    /// Call it in a transaction.
    pub fn store(&self, source: impl Read) -> Fallible<Content> {
        let mut count = 0;
        let stored = split(source, |name, chunk| {
            count += 1;
            if count % CHUNKS_AT_ONCE == 0 {
                self.connection.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
            }
            self.execute("INSERT OR IGNORE INTO chunks VALUES (?, ?)", params![name, chunk])
        });
        stored.map(Content::Stored)
    }

    /// Gives the file a second name in the store. `None` if it is on another disk.
    pub fn link_aside(&self, path: &Path) -> Option<Content> {
        self.put_aside(|aside| fs::hard_link(path, aside))
    }

    /// `None` unless the file system can share the blocks between two files.
    pub fn clone_aside(&self, path: &Path) -> Option<Content> {
        self.put_aside(|aside| reflink_copy::reflink(path, aside))
    }

    fn put_aside(&self, make: impl FnOnce(&Path) -> io::Result<()>) -> Option<Content> {
        let name = format!("{:032x}", fastrand::u128(..));
        private_folder(&self.aside("")).and_then(|()| make(&self.aside(&name))).ok().map(|()| Content::Aside(name))
    }

    pub fn aside(&self, name: &str) -> PathBuf {
        self.folder.join("aside").join(name)
    }

    /// Makes a file that was put aside a copy, if it can still be written through another name.
    pub fn detach(&self, name: &str) -> io::Result<()> {
        let (aside, copy) = (self.aside(name), self.aside(name).with_extension("copy"));
        let Some(shared) = aside.metadata().ok().filter(|metadata| os::count_names(&aside, metadata) > 1) else {
            return Ok(());
        };
        if !has_room(&self.folder, shared.len()) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        fs::copy(&aside, &copy).and_then(|_| fs::rename(&copy, &aside)).inspect_err(|_| _ = fs::remove_file(&copy))
    }

    pub fn copy_stored(&self, name: Hash, to: &mut dyn Write) -> Fallible<()> {
        let data = self.chunk(name)?;
        if hash(&data) == name {
            return Ok(to.write_all(&data)?);
        }
        if name_of_list(&data) != name {
            return Err("a stored file is damaged".into());
        }
        data.as_chunks().0.iter().try_for_each(|chunk| self.copy_stored(*chunk, to))
    }

    pub fn has_stored(&self, name: Hash) -> Fallible<bool> {
        Ok(self.connection.prepare_cached("SELECT 1 FROM chunks WHERE hash = ?")?.exists([name])?)
    }

    fn chunk(&self, name: Hash) -> Fallible<Vec<u8>> {
        Ok(self
            .connection
            .prepare_cached("SELECT data FROM chunks WHERE hash = ?")?
            .query_row([name], |row| row.get(0))?)
    }

    /// Frees the content that no change names. It does nothing while another process may be adding some.
    pub fn collect_garbage(&self) -> Fallible<()> {
        self.if_alone(|| {
            let (mut chunks, mut asides) = (HashSet::new(), HashSet::new());
            let changes = self.changes("true", [])?;
            for file in
                changes.iter().flat_map(|change| change.after.iter().chain([&change.before])).filter_map(Version::file)
            {
                match &file.content {
                    Content::Aside(name) => drop(asides.insert(self.aside(name))),
                    Content::Stored(name) if chunks.insert(*name) => {
                        let list = Some(self.chunk(*name)?).filter(|data| name_of_list(data) == *name);
                        chunks.extend(list.iter().flat_map(|list| list.as_chunks::<16>().0));
                    }
                    _ => {}
                }
            }
            let files = fs::read_dir(self.aside("")).into_iter().flatten().flatten().map(|entry| entry.path());
            files.filter(|file| !asides.contains(file)).try_for_each(fs::remove_file)?;

            let mut all = self.connection.prepare("SELECT hash FROM chunks")?;
            let mut unused: Vec<Hash> = all.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
            unused.retain(|name| !chunks.contains(name));
            for some in unused.chunks(CHUNKS_AT_ONCE) {
                self.write(false, || {
                    some.iter().try_for_each(|name| self.execute("DELETE FROM chunks WHERE hash = ?", [name]))
                })?;
            }
            // Each row that it yields is one page given back.
            self.connection
                .prepare("PRAGMA incremental_vacuum")?
                .query_map([], |_| Ok(()))?
                .try_for_each(|page| page)?;
            Ok(())
        })
    }
}
