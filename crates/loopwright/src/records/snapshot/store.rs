//! The snapshots of one workspace, in a database of their own, so that a big one holds up no journal.

use std::collections::HashSet;
use std::path::Path;

use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::tree::{Hash, Node, Tree, hash};
use crate::base::storage::{lock_file, private_folder, store_error, wait_for_lock};
use crate::records::sqlite::{explain, open_for_writing};

/// `roots` says which family of runs needs which snapshot. Whatever they do not lead to can go.
const SET_UP: &str = "
    PRAGMA auto_vacuum = FULL;
    PRAGMA secure_delete = true;
    CREATE TABLE IF NOT EXISTS objects (hash BLOB PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS roots (
        family   TEXT NOT NULL,
        root     BLOB NOT NULL,
        is_whole INTEGER NOT NULL,
        UNIQUE (family, root)
    );";

pub(super) struct Store<'a>(pub &'a Connection);

/// Does `work` in one transaction, which is on disk when this returns.
pub(super) fn with_store<T>(path: &Path, work: impl FnOnce(&Store<'_>) -> Result<T>) -> crate::base::error::Result<T> {
    in_turn(path, || transaction(path, work))
}

fn in_turn<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> crate::base::error::Result<T> {
    // Waiting on a lock, unlike SQLite's own waiting, has no time limit, and a first snapshot can be slow.
    let turn = private_folder(path.parent().unwrap_or(path)).and_then(|()| {
        let turn = wait_for_lock(&path.with_extension("lock"))?;
        // Made here, so that it is private from the start.
        lock_file(path).map(|_| turn)
    });
    let turn = turn.map_err(|error| store_error(path, &error))?;
    let done = work();
    let _ = turn.unlock();
    done.map_err(|error| explain(path, &error))
}

fn transaction<T>(path: &Path, work: impl FnOnce(&Store<'_>) -> Result<T>) -> Result<T> {
    let mut connection = open_for_writing(path)?;
    connection.execute_batch(SET_UP)?;
    let transaction = connection.transaction()?;
    let value = work(&Store(&transaction))?;
    transaction.commit().map(|()| value)
}

pub(super) fn open_for_reading(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(std::time::Duration::from_secs(300)).map(|()| connection)
}

/// A database that nobody else needs is removed whole, which takes no room on the disk.
pub(super) fn reclaim(path: &Path, family: &str, needed: &HashSet<Hash>) -> crate::base::error::Result<()> {
    let is_needless = |store: &Store<'_>| {
        let own = store.hashes("SELECT root FROM roots WHERE family = ?", [family])?;
        let is_shared = store.0.prepare("SELECT 1 FROM roots WHERE family != ?")?.exists([family])?;
        let is_needed = is_shared || own.iter().any(|root| needed.contains(root));
        if is_needed && !own.is_empty() { store.reclaim(family, needed).map(|()| false) } else { Ok(!is_needed) }
    };
    // Windows cannot remove a database that is open.
    let remove = || [path.to_owned(), path.with_extension("lock")].iter().try_for_each(std::fs::remove_file);
    in_turn(path, || Ok(if transaction(path, is_needless)? { remove() } else { Ok(()) }))?
        .map_err(|error| store_error(path, &error))
}

impl Store<'_> {
    pub fn put(&self, data: &[u8]) -> Result<Hash> {
        let hash = hash(data);
        self.0.prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?)")?.execute(params![hash, data])?;
        Ok(hash)
    }

    pub fn get(&self, hash: Hash) -> Result<Vec<u8>> {
        self.0.prepare_cached("SELECT data FROM objects WHERE hash = ?")?.query_row([hash], |row| row.get(0))
    }

    pub fn put_tree(&self, tree: &Tree) -> Result<Hash> {
        self.put(&postcard::to_stdvec(tree).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?)
    }

    pub fn tree(&self, hash: Hash) -> Result<Tree> {
        postcard::from_bytes(&self.get(hash)?)
            .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Blob, error.into()))
    }

    /// What is in `node`: nothing, unless it is a folder.
    pub fn children(&self, node: &Node) -> Result<Tree> {
        if let Node::Folder { tree, .. } = node { self.tree(*tree) } else { Ok(Tree::default()) }
    }

    /// The latest snapshot of the whole workspace, whose stamps spare the next one from reading files.
    pub fn latest_whole(&self) -> Result<Tree> {
        let query = "SELECT root FROM roots WHERE is_whole ORDER BY rowid DESC LIMIT 1";
        self.0.query_row(query, [], |row| row.get(0)).optional()?.map_or(Ok(Tree::default()), |root| self.tree(root))
    }

    pub fn keep(&self, family: &str, root: Hash, is_whole: bool) -> Result<()> {
        self.0.execute("INSERT OR IGNORE INTO roots VALUES (?, ?, ?)", params![family, root, is_whole]).map(drop)
    }

    pub fn families(&self) -> Result<Vec<String>> {
        self.0.prepare("SELECT DISTINCT family FROM roots")?.query_map([], |row| row.get(0))?.collect()
    }

    /// Takes back all that this transaction wrote.
    pub fn abandon(&self) -> Result<()> {
        self.0.execute_batch("ROLLBACK; BEGIN")
    }

    /// Drops the family's snapshots but the `needed` ones, and then all content that no snapshot holds.
    fn reclaim(&self, family: &str, needed: &HashSet<Hash>) -> Result<()> {
        let mut unneeded = self.hashes("SELECT root FROM roots WHERE family = ?", [family])?;
        unneeded.retain(|root| !needed.contains(root));
        for root in &unneeded {
            self.0.execute("DELETE FROM roots WHERE family = ? AND root = ?", params![family, root])?;
        }
        let (mut trees, mut files) = (HashSet::new(), HashSet::new());
        let mut waiting = self.hashes("SELECT root FROM roots", [])?;
        while let Some(next) = waiting.pop() {
            let entries = if trees.insert(next) { self.tree(next)?.0 } else { Vec::new() };
            for (_, node) in entries {
                match node {
                    Node::Folder { tree, .. } => waiting.push(tree),
                    Node::File { content, .. } => drop(files.insert(content)),
                    _ => {}
                }
            }
        }
        for object in self.hashes("SELECT hash FROM objects", [])? {
            if !trees.contains(&object) && !files.contains(&object) {
                self.0.prepare_cached("DELETE FROM objects WHERE hash = ?")?.execute([object])?;
            }
        }
        Ok(())
    }

    fn hashes(&self, query: &str, parameters: impl rusqlite::Params) -> Result<Vec<Hash>> {
        self.0.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect()
    }
}
