//! The folder where tools work, and where a path really leads.

#[cfg(feature = "files")]
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::os::{self, RealPath};
use crate::base::text::composed;

/// As in the Linux kernel: a longer chain is taken for a loop.
const MOST_LINKS: usize = 40;

/// The folder where tools work.
#[derive(Clone)]
pub struct Workspace(Arc<Path>, Option<Arc<Redirect>>);

/// Gives the real path of a file outside the workspace that commands know by another.
type Redirect = dyn Fn(&Path) -> Option<PathBuf> + Send + Sync;

impl PartialEq for Workspace {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Workspace {}

impl std::fmt::Debug for Workspace {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Workspace").field(&self.0).finish()
    }
}

impl Workspace {
    /// The workspace at `folder`, which must exist.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::usage(format!("cannot work in {}: {cause}; name a folder that exists", folder.display()))
        };
        let root = folder.real_path().map_err(|error| unusable(&error))?;
        if !root.is_dir() {
            return Err(unusable(&"it is not a folder"));
        }
        if root.to_str().is_none() {
            return Err(Error::usage(format!("the path {} is not UTF-8; rename the folder", root.display())));
        }
        Ok(Self(root.into(), None))
    }

    pub(crate) fn redirected(&self, redirect: Option<Arc<Redirect>>) -> Self {
        Self(self.0.clone(), redirect)
    }

    /// Its absolute path, with no link in it.
    pub fn root(&self) -> &Path {
        &self.0
    }

    /// Where `path` leads from here, after every link and `..`, whether or not anything is there yet.
    ///
    /// The result can lie outside the workspace. Judging that is the gate's job.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        self.redirect(follow(self.0.to_path_buf(), &from_home(path.as_ref()), &mut 0)?)
    }

    /// The same for those of `paths` that lead anywhere. A folder that they share is looked at once.
    #[cfg(feature = "files")]
    pub(crate) fn resolve_all(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let mut seen = HashMap::new();
        let followed = paths.iter().filter_map(|path| self.follow_once(&from_home(path), &mut seen).ok());
        followed.filter_map(|path| self.redirect(path).ok()).collect()
    }

    #[cfg(feature = "files")]
    fn follow_once(&self, path: &Path, seen: &mut HashMap<PathBuf, PathBuf>) -> io::Result<PathBuf> {
        if let Some(followed) = seen.get(path) {
            return Ok(followed.clone());
        }
        let followed = match path.parent().zip(path.file_name()) {
            Some((folder, name)) => follow(self.follow_once(folder, seen)?, name.as_ref(), &mut 0)?,
            None => follow(self.0.to_path_buf(), path, &mut 0)?,
        };
        seen.insert(path.to_owned(), followed.clone());
        Ok(followed)
    }

    fn redirect(&self, mut resolved: PathBuf) -> io::Result<PathBuf> {
        if let Some(real) =
            self.1.as_ref().filter(|_| !resolved.starts_with(&self.0)).and_then(|redirect| redirect(&resolved))
        {
            // A command may have left a link there.
            resolved = follow(PathBuf::new(), &real, &mut 0)?;
        }
        match resolved.to_str() {
            Some(_) => Ok(resolved),
            None => Err(io::Error::new(io::ErrorKind::InvalidFilename, "it leads to a name that is not UTF-8")),
        }
    }

    /// A resolved path as the model and the user would write it: with `/`, and relative if it is inside.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.0) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
            Ok(inside) => os::slashed(inside).into_owned(),
            Err(_) => os::slashed(path).into_owned(),
        }
    }
}

fn from_home(path: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| path.to_owned())
}

// `canonicalize` fails on what does not exist yet, and so says nothing of where a dangling link points.
fn follow(mut at: PathBuf, path: &Path, links: &mut usize) -> io::Result<PathBuf> {
    for component in os::spelled_natively(path, &at)?.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            Component::RootDir | Component::Prefix(_) => at.push(component),
            Component::Normal(name) => {
                let next = as_stored(&at, name);
                at = match next.read_link() {
                    Ok(_) if *links == MOST_LINKS => return Err(io::Error::other("its links form a loop")),
                    Ok(target) => {
                        *links += 1;
                        follow(at, &target, links)?
                    }
                    // Rules name a file by its stored spelling. On Windows it may also have been typed as `SECRET~1`.
                    Err(_) if os::IGNORES_CASE => next.real_path().unwrap_or(next),
                    Err(_) => next,
                }
            }
        }
    }
    Ok(at)
}

/// The path of `name` in `folder`. A name whose accents are stored apart is the same name to whoever types it.
fn as_stored(folder: &Path, name: &OsStr) -> PathBuf {
    let typed = folder.join(name);
    let twin = || {
        let wanted = composed(name.to_str().filter(|name| !name.is_ascii() && typed.symlink_metadata().is_err())?);
        let mut present = folder.read_dir().ok()?.flatten();
        present.find(|entry| entry.file_name().to_str().is_some_and(|stored| composed(stored) == wanted))
    };
    twin().map_or(typed, |entry| entry.path())
}

/// `path` with each `..` taken back, as if it had no link in it.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            component => plain.push(component),
        }
    }
    plain
}
