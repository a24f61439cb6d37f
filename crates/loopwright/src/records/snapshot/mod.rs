//! Snapshots: all files of a folder at one moment, found by a scan and stored by their content.
//!
//! They stand in where a command's changes cannot be watched, and they carry a workspace between machines.

mod ignored;
mod mirror;
mod scan;
mod store;
mod tree;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

pub use ignored::is_expendable;
pub(crate) use ignored::{CACHE_TAG, has_cache_tag};
pub use mirror::{Depot, Mirror};
pub(crate) use tree::{Hash, Node, Skip, hash};

use crate::base::error::{Error, Result};
use crate::base::os::path_of;
use crate::base::secrets::Secrets;
use crate::base::text::fingerprint;
use ignored::IgnoreRules;
use scan::{IsPrivate, Scan, TOO_BIG};
use store::{Store, with_store};
use tree::Tree;

/// The folder of the journal's that holds one database for each workspace.
pub(crate) const FOLDER: &str = "snapshots";

/// Takes the snapshots of one family of runs.
pub(crate) struct Scanner {
    /// The journal's folder.
    data: PathBuf,
    family: String,
    /// Finding that out takes a second or so, which is spent only once.
    is_too_big: AtomicBool,
}

/// A snapshot's name, or why none could be taken.
pub(crate) type Taken = Result<String, &'static str>;

/// A snapshot's name: its workspace's database, whether it is of the whole workspace, and its top tree.
struct Id {
    database: String,
    is_whole: bool,
    root: Hash,
}

impl Id {
    fn name(&self) -> String {
        let scope = if self.is_whole { "all" } else { "some" };
        format!("{}-{scope}-{:032x}", self.database, u128::from_be_bytes(self.root))
    }

    fn of(name: &str) -> Result<Self> {
        let parsed = || {
            let [database, scope, root] = name.split('-').collect::<Vec<_>>().try_into().ok()?;
            let root = u128::from_str_radix(root, 16).ok()?.to_be_bytes();
            u64::from_str_radix(database, 16).ok()?;
            Some(Self { database: database.to_owned(), is_whole: scope == "all", root })
        };
        parsed().ok_or_else(|| Error::usage(format!("{name:?} is not the name of a snapshot")))
    }
}

fn database_path(data: &Path, database: &str) -> PathBuf {
    data.join(FOLDER).join(database).with_extension("db")
}

impl Scanner {
    pub fn new(data: &Path, family: &str) -> Self {
        Self { data: data.to_owned(), family: family.to_owned(), is_too_big: AtomicBool::new(false) }
    }

    /// Saves what is at `paths`. With `is_whole` the first is a workspace, and folders that git ignores are skipped.
    pub fn take(
        &self,
        paths: Vec<PathBuf>,
        is_whole: bool,
        secrets: &Secrets,
        private: IsPrivate<'_>,
    ) -> Result<Taken> {
        let database = fingerprint(paths.first().map_or(&[], |first| first.as_os_str().as_encoded_bytes()));
        let paths = paths.iter().map(PathBuf::as_path).collect();
        let path = database_path(&self.data, &database);
        with_store(&path, |store| self.scan(store, database, is_whole, paths, (secrets, private)))
    }

    /// Saves the paths of an earlier snapshot again.
    pub fn take_again(&self, earlier: &str, secrets: &Secrets, private: IsPrivate<'_>) -> Result<Taken> {
        let Id { database, is_whole, root } = Id::of(earlier)?;
        with_store(&database_path(&self.data, &database), |store| {
            let top = store.tree(root)?;
            self.scan(
                store,
                database,
                is_whole,
                top.0.iter().map(|(name, _)| path_of(name)).collect(),
                (secrets, private),
            )
        })
    }

    fn scan(
        &self,
        store: &Store<'_>,
        database: String,
        is_whole: bool,
        mut paths: Vec<&Path>,
        (secrets, private): (&Secrets, IsPrivate<'_>),
    ) -> rusqlite::Result<Taken> {
        paths.sort_by_key(|path| path.as_os_str().as_encoded_bytes());
        paths.dedup();
        let known = if is_whole { store.latest_whole()? } else { Tree::default() };
        let mut top = Tree::default();
        for path in paths {
            let rules = || (is_whole && !path.iter().any(|name| name == ".git")).then(|| IgnoreRules::above(path));
            let scan = |store| Scan::new(store, secrets, private, &self.data, rules());
            let (name, mut dry_run, mut scan) = (path.as_os_str().as_encoded_bytes(), scan(None), scan(Some(store)));
            // A home folder must be refused before a gigabyte of it has been copied.
            let is_too_big = (is_whole && self.is_too_big.load(Ordering::Relaxed))
                || (known.0.is_empty() && dry_run.at(path, &Node::Absent).map(|_| dry_run.is_too_big())?);
            if !is_too_big {
                top.0.push((name.to_vec(), scan.at(path, known.get(name))?));
            }
            if is_too_big || scan.is_too_big() {
                self.is_too_big.fetch_or(is_whole, Ordering::Relaxed);
                return store.abandon().map(|()| Err(TOO_BIG));
            }
        }
        let root = store.put_tree(&top)?;
        store.keep(&self.family, root, is_whole)?;
        Ok(Ok(Id { database, is_whole, root }.name()))
    }
}

/// A path, with what was there before and after.
pub(crate) type Difference = (PathBuf, Node, Node);

/// What differs between two snapshots, and the database that holds the contents.
pub(crate) fn differences(data: &Path, before: &str, after: &str) -> Result<(String, Vec<Difference>)> {
    let (before, after, mut found) = (Id::of(before)?, Id::of(after)?, Vec::new());
    with_store(&database_path(data, &before.database), |store| {
        compare(store, Path::new(""), &store.tree(before.root)?, &store.tree(after.root)?, &mut found)
    })?;
    Ok((before.database, found))
}

fn compare(
    store: &Store<'_>,
    folder: &Path,
    old: &Tree,
    new: &Tree,
    found: &mut Vec<Difference>,
) -> rusqlite::Result<()> {
    let names: BTreeSet<&Vec<u8>> = old.0.iter().chain(&new.0).map(|(name, _)| name).collect();
    for name in names.into_iter().filter(|name| old.get(name) != new.get(name)) {
        let (path, old, new) = (folder.join(path_of(name)), old.get(name), new.get(name));
        // Nothing is known of what a skipped folder held.
        if !matches!(old, Node::Skipped { .. }) && !matches!(new, Node::Skipped { .. }) {
            compare(store, &path, &store.children(old)?, &store.children(new)?, found)?;
        }
        if !old.looks_like(new) {
            found.push((path, old.clone(), new.clone()));
        }
    }
    Ok(())
}

/// Reads the contents that snapshots hold.
pub(crate) struct ScannedFiles {
    data: PathBuf,
    connections: HashMap<String, rusqlite::Connection>,
}

impl ScannedFiles {
    pub fn new(data: &Path) -> Self {
        Self { data: data.to_owned(), connections: HashMap::new() }
    }

    pub fn get(&mut self, database: &str, hash: Hash) -> rusqlite::Result<Vec<u8>> {
        if !self.connections.contains_key(database) {
            self.connections
                .insert(database.to_owned(), store::open_for_reading(&database_path(&self.data, database))?);
        }
        Store(&self.connections[database]).get(hash)
    }
}

/// The first thing at or under `path` that a snapshot of the workspace at `root` would lack, and why.
pub(crate) fn first_skipped(
    root: &Path,
    path: &Path,
    data: &Path,
    private: IsPrivate<'_>,
) -> Option<(PathBuf, &'static str)> {
    let secrets = Secrets::default();
    let dry_run = |path: &Path, rules| {
        let mut scan = Scan::new(None, &secrets, private, data, Some(rules));
        // Only the store can fail, and a dry run has none.
        let _ = scan.at(path, &Node::Absent);
        scan
    };
    if dry_run(root, IgnoreRules::above(root)).is_too_big() {
        return Some((path.to_owned(), TOO_BIG));
    }
    let (mut rules, mut at) = (IgnoreRules::above(root), root.to_owned());
    for name in path.strip_prefix(root).ok()? {
        rules.enter(&at);
        at.push(name);
        match () {
            () if name == ".git" => return Some((path.to_owned(), GIT_DATA)),
            () if at.is_dir() && is_expendable(&at) => return None,
            () if at.is_dir() && rules.ignores(&at) => return Some((path.to_owned(), Skip::Ignored.reason())),
            () => {}
        }
    }
    let scan = dry_run(path, rules);
    scan.first_skipped.map(|(path, why)| (path, why.reason())).or(scan.first_git_data.map(|path| (path, GIT_DATA)))
}

pub(crate) const GIT_DATA: &str = "a scan skips git's history";

fn databases(data: &Path) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(data.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|end| end == "db"))
}

/// Families that have snapshots of one workspace share its database evenly.
pub(crate) fn bytes_by_family(data: &Path) -> HashMap<String, u64> {
    let mut bytes = HashMap::new();
    for path in databases(data) {
        let families =
            store::open_for_reading(&path).and_then(|connection| Store(&connection).families()).unwrap_or_default();
        let share = path.metadata().map_or(0, |file| file.len()) / families.len().max(1) as u64;
        families.into_iter().for_each(|family| *bytes.entry(family).or_default() += share);
    }
    bytes
}

/// Frees the space of a family's snapshots, but for those that are `needed`.
pub(crate) fn reclaim(data: &Path, family: &str, needed: &[String]) -> Result<()> {
    let needed: HashSet<Hash> = needed.iter().filter_map(|name| Some(Id::of(name).ok()?.root)).collect();
    databases(data).try_for_each(|path| store::reclaim(&path, family, &needed))
}
