//! Looking at files, and storing those that are new.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rusqlite::Result;

use super::ignored::{IgnoreRules, is_expendable};
use super::store::Store;
use super::tree::{Node, Skip, Stamp, Tree};
use crate::base::os::{FileFacts, path_of};
use crate::base::secrets::Secrets;

const LARGEST_FILE: u64 = 10 << 20;
const MOST_ENTRIES: u64 = 100_000;
const MOST_BYTES: u64 = 1 << 30;
const DEEPEST: usize = 200;
pub(super) const TOO_BIG: &str = "the workspace has more than 100,000 files or 1 GB that git does not ignore";

/// Whether a file must stay out of the store.
pub(super) type IsPrivate<'a> = &'a dyn Fn(&Path) -> bool;

pub(super) struct Scan<'a> {
    /// `None` for a dry run, which reads no file.
    store: Option<&'a Store<'a>>,
    secrets: &'a Secrets,
    is_private: IsPrivate<'a>,
    /// The journal's folder, in case the workspace holds it.
    own_data: &'a Path,
    /// `None` to save ignored and expendable folders too.
    rules: Option<IgnoreRules>,
    entries: u64,
    bytes: u64,
    now_nanos: i64,
    pub first_skipped: Option<(PathBuf, Skip)>,
    pub first_git_data: Option<PathBuf>,
    pub keeps_git_data: bool,
    pub largest_file: u64,
}

impl<'a> Scan<'a> {
    pub fn new(
        store: Option<&'a Store<'a>>,
        secrets: &'a Secrets,
        is_private: IsPrivate<'a>,
        own_data: &'a Path,
        rules: Option<IgnoreRules>,
    ) -> Self {
        let now_nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
        Self {
            store,
            secrets,
            is_private,
            own_data,
            rules,
            entries: 0,
            bytes: 0,
            now_nanos,
            first_skipped: None,
            first_git_data: None,
            keeps_git_data: false,
            largest_file: LARGEST_FILE,
        }
    }

    /// Whether the scan has passed its caps, and so has stopped short.
    pub fn is_too_big(&self) -> bool {
        self.entries > MOST_ENTRIES || self.bytes > MOST_BYTES
    }

    /// What is at `path` now. `known` is what an earlier scan found there.
    pub fn at(&mut self, path: &Path, known: &Node) -> Result<Node> {
        fs::symlink_metadata(path).map_or(Ok(Node::Absent), |metadata| self.node(path, &metadata, known, 0))
    }

    fn node(&mut self, path: &Path, metadata: &Metadata, known: &Node, depth: usize) -> Result<Node> {
        let node = self.look_at(path, metadata, known, depth)?;
        if let Node::Skipped { why, .. } = node {
            self.first_skipped.get_or_insert_with(|| (path.to_owned(), why));
        }
        Ok(node)
    }

    fn look_at(&mut self, path: &Path, metadata: &Metadata, known: &Node, depth: usize) -> Result<Node> {
        let (stamp, mode) = (Stamp::of(metadata), metadata.mode_bits());
        let skipped = |why| Ok(Node::Skipped { why, stamp });
        if depth > 0 && metadata.is_dir() && self.rules.as_ref().is_some_and(|rules| rules.ignores(path)) {
            return skipped(Skip::Ignored);
        }
        if metadata.is_symlink() {
            let link = |target: PathBuf| Ok(Node::Link { target: target.into_os_string().into_encoded_bytes() });
            return fs::read_link(path).map_or(skipped(Skip::Unreadable), link);
        }
        if metadata.is_dir() && depth < DEEPEST {
            let Ok(entries) = self.entries_of(path) else { return skipped(Skip::Unreadable) };
            let tree = self.tree(path, entries, known, depth)?;
            return Ok(Node::Folder { tree: self.store.map_or(Ok([0; 16]), |store| store.put_tree(&tree))?, mode });
        }
        if !metadata.is_file() {
            return skipped(Skip::Unreadable);
        }
        if metadata.len() > self.largest_file {
            return skipped(Skip::Huge);
        }
        if (self.is_private)(path) {
            return skipped(Skip::Secret);
        }
        self.bytes += metadata.len();
        let is_unchanged = matches!(known, Node::File { stamp: Some(known), .. } if *known == stamp);
        let Some(store) = self.store.filter(|_| !is_unchanged) else { return Ok(known.clone()) };
        match read(path, self.largest_file) {
            Err(_) => skipped(Skip::Unreadable),
            Ok(content) if self.secrets.is_in(&content) => skipped(Skip::Secret),
            Ok(content) => Ok(Node::File {
                content: store.put(&content)?,
                mode,
                stamp: stamp.is_settled(self.now_nanos).then_some(stamp),
            }),
        }
    }

    fn entries_of(&mut self, folder: &Path) -> io::Result<Vec<(Vec<u8>, Metadata)>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder)? {
            self.entries += 1;
            if self.is_too_big() {
                break;
            }
            let entry = entry?;
            // It may have gone since it was listed.
            entries.extend(entry.metadata().map(|metadata| (entry.file_name().into_encoded_bytes(), metadata)));
        }
        entries.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        Ok(entries)
    }

    fn tree(&mut self, folder: &Path, entries: Vec<(Vec<u8>, Metadata)>, known: &Node, depth: usize) -> Result<Tree> {
        let known = self.store.map_or(Ok(Tree::default()), |store| store.children(known))?;
        let has_rules = entries.iter().any(|(name, _)| name == b".gitignore");
        self.rules.iter_mut().filter(|_| has_rules).for_each(|rules| rules.enter(folder));
        let mut tree = Tree(Vec::with_capacity(entries.len()));
        for (name, metadata) in entries {
            let path = folder.join(path_of(&name));
            let is_left_out =
                metadata.is_dir() && (path == self.own_data || (self.rules.is_some() && is_expendable(&path)));
            if name == b".git" && !self.keeps_git_data {
                self.first_git_data.get_or_insert(path);
            } else if !is_left_out && !self.is_too_big() {
                let node = self.node(&path, &metadata, known.get(&name), depth + 1)?;
                tree.0.push((name, node));
            }
        }
        self.rules.iter_mut().filter(|_| has_rules).for_each(IgnoreRules::leave);
        Ok(tree)
    }
}

/// A file that grows while it is read is cut off, and its new stamp has it read again.
fn read(path: &Path, largest: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    fs::File::open(path)?.take(largest + 1).read_to_end(&mut content)?;
    Ok(content)
}
