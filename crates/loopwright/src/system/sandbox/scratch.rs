//! A run's own folder. It holds the run's `/tmp` and cache, and lasts across a pause.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::base::storage::{lock_file, private_folder};
use crate::base::text::fingerprint;
use crate::system::bounds::TEMPORARY;

pub(super) struct Scratch {
    folder: PathBuf,
    /// The lines of the file `facts`, once they have been read.
    facts: Mutex<Option<HashSet<String>>>,
}

impl Scratch {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, facts: Mutex::default() }
    }

    pub fn temporary(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    pub fn cache(&self) -> PathBuf {
        self.folder.join("cache")
    }

    /// Where file systems that only this run's commands see are mounted.
    pub fn mounts(&self) -> PathBuf {
        self.folder.join("mounts")
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.strip_prefix(&self.folder).is_ok_and(|rest| rest.starts_with("tmp") || rest.starts_with("cache"))
    }

    /// A file with this content and mode, which commands cannot change.
    pub fn file(&self, content: &str, mode: u32) -> io::Result<PathBuf> {
        let folder = self.folder.join("files");
        let path = folder.join(fingerprint(content.as_bytes()));
        if !path.exists() {
            private_folder(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(content.as_bytes())?;
            crate::base::os::set_mode(file.path(), mode)?;
            file.persist(&path)?;
        }
        Ok(path)
    }

    /// Keeps one line for the rest of the run. If it cannot be stored, it lasts until the next pause.
    pub fn remember(&self, fact: String) {
        let line = format!("{fact}\n");
        if self.facts().insert(fact) {
            let file = private_folder(&self.folder).and_then(|()| lock_file(&self.folder.join("facts")));
            let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
        }
    }

    pub fn knows(&self, fact: &str) -> bool {
        self.facts().contains(fact)
    }

    /// The rest of each fact that starts so.
    pub fn recall(&self, start: &str) -> Vec<String> {
        self.facts().iter().filter_map(|fact| fact.strip_prefix(start)).map(str::to_owned).collect()
    }

    fn facts(&self) -> MappedMutexGuard<'_, HashSet<String>> {
        let read =
            || fs::read_to_string(self.folder.join("facts")).unwrap_or_default().lines().map(str::to_owned).collect();
        MutexGuard::map(self.facts.lock(), |facts| facts.get_or_insert_with(read))
    }

    /// Where `/tmp` is the machine's own: whether `path` is in an entry that this run made, or that is yet to be
    /// made. With `claims`, such a one becomes the run's.
    pub fn owns_temporary(&self, path: &Path, claims: bool) -> bool {
        let is_entry = |entry: &&Path| entry.parent().is_some_and(|folder| TEMPORARY.map(Path::new).contains(&folder));
        let Some(entry) = path.ancestors().find(is_entry) else { return false };
        let fact = format!("made {}", fingerprint(entry.as_os_str().as_encoded_bytes()));
        let is_free = entry.symlink_metadata().is_err();
        if is_free && claims {
            self.remember(fact.clone());
        }
        is_free || self.knows(&fact)
    }

    /// Where `/tmp` is the run's own: the file that commands know as `path`. What only the machine's `/tmp` has
    /// keeps its path.
    pub fn behind(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix("/tmp").ok()?;
        let Some(entry) = rest.iter().next() else { return Some(self.temporary()) };
        let own = self.temporary().join(entry);
        // An empty one is only the place where a granted folder is mounted.
        let is_own = own
            .read_dir()
            .map_or_else(|_| own.metadata().is_ok_and(|file| file.len() > 0), |mut folder| folder.next().is_some());
        (is_own || Path::new("/tmp").join(entry).symlink_metadata().is_err()).then(|| self.temporary().join(rest))
    }
}
