//! Copying out all that is kept, for what no rewind can put back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::Fallible;
use super::history::History;
use super::version::{Content, Version};
use crate::base::os::{self, OpenAs};
use crate::base::storage::private_folder;

impl History {
    /// Copies each content that is kept to `folder`, as NUMBER/PATH. A file's oldest has the lowest number.
    pub fn export(&mut self, root: &Path, folder: &Path) -> Fallible<Vec<PathBuf>> {
        self.changes.sort_by_key(|change| change.at);
        let (mut reader, mut written) = (self.reader(), Vec::new());
        let mut contents: BTreeMap<&Path, Vec<Content>> = BTreeMap::new();
        for change in &self.changes {
            let versions = [&change.before].into_iter().chain(&change.after);
            for content in versions.filter_map(Version::file).filter_map(|file| reader.kept(file)) {
                let known = contents.entry(&change.path).or_default();
                known.extend((!known.contains(&content)).then_some(content));
            }
        }
        for (path, contents) in contents {
            let name = os::without_root(path.strip_prefix(root).unwrap_or(path));
            for (content, number) in contents.iter().zip(1..) {
                // One name can have been a file at one time and a folder at another.
                let copies = (0..).map(|tries| folder.join(format!("{number}{}", "+".repeat(tries))).join(&name));
                let is_free = |copy: &PathBuf| !copy.exists() && !copy.ancestors().any(Path::is_file);
                let copy = copies.into_iter().find(is_free).unwrap_or_default();
                private_folder(copy.parent().unwrap_or(folder))?;
                reader.copy(
                    content,
                    &mut fs::File::options().write(true).create_new(true).with_mode(0o600).open(&copy)?,
                )?;
                written.push(copy);
            }
        }
        Ok(written)
    }
}
