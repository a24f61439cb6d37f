//! A process that does runs' work.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use loopwright::secrets::Secrets;
use loopwright::{Agent, Schema};
use serde_json::Value;
use temporalio_sdk::{Runtime, WorkerOptions};

use crate::Runs;
use crate::activities::{Activities, HEARTBEAT_INTERVAL};
use crate::cache::{Cache, Open};
use crate::payloads::queue_for;
use crate::workflow::Run;

/// A worker. All workers of one queue must have the same agent and the same rate limits.
///
/// The agent's workspace and journal are not used: each run has its own workspace, and its events are in the store.
pub struct Worker {
    open: Box<Open>,
    secrets: Secrets,
    answer_schema: Option<Schema>,
    most_attempts: u32,
    folder: PathBuf,
    rates: BTreeMap<String, f64>,
}

impl Worker {
    /// `folder` is this worker's alone. It holds only copies, and can be emptied while the worker is stopped.
    pub fn new(agent: Agent, folder: impl Into<PathBuf>) -> Self {
        Self::with_context(agent, folder, |_| Ok(()))
    }

    /// For an agent with a context. `make` gets the JSON that the run was submitted with, on each worker that it comes to.
    pub fn with_context<C: Send + Sync + 'static>(
        agent: Agent<C>,
        folder: impl Into<PathBuf>,
        make: impl Fn(Value) -> Result<C> + Send + Sync + 'static,
    ) -> Self {
        let (secrets, refused) = (agent.secrets().clone(), |error| {
            loopwright::Error::Usage(format!("the run's context cannot be used: {error:#}"))
        });
        let open = Box::new(move |run: &str, json| Ok(agent.conversation_with(run, make(json).map_err(refused)?)));
        Self { open, secrets, answer_schema: None, most_attempts: 8, folder: folder.into(), rates: BTreeMap::new() }
    }

    /// Has the answer fit this schema, where the task was submitted with none.
    pub fn answer_schema(self, schema: Schema) -> Self {
        Self { answer_schema: Some(schema), ..self }
    }

    /// Sets how often a piece of work is tried while the store fails, before its task does. The default is 8 times, in
    /// about two minutes.
    pub fn store_attempts(self, most: u32) -> Self {
        Self { most_attempts: most, ..self }
    }

    /// Limits the requests to a provider, such as `anthropic`, for all workers together.
    pub fn rate_limit(mut self, provider: impl Into<String>, per_second: f64) -> Self {
        self.rates.insert(provider.into(), per_second);
        self
    }

    /// Works until `stop` completes, and then finishes what is under way.
    pub async fn serve(self, runs: &Runs, stop: impl Future<Output = ()>) -> Result<()> {
        let cache = Arc::new(Cache::new(self.open, self.secrets, runs.store.clone(), &self.folder)?);
        let lock = std::fs::File::create(self.folder.join("worker.lock"))?;
        lock.try_lock().with_context(|| format!("another worker has {}; give each its own", self.folder.display()))?;

        let activities = Activities {
            cache,
            rate_limited: self.rates.keys().cloned().collect(),
            answer_schema: self.answer_schema,
            most_attempts: self.most_attempts,
        };
        let options = |queue: String| {
            WorkerOptions::new(queue)
                .register_activities(activities.clone())
                // A cancel comes with the answer to a heartbeat.
                .max_heartbeat_throttle_interval(HEARTBEAT_INTERVAL)
                .sticky_queue_schedule_to_start_timeout(Duration::from_secs(2))
        };
        let main = options(runs.queue.clone()).register_workflow::<Run>()?.build();
        let metered = self.rates.iter().map(|(provider, rate)| {
            options(queue_for(provider, &runs.queue)).max_task_queue_activities_per_second(*rate).build()
        });
        let runtime = Runtime::from_current_tokio(Default::default())?;
        let workers =
            metered.chain([main]).map(|options| temporalio_sdk::Worker::new(&runtime, runs.client.clone(), options));
        let mut workers = workers.collect::<Result<Vec<_>, _>>()?;

        let shut_downs: Vec<_> = workers.iter().map(temporalio_sdk::Worker::shutdown_handle).collect();
        let mut serving =
            std::pin::pin!(futures::future::try_join_all(workers.iter_mut().map(temporalio_sdk::Worker::run)));
        tokio::select! {
            served = &mut serving => return Ok(served.map(drop)?),
            () = stop => shut_downs.iter().for_each(|shut_down| shut_down()),
        }
        Ok(serving.await.map(drop)?)
    }
}
