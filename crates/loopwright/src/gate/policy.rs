//! What the user allows.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use loopwright_core::{Access, Call};
use serde::{Deserialize, Serialize};

use super::{Decision, Gate};
use crate::text::one_line;
use crate::{Error, Result, Workspace};

/// How much an agent may do without a question, least first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Read only: a call that could change something is refused.
    Plan,
    /// Ask before each change.
    Ask,
    /// Change files in the workspace freely, and ask before each shell command.
    #[default]
    Auto,
    /// Never ask.
    Full,
}

impl FromStr for Mode {
    type Err = serde::de::value::Error;

    fn from_str(mode: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&mode.to_lowercase()))
    }
}

/// A [`Mode`], and what the user has granted beyond the workspace.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    mode: Mode,
    folders: Vec<PathBuf>,
    hosts: Vec<(String, Option<u16>)>,
    variables: Vec<String>,
}

impl Policy {
    /// This mode, with no grants.
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    /// Lets tools read and write in one more folder.
    pub fn allow_dir(mut self, folder: impl AsRef<Path>) -> Result<Self> {
        self.folders.push(Workspace::open(folder)?.root().to_owned());
        Ok(self)
    }

    /// Lets tools reach `HOST` or `HOST:PORT`, even at a private address.
    pub fn allow_net(mut self, host: &str) -> Result<Self> {
        // A scheme with no default port, so that a port that is written is never dropped as the default.
        let url = url::Url::parse(&format!("net://{}", host.to_lowercase())).ok();
        let parsed =
            url.as_ref().filter(|url| url.path().is_empty()).and_then(|url| Some((url.host_str()?, url.port())));
        let (name, port) =
            parsed.ok_or_else(|| Error::usage(format!("{host:?} is not a host; write HOST or HOST:PORT")))?;
        self.hosts.push((name.trim_matches(['[', ']']).to_owned(), port));
        Ok(self)
    }

    /// Hands a variable to commands although it holds, or is named like, a key.
    pub fn allow_env(mut self, name: impl Into<String>) -> Self {
        self.variables.push(name.into());
        self
    }

    /// The mode.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub(super) fn decide(&self, call: &Call, access: &Access, gate: &Gate) -> Decision {
        let unreadable = access.reads.iter().find(|path| !gate.may_read(path));
        if let Some(path) = unreadable.or(access.writes.iter().find(|path| !self.reaches(path, gate.workspace()))) {
            return Decision::Deny(format!(
                "{} is outside the workspace, {}. Use a path relative to the workspace. \
                 Only the user can allow another folder, with --allow-dir.",
                path.display(),
                gate.workspace().root().display()
            ));
        }
        match self.mode {
            Mode::Plan if access.changes_things() => Decision::Deny(format!(
                "This run is read-only (plan mode), and {} could change something. Describe the change instead.",
                call.name
            )),
            Mode::Ask if access.changes_things() => Decision::Ask(describe(call, access, gate.workspace())),
            Mode::Auto if access.runs.is_some() => Decision::Ask(describe(call, access, gate.workspace())),
            _ => Decision::Allow,
        }
    }

    pub(super) fn reaches(&self, path: &Path, workspace: &Workspace) -> bool {
        path.starts_with(workspace.root()) || self.folders.iter().any(|folder| path.starts_with(folder))
    }

    pub(super) fn allows_host(&self, host: &str, port: u16) -> bool {
        let host = host.trim_matches(['[', ']']);
        let is_granted = |(name, only): &(String, Option<u16>)| name == host && only.is_none_or(|only| only == port);
        self.mode == Mode::Full || self.hosts.iter().any(is_granted)
    }

    pub(super) fn allows_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|variable| variable == name)
    }
}

/// What the user would be agreeing to. A command is never shortened.
fn describe(call: &Call, access: &Access, workspace: &Workspace) -> String {
    if let Some(command) = &access.runs {
        return format!("run: {command}");
    }
    let paths: Vec<String> = access.writes.iter().map(|path| workspace.show(path)).collect();
    match paths.as_slice() {
        [] => format!("call {} with {}", call.name, one_line(&call.arguments.to_string(), 2_000)),
        paths => format!("change {} with {}", paths.join(", "), call.name),
    }
}
