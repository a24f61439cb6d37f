//! What the user allows.

pub(crate) mod by_name;
#[cfg(feature = "files")]
mod limits;
#[cfg(feature = "files")]
mod path_rules;
#[cfg(feature = "files")]
mod paths;
mod pattern;
#[cfg(feature = "files")]
mod requests;
#[cfg(feature = "files")]
pub(crate) mod ruling;
mod tool_names;
#[cfg(feature = "files")]
mod typing;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use pattern::CallPattern;

use crate::base::error::{Error, Result};
use crate::base::workspace::Workspace;
use crate::system::hosts::Hosts;

/// How much an agent may do without a question, least first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Read only: a call that could change something is refused.
    Plan,
    /// Ask before each change.
    Ask,
    /// Work freely in the workspace and the sandbox, and ask for what a rewind could not undo.
    #[default]
    Auto,
    /// No sandbox and no questions. Deny rules still hold.
    Full,
}

impl Mode {
    /// The key of the note with which a call records that the user has switched the mode.
    pub const SWITCH: &str = "mode switch";

    /// The mode that `event` switches to, if it does.
    pub fn switched_by(event: &loopwright_core::Event) -> Option<Self> {
        event.memo()?.get(Self::SWITCH)?.as_str()?.parse().ok()
    }
}

impl std::fmt::Display for Mode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for Mode {
    type Err = serde::de::value::Error;

    fn from_str(mode: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(&mode.to_lowercase()))
    }
}

/// A [`Mode`], the user's rules, and what the user has granted beyond the workspace.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub(crate) mode: Mode,
    pub(crate) allowed: Vec<CallPattern>,
    pub(crate) denied: Vec<CallPattern>,
    pub(crate) asked: Vec<CallPattern>,
    pub(crate) only: Vec<Vec<CallPattern>>,
    #[cfg(feature = "files")]
    pub(crate) ignore_files: Vec<limits::IgnoreFile>,
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) shown: Vec<PathBuf>,
    pub(crate) hosts: Hosts,
    pub(crate) variables: Vec<String>,
    pub(crate) private: Vec<PathBuf>,
    pub(crate) guarded: Vec<PathBuf>,
    pub(crate) guarded_variables: Vec<String>,
}

impl Policy {
    /// This mode, with no rules and no grants.
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    /// Lets these calls through without a question. Commands still run in the sandbox.
    pub fn allow(mut self, calls: CallPattern) -> Self {
        self.allowed.push(calls);
        self
    }

    /// Refuses these calls, in every mode and whatever is allowed.
    pub fn deny(mut self, calls: CallPattern) -> Self {
        self.denied.push(calls);
        self
    }

    /// Has these calls asked about, in every mode and whatever is allowed.
    pub fn ask(mut self, calls: CallPattern) -> Self {
        self.asked.push(calls);
        self
    }

    /// Holds each tool that `calls` names to those of its calls, as `bash(git diff *)` does. Other tools stay free.
    pub fn only(mut self, calls: Vec<CallPattern>) -> Self {
        if !self.only.contains(&calls) {
            self.only.push(calls);
        }
        self
    }

    /// Keeps what `text`, the content of a file in `.gitignore`'s form, names from the file tools, and from commands
    /// that only read. Unlike a deny rule, it does not bind the sandbox, so builds go on working.
    #[cfg(feature = "files")]
    pub fn ignore_file(mut self, path: impl Into<PathBuf>, text: &str) -> Self {
        self.ignore_files.push(limits::IgnoreFile::new(path.into(), text));
        self
    }

    /// Lets tools read and write in one more folder.
    pub fn allow_dir(mut self, folder: impl AsRef<Path>) -> Result<Self> {
        self.folders.push(Workspace::open(folder)?.root().to_owned());
        Ok(self)
    }

    /// Lets tools read one more file or folder, such as a skill's in the home folder.
    pub fn allow_read(mut self, path: impl Into<PathBuf>) -> Self {
        self.shown.push(path.into());
        self
    }

    /// Lets tools reach `HOST` or `HOST:PORT`, even at a private address. A `*` in it fits only public hosts.
    pub fn allow_net(mut self, host: &str) -> Result<Self> {
        self.hosts.add(host).ok_or_else(|| Error::usage(format!("{host:?} is not a host; write HOST or HOST:PORT")))?;
        Ok(self)
    }

    /// Hands a variable to commands although it holds a secret.
    pub fn allow_env(mut self, name: impl Into<String>) -> Self {
        self.variables.push(name.into());
        self
    }

    /// Keeps tools from reading or writing a path, as they are kept from `~/.ssh` and the journal.
    pub fn private(mut self, path: impl Into<PathBuf>) -> Self {
        self.private.push(path.into());
        self
    }

    /// Has each change to a path asked about, as for `.git/hooks`. Commands cannot change it.
    pub fn guard(mut self, path: impl Into<PathBuf>) -> Self {
        self.guarded.push(path.into());
        self
    }

    /// Keeps commands from setting a variable in a `.env`, because the program reads its own settings from there.
    pub fn guard_variable(mut self, name: impl Into<String>) -> Self {
        self.guarded_variables.push(name.into());
        self
    }

    /// No more than this policy allows, in at most this mode and without these calls.
    pub fn narrowed(mut self, mode: Mode, denied: &[CallPattern]) -> Self {
        self.mode = self.mode.min(mode);
        self.denied.retain(|rule| !denied.contains(rule));
        denied.iter().cloned().fold(self, Self::deny)
    }

    /// No more than this policy allows, and with the restrictions of `other` too.
    pub(crate) fn under(mut self, other: &Self) -> Self {
        self.asked.retain(|rule| !other.asked.contains(rule));
        self.asked.extend(other.asked.iter().cloned());
        #[cfg(feature = "files")]
        self.ignore_files.retain(|file| other.ignore_files.iter().all(|its| its.path != file.path));
        #[cfg(feature = "files")]
        self.ignore_files.extend(other.ignore_files.iter().cloned());
        other.only.iter().cloned().fold(self.narrowed(other.mode, &other.denied), Self::only)
    }

    /// Whether anything but the mode can stand in a call's way.
    pub(crate) fn restricts(&self) -> bool {
        !(self.denied.is_empty() && self.asked.is_empty() && self.only.is_empty()) || self.hides_files()
    }

    /// Whether a rule or an ignore file can keep a file in the workspace from a search.
    pub fn hides_files(&self) -> bool {
        #[cfg(feature = "files")]
        if !self.ignore_files.is_empty() {
            return true;
        }
        self.denied.iter().chain(&self.asked).any(CallPattern::is_about_reading)
    }

    /// Whether a host may be reached although its address is private.
    pub fn allows_private_host(&self, host: &str, port: u16) -> bool {
        self.hosts.name(host, port)
    }

    /// The rule that denies every call of a tool, if there is one.
    pub(crate) fn rule_against(&self, tool: &str) -> Option<&CallPattern> {
        self.denied.iter().find(|rule| rule.covers_all_of(tool))
    }

    /// The mode.
    pub fn mode(&self) -> Mode {
        self.mode
    }
}
