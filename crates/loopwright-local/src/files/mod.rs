//! Finds a model's files, on this machine or through the hub's cache.

mod gguf;
mod hub;
mod listing;
mod lock;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::options::{OnProgress, is_plain_name, split_tag};
use crate::{Error, Hub, Source};
pub(crate) use gguf::Gguf;
use hub::Snapshot;
pub(crate) use lock::lock;

pub(crate) const CONFIG: &str = "config.json";
const WHOLE_CHECKPOINT: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

/// The files of one model.
pub(crate) struct Files {
    pub source: Source,
    place: Place,
    /// Which of a repository's GGUF files it is.
    gguf: Option<String>,
}

enum Place {
    Hub(Snapshot),
    Folder { path: PathBuf, derived: PathBuf },
    File { path: PathBuf, derived: PathBuf },
}

impl Files {
    pub fn open(source: &Source, hub: &Hub, on_progress: &mut OnProgress) -> Result<Self> {
        let (place, gguf) = match source {
            Source::Hub(name) => {
                let (repo, tag) = split_tag(name);
                let mut snapshot = Snapshot::open(repo, hub)?;
                // Some repositories of GGUF files also have the config.json of their original.
                let is_gguf =
                    tag.is_some() || repo.to_lowercase().contains("gguf") || !snapshot.has_config(on_progress)?;
                let tag = tag.filter(|tag| *tag != "latest");
                let gguf = is_gguf.then(|| snapshot.choose_gguf(tag, on_progress)).transpose()?;
                (Place::Hub(snapshot), gguf)
            }
            Source::Folder(path) | Source::File(path) => {
                let is_file = matches!(source, Source::File(_));
                let found =
                    path.canonicalize().ok().filter(|path| if is_file { path.is_file() } else { path.is_dir() });
                let path = found.ok_or_else(|| {
                    Error::NotFound(format!(
                        "there is no {} {path:?}; name a GGUF file, a model's folder, or a hub repository as owner/name",
                        if is_file { "file" } else { "folder" }
                    ))
                })?;
                let name = Sha256::digest(path.as_os_str().as_encoded_bytes());
                let derived = hub.assets.join("loopwright").join(format!("{name:.16x}"));
                (if is_file { Place::File { path, derived } } else { Place::Folder { path, derived } }, None)
            }
        };
        Ok(Self { source: source.clone(), place, gguf })
    }

    /// The header of the model's GGUF file, if it is in that format. The file is downloaded if need be.
    pub fn gguf(&self, on_progress: &mut OnProgress) -> Result<Option<Gguf>> {
        match (&self.place, &self.gguf) {
            (Place::File { path, .. }, _) => Gguf::open(path).map(Some),
            (_, Some(name)) => Gguf::open(&self.require(name, on_progress)?).map(Some),
            _ => Ok(None),
        }
    }

    /// Opens only what is on this machine.
    pub fn open_cached(source: &Source, hub: &Hub) -> Option<Self> {
        let offline = Hub { offline: true, ..hub.clone() };
        Self::open(source, &offline, &mut |_| ControlFlow::Continue(())).ok()
    }

    /// The path of a file that is on this machine.
    pub fn cached(&self, name: &str) -> Option<PathBuf> {
        let folder = match &self.place {
            Place::Hub(snapshot) => &snapshot.folder(),
            Place::Folder { path, .. } => path,
            Place::File { .. } => return None,
        };
        Some(folder.join(name)).filter(|path| path.is_file())
    }

    /// The path of a file, downloaded if need be, or `None` if the model has no such file.
    pub fn find(&self, name: &str, on_progress: &mut OnProgress) -> Result<Option<PathBuf>> {
        match (self.cached(name), &self.place) {
            (None, Place::Hub(snapshot)) => snapshot.download(name, on_progress),
            (path, _) => Ok(path),
        }
    }

    pub fn require(&self, name: &str, on_progress: &mut OnProgress) -> Result<PathBuf> {
        self.find(name, on_progress)?.ok_or_else(|| {
            Error::NotFound(format!(
                "{} has no {name}; name a GGUF file, or a model in the transformers format with safetensors weights",
                self.source
            ))
        })
    }

    /// The files that hold the original weights.
    pub fn checkpoint(&self, on_progress: &mut OnProgress) -> Result<Vec<PathBuf>> {
        if let Some(whole) = self.cached(WHOLE_CHECKPOINT) {
            return Ok(vec![whole]);
        }
        let names = match self.find(SHARD_INDEX, on_progress)? {
            Some(index) => shard_names(&index)?,
            None => [WHOLE_CHECKPOINT.to_owned()].into(),
        };
        names.iter().map(|name| self.require(name, on_progress)).collect()
    }

    pub fn has_checkpoint(&self) -> bool {
        if let Some(name) = &self.gguf {
            return self.cached(name).is_some();
        }
        let shards = self.cached(SHARD_INDEX).and_then(|index| shard_names(&index).ok());
        matches!(self.place, Place::File { .. })
            || self.cached(WHOLE_CHECKPOINT).is_some()
            || shards.is_some_and(|names| names.iter().all(|name| self.cached(name).is_some()))
    }

    /// A text that changes whenever the weights do.
    pub fn version(&self, on_progress: &mut OnProgress) -> Result<String> {
        let stamp = |path: &PathBuf| {
            let file = path.metadata().map_err(Error::io(path))?;
            Ok(format!("{} {:?}\n", file.len(), file.modified().ok()))
        };
        match &self.place {
            Place::Hub(snapshot) => Ok(snapshot.commit.clone() + self.gguf.as_deref().unwrap_or_default()),
            Place::Folder { .. } => self.checkpoint(on_progress)?.iter().map(stamp).collect(),
            Place::File { path, .. } => stamp(path),
        }
    }

    /// Where to keep what we make from these files. A user's own folder is never written to.
    pub fn derived_folder(&self) -> PathBuf {
        match &self.place {
            Place::Hub(snapshot) => snapshot.root.join("loopwright").join(self.gguf.as_deref().unwrap_or_default()),
            Place::Folder { derived, .. } | Place::File { derived, .. } => derived.clone(),
        }
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = fs::read(path).map_err(Error::io(path))?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(bytes).map_err(|error| Error::damaged(path, error))
}

fn shard_names(index: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let names: BTreeSet<_> = read_json::<Index>(index)?.weight_map.into_values().collect();
    match names.iter().find(|name| !is_plain_name(name)) {
        Some(name) => Err(Error::damaged(index, format!("{name:?} is no plain file name"))),
        None => Ok(names),
    }
}
