//! Where the user's settings and stored data are.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use loopwright::knowledge::Memory;
use loopwright::{Journal, Workspace};

use crate::stop::{Result, Stop};

#[derive(Debug, Clone)]
pub struct Home {
    pub config: PathBuf,
    pub data: PathBuf,
}

impl Home {
    pub fn find() -> Result<Self> {
        let unknown = || Stop::usage("cannot find your home folder; set LOOPWRIGHT_HOME to a folder for stored runs");
        if let Some(folder) = std::env::var_os("LOOPWRIGHT_HOME").filter(|folder| !folder.is_empty()) {
            let folder = std::path::absolute(folder).map_err(|_| unknown())?;
            return Ok(Self { config: folder.join("config.toml"), data: folder });
        }
        let places = etcetera::choose_base_strategy().map_err(|_| unknown())?;
        Ok(Self {
            config: places.config_dir().join("loopwright/config.toml"),
            data: places.data_dir().join("loopwright"),
        })
    }

    /// The folder of the user's own settings, instructions, skills and roles.
    pub fn own(&self) -> &Path {
        self.config.parent().unwrap_or(&self.data)
    }

    pub fn memory(&self, workspace: &Workspace) -> Memory {
        Memory::of_project(&self.data.join("memory"), workspace)
    }

    pub fn journal(&self) -> Result<Journal> {
        Ok(Journal::open(&self.data)?)
    }
}
