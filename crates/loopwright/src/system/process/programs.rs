//! The system's own programs. The `PATH` can lead into the workspace, as with an active virtual environment, and a
//! command could put a `git` there for us to run outside the sandbox.

use std::path::PathBuf;

pub(super) const SYSTEM_PATH: &str = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";

/// The path of a program in the system's folders, or else its plain name.
pub fn system_program(name: &str) -> PathBuf {
    let mut places = std::env::split_paths(SYSTEM_PATH).map(|folder| folder.join(name));
    places.find(|program| program.is_file()).unwrap_or_else(|| name.into())
}
