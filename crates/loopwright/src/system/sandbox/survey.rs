//! Finding the `.env` files, the git data and the paths that deny rules name. A sandbox can hide only what it is
//! told of, so this runs for each command, and reads only the folders that have changed.

use std::collections::{HashMap, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::base::secrets::is_dotenv;
use crate::system::bounds::Bounds;

const MOST_FOLDERS: usize = 20_000;
/// Big, and written by tools.
const GENERATED: [&str; 6] = ["node_modules", "target", ".venv", "venv", "__pycache__", ".cache"];
/// A folder that changed this recently could change again with no new time stamp.
const CLOCK_TICK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Survey(HashMap<PathBuf, Listing>);

#[derive(Default)]
struct Listing {
    /// The folder's inode and change time, once those can be relied on.
    stamp: Option<(u64, Duration)>,
    folders: Vec<PathBuf>,
    notable: Vec<PathBuf>,
}

pub(super) struct Found {
    pub paths: Vec<PathBuf>,
    pub is_complete: bool,
}

impl Survey {
    pub fn look(&mut self, bounds: &Bounds) -> Found {
        let patterns = || bounds.unreadable.iter().chain(&bounds.unwritable);
        let elsewhere =
            patterns().filter(|pattern| !bounds.is_inside(&pattern.start) && !pattern.names(&pattern.start));
        let starts = bounds.open_folders().chain(elsewhere.map(|pattern| pattern.start.as_path()));
        let (mut waiting, mut paths): (VecDeque<PathBuf>, _) = (starts.map(Path::to_owned).collect(), Vec::new());
        for _ in 0..MOST_FOLDERS {
            let Some(folder) = waiting.pop_front() else { break };
            let Ok(metadata) = folder.symlink_metadata() else { continue };
            let stamp = (metadata.ino(), Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32));
            if self.0.get(&folder).is_none_or(|known| known.stamp != Some(stamp)) {
                let is_settled = SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now > stamp.1 + CLOCK_TICK);
                self.0.insert(folder.clone(), Listing { stamp: is_settled.then_some(stamp), ..list(&folder, bounds) });
            }
            waiting.extend(self.0[&folder].folders.iter().cloned());
            paths.extend(self.0[&folder].notable.iter().cloned());
        }
        Found { paths, is_complete: waiting.is_empty() }
    }
}

fn list(folder: &Path, bounds: &Bounds) -> Listing {
    let has_rules = !bounds.unreadable.is_empty() || !bounds.unwritable.is_empty();
    let mut listing = Listing::default();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name());
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if name == ".git"
            || (is_dotenv(&path) && !is_folder)
            || bounds.unreadable.iter().any(|pattern| pattern.names(&path))
        {
            listing.notable.push(path);
            continue;
        }
        if bounds.unwritable.iter().any(|pattern| pattern.names(&path)) {
            listing.notable.push(path.clone());
        }
        if is_folder && path != bounds.data && (has_rules || !GENERATED.iter().any(|generated| name == *generated)) {
            listing.folders.push(path);
        }
    }
    listing
}
