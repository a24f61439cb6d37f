//! Snapshots of the workspace, for `rewind`.
//!
//! One is taken before and one after each call that changes things. Their difference is that call's work,
//! so what the user changes between calls is never mistaken for the run's.

mod changes;
mod coverage;
mod ignored;
mod mirror;
mod restore;
mod scan;
mod store;
mod tree;

use std::collections::{BTreeMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use loopwright_core::{Access, Snapshot};

pub(crate) use changes::Changes;
pub use changes::FileChange;
pub(crate) use coverage::Coverage;
pub use mirror::{Depot, Mirror};
pub use restore::Rewound;

use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::base::text::fingerprint;
use ignored::IgnoreRules;
use scan::{Scan, TOO_BIG};
use store::{Store, with_store};
use tree::{Hash, Node, Tree, as_path};

/// Takes the snapshots of one run.
pub(crate) struct Snapshots {
    /// The journal's folder.
    data: PathBuf,
    family: String,
    secrets: Secrets,
    /// Finding that out takes a second or so, which is spent only once.
    is_too_big: AtomicBool,
}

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

    fn of(snapshot: &Snapshot) -> Option<Self> {
        let Snapshot::Taken(name) = snapshot else { return None };
        let [database, scope, root] = name.split('-').collect::<Vec<_>>().try_into().ok()?;
        let root = u128::from_str_radix(root, 16).ok()?.to_be_bytes();
        Some(Self { database: database.to_owned(), is_whole: scope == "all", root })
    }
}

fn database_path(data: &Path, database: &str) -> PathBuf {
    data.join("snapshots").join(database).with_extension("db")
}

impl Snapshots {
    pub fn new(data: PathBuf, family: String, secrets: Secrets) -> Self {
        Self { data, family, secrets, is_too_big: AtomicBool::new(false) }
    }

    /// Saves what a call could change: the paths that it names, or else the whole workspace.
    pub fn before(&self, access: &Access, workspace: &Path) -> Result<Snapshot> {
        let paths = match access.unlisted {
            true => vec![workspace],
            false => access.writes.iter().map(|path| first_missing(path)).collect(),
        };
        let database = fingerprint(workspace.as_os_str().as_bytes());
        with_store(&database_path(&self.data, &database), |store| self.take(store, database, access.unlisted, paths))
    }

    /// Saves the same paths again. This never fails, because the call's result must be recorded whatever happens.
    pub fn after(&self, before: &Snapshot) -> Option<Snapshot> {
        let Id { database, is_whole, root } = Id::of(before)?;
        let taken = with_store(&database_path(&self.data, &database), |store| {
            let top = store.tree(root)?;
            self.take(store, database, is_whole, top.0.iter().map(|(name, _)| as_path(name)).collect())
        });
        Some(taken.unwrap_or_else(|error| Snapshot::Skipped(error.to_string())))
    }

    fn take(
        &self,
        store: &Store<'_>,
        database: String,
        is_whole: bool,
        mut paths: Vec<&Path>,
    ) -> rusqlite::Result<Snapshot> {
        paths.sort_by_key(|path| path.as_os_str().as_bytes());
        paths.dedup();
        let known = if is_whole { store.latest_whole()? } else { Tree::default() };
        let mut top = Tree::default();
        for path in paths {
            let scan = |store| Scan::new(store, &self.secrets, &self.data, is_whole.then(|| IgnoreRules::above(path)));
            let (name, mut dry_run, mut scan) = (path.as_os_str().as_bytes(), scan(None), scan(Some(store)));
            // A home folder must be refused before a gigabyte of it has been copied.
            let is_too_big = (is_whole && self.is_too_big.load(Ordering::Relaxed))
                || (known.0.is_empty() && dry_run.at(path, &Node::Absent).map(|_| dry_run.is_too_big())?);
            if !is_too_big {
                top.0.push((name.to_vec(), scan.at(path, known.get(name))?));
            }
            if is_too_big || scan.is_too_big() {
                self.is_too_big.fetch_or(is_whole, Ordering::Relaxed);
                return store.abandon().map(|()| Snapshot::Skipped(TOO_BIG.to_owned()));
            }
        }
        let root = store.put_tree(&top)?;
        store.keep(&self.family, root, is_whole)?;
        Ok(Snapshot::Taken(Id { database, is_whole, root }.name()))
    }
}

/// Writing a file makes its missing folders too, and a rewind must take them away again.
fn first_missing(path: &Path) -> &Path {
    path.ancestors().take_while(|folder| folder.symlink_metadata().is_err()).last().unwrap_or(path)
}

/// Frees the space of a family's `dropped` snapshots, where none that is `needed` holds the same content.
pub(crate) fn reclaim(data: &Path, family: &str, dropped: &[Snapshot], needed: &[Snapshot]) -> Result<()> {
    let mut databases: BTreeMap<String, HashSet<Hash>> =
        dropped.iter().filter_map(Id::of).map(|id| (id.database, HashSet::new())).collect();
    for id in needed.iter().filter_map(Id::of) {
        databases.entry(id.database).and_modify(|roots| _ = roots.insert(id.root));
    }
    databases.iter().try_for_each(|(database, needed)| {
        with_store(&database_path(data, database), |store| store.reclaim(family, needed))
    })
}
