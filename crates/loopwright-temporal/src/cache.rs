//! What a worker keeps of its recent runs. All of it can be fetched again from the store.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use loopwright::core::Effect;
use loopwright::os::RealPath;
use loopwright::replica::{Done, Mirror, Replica, Work};
use loopwright::secrets::Secrets;
use loopwright::{CancellationToken, Conversation, Journal, Record};
use parking_lot::Mutex;
use serde_json::Value;

use crate::Store;
use crate::log::{Entry, Position, Reader};
use crate::payloads::ActivityInput;
use crate::store::fingerprint;

const MAX_CACHED_RUNS: usize = 256;

/// Gives the conversation of a run, with the context that was submitted.
pub type Open = dyn Fn(&str, Value) -> Result<Conversation> + Send + Sync;

pub struct Cache {
    open: Box<Open>,
    secrets: Secrets,
    store: Store,
    pub home: PathBuf,
    journal: Journal,
    /// The one that was used last comes last.
    recent: Mutex<Vec<(String, Arc<CachedRun>)>>,
}

/// A run with its sub-agents. Dropping it deletes their files.
pub struct CachedRun {
    /// Its own part of the store.
    pub store: Store,
    folder: PathBuf,
    spill_folder: PathBuf,
    pub workspace: Arc<tokio::sync::RwLock<Workspace>>,
    logs: tokio::sync::Mutex<HashMap<String, Log>>,
    /// The files in the spill folder that some event names.
    spilled: Mutex<HashSet<String>>,
}

pub struct Workspace {
    pub mirror: Mirror,
    /// The version that is on disk, if that is known.
    pub version: Option<Option<String>>,
}

struct Log {
    task: String,
    blank: Replica,
    latest: Replica,
    events: Vec<(Entry, Record)>,
}

impl Log {
    fn new(blank: Replica, task: String) -> Self {
        Self { task, latest: blank.clone(), blank, events: Vec::new() }
    }
}

impl Drop for CachedRun {
    fn drop(&mut self) {
        [&self.folder, &self.spill_folder].into_iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
    }
}

impl Cache {
    pub fn new(open: Box<Open>, secrets: Secrets, store: Store, home: &Path) -> Result<Self> {
        let journal = Journal::open(home)?;
        Ok(Self { open, secrets, store, home: home.real_path()?, journal, recent: Mutex::default() })
    }

    pub async fn get(&self, input: &ActivityInput) -> Result<Arc<CachedRun>> {
        let (root, store) =
            (input.ancestors.first().map_or(&input.run, |root| &root.run), self.store.within(&input.area));
        let (key, mut context) = (input.area.as_ref().unwrap_or(root), None);
        loop {
            match (self.find_or_make(key, root, &store, context)?, &input.context) {
                (Some(cached), _) => return Ok(cached),
                (None, Some(name)) => context = Some(store.load(name).await?),
                (None, None) => context = Some(Value::Null),
            }
        }
    }

    /// `None` if it would have to be made, and there is no `context` for that.
    fn find_or_make(
        &self,
        key: &str,
        root: &str,
        store: &Store,
        context: Option<Value>,
    ) -> Result<Option<Arc<CachedRun>>> {
        let mut recent = self.recent.lock();
        let cached = match (recent.iter().position(|(known, _)| known == key), context) {
            (Some(place), _) => recent.remove(place).1,
            (None, Some(context)) => Arc::new(self.make(key, (self.open)(root, context)?, store.clone())?),
            (None, None) => return Ok(None),
        };
        recent.push((key.to_owned(), cached.clone()));
        let unused = recent.iter().position(|(_, cached)| Arc::strong_count(cached) == 1);
        unused.filter(|_| recent.len() > MAX_CACHED_RUNS).map(|place| recent.remove(place));
        Ok(Some(cached))
    }

    fn make(&self, key: &str, conversation: Conversation, store: Store) -> Result<CachedRun> {
        let name = &fingerprint(key.as_bytes())[..16];
        let folder = self.home.join("runs").join(name);
        let mirror =
            Mirror::new(&folder.join("work"), folder.join("snapshots.db"))?.without_secrets(self.secrets.clone());
        let blank = Replica::new(conversation, &folder.join("work"), (&self.journal, name))?;
        Ok(CachedRun {
            store,
            folder,
            spill_folder: blank.spill_folder()?,
            workspace: Arc::new(Workspace { mirror, version: None }.into()),
            logs: HashMap::from([(blank.run().to_owned(), Log::new(blank, String::new()))]).into(),
            spilled: Mutex::default(),
        })
    }

    pub fn reader<'a>(&self, cached: &'a CachedRun) -> Reader<'a> {
        Reader::new(&cached.store, Some(self.home.display().to_string()))
    }

    /// The run as the workflow saw it and, for a sub-agent, its task.
    pub async fn replica(&self, cached: &CachedRun, input: &ActivityInput) -> Result<(Replica, String)> {
        let mut logs = cached.logs.lock().await;
        let below = input.ancestors.iter().skip(1).map(|ancestor| &ancestor.run).chain([&input.run]);
        for (parent, child) in input.ancestors.iter().zip(below) {
            if !logs.contains_key(child) {
                let replica = self
                    .catch_up(cached, logs.get_mut(&parent.run).expect("added before its child"), &parent.log)
                    .await?;
                let work = Work::Perform(Effect::Run(parent.call.clone()));
                let Done::Delegates(blank, task) = replica.work(work, parent.tally, &CancellationToken::new()).await?
                else {
                    bail!("this worker cannot make the sub-agent {child}; all workers must have the same agent");
                };
                logs.insert(child.clone(), Log::new(*blank, task));
            }
        }
        let log = logs.get_mut(&input.run).expect("the root or the last child");
        Ok((self.catch_up(cached, log, &input.log).await?, log.task.clone()))
    }

    async fn catch_up(&self, cached: &CachedRun, log: &mut Log, position: &Position) -> Result<Replica> {
        let (mut reader, known) = (self.reader(cached), log.events.len().min(position.len()));
        let mut entries = reader.entries(known.saturating_sub(1), position).await?;
        // After a reset of the workflow, or in a new run with an old id, the cached events are of another history.
        let is_ours = known == 0 || entries.remove(0) == log.events[known - 1].0;
        if !is_ours {
            *log = Log::new(log.blank.clone(), log.task.clone());
            entries = reader.entries(0, position).await?;
        }
        let mut events = Vec::new();
        for entry in entries {
            events.push((entry.clone(), reader.record(&entry).await?));
        }
        for name in reader.spilled() {
            if !cached.spill_folder.join(&name).exists() {
                let content = cached.store.get(&name).await?;
                std::fs::create_dir_all(&cached.spill_folder)
                    .and_then(|()| std::fs::write(cached.spill_folder.join(&name), content))?;
            }
            cached.spilled.lock().insert(name);
        }
        events.iter().for_each(|(_, record)| log.latest.apply(record));
        log.events.extend(events);
        if log.events.len() == position.len() {
            return Ok(log.latest.clone());
        }
        let mut earlier = log.blank.clone();
        log.events[..position.len()].iter().for_each(|(_, record)| earlier.apply(record));
        Ok(earlier)
    }
}

impl CachedRun {
    /// Stores the big results that no event names yet, and gives their names.
    pub async fn upload_spilled(&self) -> Result<Vec<String>> {
        let names = self
            .spill_folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .flat_map(|file| file.file_name().into_string());
        let mut new: Vec<String> = names.filter(|name| !name.starts_with('.')).collect();
        new.retain(|name| !self.spilled.lock().contains(name));
        for name in &new {
            self.store.put(name, std::fs::read(self.spill_folder.join(name))?).await?;
        }
        Ok(new)
    }
}
