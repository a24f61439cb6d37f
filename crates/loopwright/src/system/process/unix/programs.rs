//! The system's own programs. The `PATH` can lead into the workspace, as with an active virtual environment, and a
//! command could put a `git` there for us to run outside the sandbox.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::system::process::Shell;

pub(super) const SYSTEM_PATH: &str = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";

/// The path of a program in the system's folders, or else its plain name.
pub fn system_program(name: &str) -> PathBuf {
    let mut places = std::env::split_paths(SYSTEM_PATH).map(|folder| folder.join(name));
    places.find(|program| program.is_file()).unwrap_or_else(|| name.into())
}

/// The language that commands are written in on this machine.
pub fn shell() -> Shell {
    Shell::Bash
}

/// A command that runs `script` with just these variables. The shell is `on_unix`, or on Windows that of [`shell`].
pub fn shell_command(on_unix: impl AsRef<OsStr>, script: &str, environment: Vec<(OsString, OsString)>) -> Command {
    let mut command = Command::new(on_unix);
    command.args(["-c", "--", script]).env_clear().envs(environment);
    command
}

/// A command that starts in `folder` the program that a user means by `name`.
pub fn program_command(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(name);
    command.current_dir(folder);
    command
}
