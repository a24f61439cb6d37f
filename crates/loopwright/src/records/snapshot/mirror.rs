//! A folder that follows a run from one machine to another, as snapshots in shared storage.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::scan::Scan;
use super::store::{Store, with_store};
use super::tree::{Hash, Node, Tree};
use crate::base::error::{Error, Result};
use crate::base::os::{self, RealPath, path_of};
use crate::base::secrets::{Secrets, is_dotenv};
use crate::base::storage::{private_folder, remove_all, store_error};

const LARGEST_FILE: u64 = 256 << 20;

/// Storage that all machines share. A name always stands for the same content. Both methods may block.
pub trait Depot {
    /// The content of this name.
    fn get(&self, name: &str) -> io::Result<Vec<u8>>;
    /// Stores content.
    fn put(&self, name: &str, content: Vec<u8>) -> io::Result<()>;
}

/// One machine's copy of a folder. Only what has changed is sent or fetched.
///
/// Files over 256 MB, `.env` files and files that hold one of the agent's keys stay where they are.
pub struct Mirror {
    folder: PathBuf,
    database: PathBuf,
    secrets: Secrets,
    /// What the latest scan found.
    seen: Node,
    /// A version that the depot has whole.
    shared: Node,
    left_behind: Option<PathBuf>,
}

fn name_of(hash: Hash) -> String {
    format!("{:032x}", u128::from_be_bytes(hash))
}

fn in_store<T>(result: rusqlite::Result<T>) -> io::Result<T> {
    result.map_err(io::Error::other)
}

impl Mirror {
    /// A copy in `folder`, which is made if need be. `database` is a scratch file outside it.
    pub fn new(folder: &Path, database: PathBuf) -> Result<Self> {
        let made = private_folder(folder).and_then(|()| folder.real_path());
        let folder = made.map_err(|error| store_error(folder, &error))?;
        Ok(Self {
            folder,
            database,
            secrets: Secrets::default(),
            seen: Node::Absent,
            shared: Node::Absent,
            left_behind: None,
        })
    }

    /// Keeps files that hold one of these keys out of the depot.
    pub fn without_secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Stores the folder as it is now, and gives that version's name.
    pub fn send(&mut self, depot: &dyn Depot) -> Result<String> {
        self.with_scan(|mirror, store| {
            let top = in_store(store.put_tree(&Tree(vec![(Vec::new(), mirror.seen.clone())])))?;
            send(&mirror.seen, &mirror.shared, store, depot)?;
            depot.put(&name_of(top), in_store(store.get(top))?)?;
            mirror.shared = mirror.seen.clone();
            Ok(name_of(top))
        })
    }

    /// A sentence on what the latest version lacks, if it lacks anything.
    pub fn gap(&self) -> Option<String> {
        let rule = "only plain files of up to 256 MB that hold no keys are kept";
        Some(format!("{} was left out of the workspace's copy: {rule}", self.left_behind.as_ref()?.display()))
    }

    /// Makes the folder that version, or else empty. Whatever else is in it is deleted.
    pub fn fetch(&mut self, version: Option<&str>, depot: &dyn Depot) -> Result<()> {
        match self.fetch_changes(version, depot) {
            // It has grown too big to compare.
            Err(Error::Usage(_)) => {
                let emptied = remove_all(&self.folder).and_then(|()| private_folder(&self.folder));
                emptied.map_err(|error| store_error(&self.folder, &error))?;
                self.fetch_changes(version, depot)
            }
            fetched => fetched,
        }
    }

    /// The version that has the changes of both `ours` and `theirs` since `base`, and the paths that both have changed,
    /// where it has ours. No folder is touched.
    pub fn merge(&self, [base, ours, theirs]: [Option<&str>; 3], depot: &dyn Depot) -> Result<(String, Vec<PathBuf>)> {
        let merged = with_store(&self.database, |store| {
            let top = |version: Option<&str>| {
                version.map_or(Ok(Node::Absent), |name| fetch_tree(name, store, depot).map(|top| top.get(&[]).clone()))
            };
            let mut merge = Merge { store, depot, conflicts: Vec::new() };
            let mut work = || {
                let node = merge.nodes(Path::new(""), [&top(base)?, &top(ours)?, &top(theirs)?])?;
                merge.put(&Tree(vec![(Vec::new(), node)]))
            };
            Ok(work().map(|top| (name_of(top), merge.conflicts)))
        });
        merged?.map_err(|error| store_error(&self.folder, &error))
    }

    fn fetch_changes(&mut self, version: Option<&str>, depot: &dyn Depot) -> Result<()> {
        self.with_scan(|mirror, store| {
            let wanted = match version {
                Some(name) => fetch_tree(name, store, depot)?.get(&[]).clone(),
                None => Node::Absent,
            };
            fill(&mirror.folder, &mirror.seen, &wanted, store, depot)?;
            mirror.shared = wanted;
            Ok(())
        })
    }

    fn with_scan<T>(&mut self, work: impl FnOnce(&mut Self, &Store<'_>) -> io::Result<T>) -> Result<T> {
        let (folder, database) = (self.folder.clone(), self.database.clone());
        let done = with_store(&database, |store| {
            let mut scan = Scan::new(Some(store), &self.secrets, &is_dotenv, &database, None);
            scan.keeps_git_data = true;
            scan.largest_file = LARGEST_FILE;
            self.seen = scan.at(&folder, &self.seen)?;
            self.left_behind =
                scan.first_skipped.take().map(|(path, _)| path.strip_prefix(&folder).unwrap_or(&path).to_owned());
            Ok((!scan.is_too_big()).then(|| work(self, store)))
        });
        // What the scan stored may not have been committed.
        let done = done.inspect_err(|_| (self.seen, self.shared) = (Node::Absent, Node::Absent))?;
        let too_big = || Error::usage("the workspace has more than 100,000 files or 1 GB, which cannot be shared");
        done.ok_or_else(too_big)?.map_err(|error| store_error(&folder, &error))
    }
}

struct Merge<'a> {
    store: &'a Store<'a>,
    depot: &'a dyn Depot,
    conflicts: Vec<PathBuf>,
}

impl Merge<'_> {
    fn nodes(&mut self, path: &Path, [base, ours, theirs]: [&Node; 3]) -> io::Result<Node> {
        // Stamps differ from machine to machine, so two folders can hold the same and have different trees.
        let is_same = |one: &Node, other: &Node| match (one, other) {
            (Node::Skipped { .. } | Node::Absent, Node::Skipped { .. } | Node::Absent) => true,
            (Node::Folder { .. }, _) => one == other,
            _ => one.looks_like(other),
        };
        Ok(match (ours, theirs) {
            _ if is_same(base, theirs) || is_same(ours, theirs) => ours.clone(),
            _ if is_same(base, ours) => theirs.clone(),
            (Node::Folder { mode, .. }, Node::Folder { .. } | Node::Absent)
            | (Node::Absent, Node::Folder { mode, .. }) => {
                let trees = [self.tree(base)?, self.tree(ours)?, self.tree(theirs)?];
                let names: BTreeSet<&Vec<u8>> = trees.iter().flat_map(|tree| &tree.0).map(|(name, _)| name).collect();
                let mut merged = Tree::default();
                for name in names {
                    let node = self.nodes(&path.join(path_of(name)), trees.each_ref().map(|tree| tree.get(name)))?;
                    merged.0.extend((node != Node::Absent).then(|| (name.clone(), node)));
                }
                let is_deleted = merged.0.is_empty() && [ours, theirs].contains(&&Node::Absent);
                if is_deleted { Node::Absent } else { Node::Folder { tree: self.put(&merged)?, mode: *mode } }
            }
            _ => {
                self.conflicts.push(path.to_owned());
                ours.clone()
            }
        })
    }

    fn tree(&self, node: &Node) -> io::Result<Tree> {
        let Node::Folder { tree, .. } = node else { return Ok(Tree::default()) };
        self.store.tree(*tree).or_else(|_| fetch_tree(&name_of(*tree), self.store, self.depot))
    }

    fn put(&self, tree: &Tree) -> io::Result<Hash> {
        let hash = in_store(self.store.put_tree(tree))?;
        self.depot.put(&name_of(hash), in_store(self.store.get(hash))?).map(|()| hash)
    }
}

fn send(new: &Node, old: &Node, store: &Store<'_>, depot: &dyn Depot) -> io::Result<()> {
    let hash = match (new, old) {
        (Node::File { content, .. }, _) if !new.looks_like(old) => *content,
        (Node::Folder { tree, .. }, _) if new != old => {
            let old = in_store(store.children(old))?;
            in_store(store.tree(*tree))?.0.iter().try_for_each(|(name, new)| send(new, old.get(name), store, depot))?;
            *tree
        }
        _ => return Ok(()),
    };
    depot.put(&name_of(hash), in_store(store.get(hash))?)
}

fn fetch_tree(name: &str, store: &Store<'_>, depot: &dyn Depot) -> io::Result<Tree> {
    in_store(store.put(&depot.get(name)?).and_then(|hash| store.tree(hash)))
}

fn fill(folder: &Path, has: &Node, wanted: &Node, store: &Store<'_>, depot: &dyn Depot) -> io::Result<()> {
    let has = in_store(store.children(has))?;
    let wanted = match wanted {
        Node::Folder { tree, .. } => store.tree(*tree).or_else(|_| fetch_tree(&name_of(*tree), store, depot))?,
        _ => Tree::default(),
    };
    for (name, _) in has.0.iter().filter(|(name, _)| *wanted.get(name) == Node::Absent) {
        remove_all(&folder.join(path_of(name)))?;
    }
    for (name, node) in &wanted.0 {
        if path_of(name).file_name() != Some(path_of(name).as_os_str()) {
            return Err(io::Error::other("a stored file's name leads out of its folder"));
        }
        let (path, old) = (folder.join(path_of(name)), has.get(name));
        match node {
            Node::Folder { mode, .. } if node != old => {
                if !matches!(old, Node::Folder { .. }) {
                    remove_all(&path).and_then(|()| fs::create_dir(&path))?;
                }
                os::set_mode(&path, 0o700)?;
                fill(&path, old, node, store, depot)?;
                os::set_mode(&path, *mode)?;
            }
            _ if node.looks_like(old) => {}
            Node::File { content, mode, .. } => {
                remove_all(&path).and_then(|()| fs::write(&path, depot.get(&name_of(*content))?))?;
                os::set_mode(&path, *mode)?;
            }
            Node::Link { target } => remove_all(&path).and_then(|()| os::symlink(path_of(target), &path))?,
            // A file that stayed on another machine is better missing than out of date.
            _ => remove_all(&path)?,
        }
    }
    Ok(())
}
