//! The adapter for a model that runs in the process.

mod chat;

use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Failure, FailureKind};
use loopwright_local::{Engine, Options, Progress, Source, Update};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Delta, Deltas, Model, Price, Profile, Reply, Request};
use crate::base::error::{Error, Result};
use crate::base::os::RealPath;

/// On a CPU, reading a fuller window again after a compaction would take many minutes.
const WINDOW: u64 = 16_384;
const MAX_OUTPUT: u64 = 2_048;

/// An open model on the CPU, with no server and no key. It is downloaded and loaded at its first reply.
///
/// Clones share the weights, and take turns.
#[derive(Clone)]
pub struct Local {
    name: String,
    source: Source,
    options: Options,
    is_plain: bool,
    engine: Arc<Mutex<Option<Engine>>>,
}

impl Local {
    /// The model in a Hugging Face repository (`owner/name`) or a folder. An empty `source` is the default model.
    pub fn new(source: &str) -> Result<Self> {
        let source = if source.is_empty() { Source::default() } else { Source::parse(source) };
        let source = match source {
            // Absolute, so that the name still finds it when a run is resumed from another folder.
            Source::Folder(folder) => Source::Folder(folder.real_path().map_err(|error| {
                let folder = folder.display();
                Error::usage(format!(
                    "cannot open the model folder {folder}: {error}; write local:OWNER/NAME or local:PATH"
                ))
            })?),
            hub => hub,
        };
        Ok(Self {
            name: format!("local:{source}"),
            source,
            options: Options::default(),
            is_plain: false,
            engine: Arc::default(),
        })
    }

    /// Uses this Hugging Face token in place of the environment's.
    pub fn with_token(mut self, token: impl Into<String>) -> Self {
        self.options.hub.token = Some(token.into());
        self
    }

    /// Leaves the model free, with no constraint. With a plain agent, it is a baseline to measure by.
    pub fn plain(self) -> Self {
        Self { is_plain: true, ..self }
    }

    /// Whether its weights are on this machine already.
    pub fn is_downloaded(&self) -> bool {
        Engine::is_downloaded(&self.source, &self.options)
    }

    fn reply_with(
        &self,
        engine: &mut Option<Engine>,
        request: &Request,
        report: &dyn Fn(Option<Delta>) -> ControlFlow<()>,
    ) -> Result<Reply, loopwright_local::Error> {
        let engine = match engine {
            Some(engine) => engine,
            None => {
                // The loop keeps requests within its window, so the engine need only know the model's own limit.
                let options = Options { window: Some(usize::MAX), ..self.options.clone() };
                engine.insert(Engine::load(&self.source, &options, &mut |progress| report(Some(loading(progress))))?)
            }
        };
        let chat = chat::chat(request, self.is_plain);
        Ok(chat::reply(engine.reply(&chat, &mut |update| report(writing(update)))?))
    }
}

#[async_trait]
impl Model for Local {
    fn name(&self) -> &str {
        &self.name
    }

    async fn profile(&self) -> Profile {
        Profile { window: WINDOW, max_output: MAX_OUTPUT, price: Some(Price::FREE), ..Profile::default() }
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        if request.has_images() {
            return Err(Failure::new(FailureKind::NoImages, format!("{} takes no images", self.name)));
        }
        let dropped = CancellationToken::new();
        let _guard = dropped.clone().drop_guard();
        let mut engine = self.engine.clone().lock_owned().await;
        let (model, request, deltas) = (self.clone(), request.clone(), deltas.clone());
        let report = move |delta: Option<Delta>| {
            if dropped.is_cancelled() {
                return ControlFlow::Break(());
            }
            delta.into_iter().for_each(|delta| deltas.send(delta));
            ControlFlow::Continue(())
        };
        match tokio::task::spawn_blocking(move || model.reply_with(&mut engine, &request, &report)).await {
            Ok(reply) => reply.map_err(failure),
            Err(crash) => {
                Err(Failure::new(FailureKind::Permanent, format!("{} crashed ({crash}); try another model", self.name)))
            }
        }
    }

    fn secrets(&self) -> Vec<String> {
        self.options.hub.token.iter().cloned().collect()
    }
}

fn loading(progress: Progress<'_>) -> Delta {
    let (label, done, total) = match progress {
        Progress::Downloading { file, done, total } => (format!("downloading {file}"), done, total),
        Progress::Quantising { done, total } => ("quantising the model (only once)".to_owned(), done, total),
        Progress::Waiting => ("waiting for another process to prepare the model".to_owned(), 0, 0),
    };
    Delta::Progress { label, done, total }
}

fn writing(update: Update<'_>) -> Option<Delta> {
    match update {
        Update::Reading { done, total } => {
            Some(Delta::Progress { label: "reading the prompt".to_owned(), done: done as u64, total: total as u64 })
        }
        Update::Thinking(text) => Some(Delta::Thought { text: text.to_owned() }),
        Update::Text(text) => Some(Delta::Text { text: text.to_owned() }),
        Update::Working => None,
    }
}

fn failure(error: loopwright_local::Error) -> Failure {
    let (kind, window) = match error {
        loopwright_local::Error::Overflow { window, .. } => (FailureKind::Overflow, Some(window as u64)),
        loopwright_local::Error::Network(_) => (FailureKind::Unreachable, None),
        _ => (FailureKind::Permanent, None),
    };
    Failure { window, ..Failure::new(kind, error.to_string()) }
}
