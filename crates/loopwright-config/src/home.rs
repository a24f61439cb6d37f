//! Where the user's settings and stored data are.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use loopwright::knowledge::Memory;
use loopwright::store::{Postgres, Store};
use loopwright::text::fingerprint;
use loopwright::{Journal, Workspace};

use crate::error::{Error, Result};

/// The user's folders.
#[derive(Debug, Clone)]
pub struct Home {
    /// The user's `config.toml`.
    pub config: PathBuf,
    /// The folder of runs, memory and trust.
    pub data: PathBuf,
}

impl Home {
    /// `LOOPWRIGHT_HOME`, or else the system's usual places.
    pub fn find() -> Result<Self> {
        let unknown = || Error::usage("cannot find your home folder; set LOOPWRIGHT_HOME to a folder for stored runs");
        if let Some(folder) = std::env::var_os("LOOPWRIGHT_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(std::path::absolute(folder).map_err(|_| unknown())?));
        }
        let places = etcetera::choose_base_strategy().map_err(|_| unknown())?;
        // Windows copies its folder for data from machine to machine, and keeps the one for caches in place.
        let data = if cfg!(windows) { places.cache_dir() } else { places.data_dir() };
        Ok(Self { config: places.config_dir().join("loopwright/config.toml"), data: data.join("loopwright") })
    }

    /// Settings and data in one folder.
    pub fn at(folder: PathBuf) -> Self {
        Self { config: folder.join("config.toml"), data: folder }
    }

    /// The user's own list of MCP servers.
    pub fn mcp_file(&self) -> PathBuf {
        self.config_folder().join("mcp.json")
    }

    /// The folder of the user's own settings, instructions, skills and roles.
    pub(crate) fn config_folder(&self) -> &Path {
        self.config.parent().unwrap_or(&self.data)
    }

    /// What no tool may read.
    pub(crate) fn private_paths(&self) -> Vec<PathBuf> {
        let stored = ["keys", "trust", "allowed", "schedules", "history", "dashboard"].map(|name| self.data.join(name));
        [self.config.clone(), self.mcp_file()].into_iter().chain(stored).collect()
    }

    /// The memory of the project that holds `workspace`.
    pub fn memory(&self, workspace: &Workspace) -> Memory {
        Memory::of_project(&self.data.join("memory"), workspace)
    }

    /// Opens the stored runs: those in the Postgres database that `LOOPWRIGHT_JOURNAL` names, or else the user's own.
    pub fn journal(&self) -> Result<Journal> {
        let Some(url) = std::env::var_os("LOOPWRIGHT_JOURNAL").filter(|url| !url.is_empty()) else {
            return Ok(Journal::open(&self.data)?);
        };
        let store = Postgres::new(url.to_string_lossy())
            .connect_and_wait()
            .map_err(|error| Error::from(error).at("LOOPWRIGHT_JOURNAL"))?;
        // Apart from the files of other journals, which `prune` would take for leftovers.
        let folder = self.data.join("journals").join(fingerprint(store.name().as_bytes()));
        Ok(Journal::with_files_in(store, folder)?)
    }
}
