//! What a call touches. This one declaration decides approval, parallelism and crash recovery.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::is_default;

/// What a call touches, worked out from its arguments. The default touches nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    /// Files and folders that it reads.
    #[serde(skip_serializing_if = "is_default")]
    pub reads: Vec<PathBuf>,
    /// Files and folders that it changes.
    #[serde(skip_serializing_if = "is_default")]
    pub writes: Vec<PathBuf>,
    /// The shell command that it runs.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Option<String>,
    /// The `host:port` that it reads from, where the model chose it; `*` for any public host. A command can name
    /// several, with commas between them.
    #[serde(skip_serializing_if = "is_default")]
    pub network: Option<String>,
    /// It may change things that are not listed here.
    #[serde(skip_serializing_if = "is_default")]
    pub unlisted: bool,
    /// What it changes lies elsewhere, where no snapshot reaches.
    #[serde(skip_serializing_if = "is_default")]
    pub irreversible: bool,
    /// Running it twice does its work once, so after a crash it is run again.
    #[serde(skip_serializing_if = "is_default")]
    pub idempotent: bool,
    /// It keeps its place among the calls that say the same, although it changes nothing outside the run.
    #[serde(skip_serializing_if = "is_default")]
    pub in_order: bool,
    /// Its command needs the secrets that the sandbox masks.
    #[serde(skip_serializing_if = "is_default")]
    pub secrets: bool,
    /// Its command needs to run outside the sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub unsandboxed: bool,
    /// What it types into a command that is running.
    #[serde(skip_serializing_if = "is_default")]
    pub typed: Option<Box<Typed>>,
    /// The sandbox holds its command to this declaration. Only the gate sets it.
    #[serde(skip_serializing_if = "is_default")]
    pub sandboxed: bool,
}

/// Input for a command that is running.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Typed {
    /// The keys, after what earlier calls have typed of the same line.
    pub text: String,
    /// The command.
    pub into: String,
    /// It runs outside the sandbox, or has the user's secrets.
    pub has_more_rights: bool,
}

impl Access {
    /// Stands for [`secrets`](Self::secrets) among the [`grants`](Self::grants).
    pub const SECRETS: &str = "the secrets";

    /// Reads one file or folder.
    pub fn reads(path: impl Into<PathBuf>) -> Self {
        Self { reads: vec![path.into()], ..Self::default() }
    }

    /// Changes one file or folder.
    pub fn writes(path: impl Into<PathBuf>) -> Self {
        Self { writes: vec![path.into()], ..Self::default() }
    }

    /// Runs a shell command, which could change anything.
    pub fn runs(command: impl Into<String>) -> Self {
        Self { runs: Some(command.into()), ..Self::unlisted() }
    }

    /// Reads from `host:port`.
    pub fn network(host_and_port: impl Into<String>) -> Self {
        Self { network: Some(host_and_port.into()), ..Self::default() }
    }

    /// Could change anything.
    pub fn unlisted() -> Self {
        Self { unlisted: true, ..Self::default() }
    }

    /// Could change anything, also what a rewind cannot put back, so the user is asked first.
    pub fn irreversible() -> Self {
        Self { irreversible: true, ..Self::unlisted() }
    }

    /// Whether running the call twice could do harm.
    pub fn changes_things(&self) -> bool {
        self.unlisted || !self.writes.is_empty()
    }

    /// What an approval of the call grants for the rest of its run: its hosts, and the secrets.
    pub fn grants(&self) -> impl Iterator<Item = &str> {
        let hosts = self.network.iter().flat_map(|hosts| hosts.split(','));
        hosts.chain(self.secrets.then_some(Self::SECRETS)).filter(|_| !self.unsandboxed)
    }

    /// Whether its command asks for more than the sandbox gives.
    pub fn asks_for_more(&self) -> bool {
        self.network.is_some() || !self.writes.is_empty() || self.secrets || self.unsandboxed
    }

    /// Whether the order of two calls could matter.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.disturbs(other) || other.disturbs(self) || (self.in_order && other.in_order)
    }

    fn disturbs(&self, other: &Self) -> bool {
        let overlaps = |written: &PathBuf| {
            let mut touched = other.reads.iter().chain(&other.writes);
            touched.any(|path| path.starts_with(written) || written.starts_with(path))
        };
        self.unlisted || self.writes.iter().any(overlaps)
    }
}
