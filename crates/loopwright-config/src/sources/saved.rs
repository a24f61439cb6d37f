//! The settings that are stored with a run, so that it goes on as it began.

use std::collections::BTreeMap;
use std::path::PathBuf;

use loopwright::{Event, Mode, Record};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::setting::{Setting, Source};

/// What a run or a schedule keeps of its settings.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedSettings {
    /// Where tools work.
    pub workspace: PathBuf,
    /// The folder whose `.env` was read.
    pub folder: Option<PathBuf>,
    /// Options and addresses. Never a key.
    pub settings: BTreeMap<String, Vec<String>>,
}

impl SavedSettings {
    /// The latest settings among a run's events. A run that another program made has only its workspace.
    pub fn of(records: &[Record]) -> Self {
        records.iter().fold(Self::default(), |mut saved, record| match &record.event {
            Event::RunStarted { workspace, .. } if saved.folder.is_none() => {
                Self { workspace: workspace.clone(), ..saved }
            }
            Event::SettingsSaved { settings } => Self::read(settings).unwrap_or(saved),
            event => {
                let switched = Mode::switched_by(event).map(|mode| ("mode".to_owned(), vec![mode.to_string()]));
                saved.settings.extend(switched);
                saved
            }
        })
    }

    /// `None` for the settings of another program.
    pub fn read(settings: &Value) -> Option<Self> {
        Self::deserialize(settings).ok().filter(|saved| saved.folder.is_some())
    }

    pub(crate) fn as_settings(&self) -> impl Iterator<Item = Setting> {
        self.settings.clone().into_iter().map(|(name, values)| Setting { name, values, source: Source::Run })
    }
}
