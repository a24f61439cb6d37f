//! Starting runs, and dealing with them from outside.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use loopwright::replica::{Depot, Mirror};
use loopwright::{Ending, Event, Journal, Options, Record, Schema, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use temporalio_client::WorkflowIdReusePolicy;
use temporalio_client::errors::{WorkflowGetResultError, WorkflowInteractionError, WorkflowStartError};
use temporalio_client::{
    Client, ClientOptions, Connection, NamespacedClient, WorkflowExecutionStatus, WorkflowHandle, WorkflowStartOptions,
};
use tokio::time::timeout;

use crate::Store;
use crate::log::Reader;
use crate::payloads::{Job, RunState, StoredTask};
use crate::workflow::Run;

const TIMEOUT: Duration = Duration::from_secs(15);
/// These pass through Temporal, which limits a payload.
const MAX_MESSAGE_BYTES: usize = 32 << 10;

/// The runs of one task queue.
#[derive(Clone)]
pub struct Runs {
    pub(crate) client: Client,
    pub(crate) queue: String,
    pub(crate) store: Store,
}

/// A task to run.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// The run's id. A second submission with the same one starts nothing.
    pub id: String,
    /// The task.
    pub prompt: String,
    /// A folder whose copy is the workspace. The default is an empty one.
    pub files: Option<PathBuf>,
    /// What [`Worker::with_context`](crate::Worker::with_context) makes the run's context from.
    #[serde(default)]
    pub context: Value,
    /// The JSON Schema that the answer must fit.
    pub answer_schema: Option<Value>,
    /// The task's options. A model and headers cannot be sent to a worker.
    #[serde(default)]
    pub options: Options,
}

/// The status of a run.
#[derive(Debug, Clone, Serialize)]
pub struct Progress {
    /// The run.
    pub run: String,
    /// `None` while it works.
    pub status: Option<Status>,
    /// Its answer, its question, or why it stopped.
    pub text: String,
    /// What an answer to its question must name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// Why the latest further task or answer was not taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Its latest task's steps and those of its finished sub-agents.
    pub steps: u64,
    /// What they spent.
    pub tokens: u64,
    /// What that cost, if every price is known.
    pub cost_usd: Option<f64>,
}

impl Submission {
    /// Fails if it could not be started.
    pub fn check(&self) -> Result<()> {
        loopwright::journal::check_id(&self.id)?;
        ensure!(!self.prompt.trim().is_empty(), "the prompt is empty; say what to do");
        self.answer_schema.clone().map(Schema::new).transpose()?;
        ensure!(
            self.options.can_be_stored(),
            "a model or a header cannot be sent to a worker; give it to the worker's agent"
        );
        match self.files.as_ref().filter(|folder| !folder.is_dir()) {
            Some(folder) => bail!("{} is no folder; name one with the run's starting files", folder.display()),
            None => Ok(()),
        }
    }

    fn stored(&self) -> StoredTask {
        let Self { prompt, answer_schema, options, .. } = self.clone();
        StoredTask::Whole { prompt, answer_schema, options: options.into() }
    }
}

impl Runs {
    /// Connects as the `TEMPORAL_*` variables and `temporal.toml` say, or to `address` (`HOST:PORT`).
    pub async fn connect(address: Option<&str>, queue: &str, store: Store) -> Result<Self> {
        let (mut connection, options) =
            ClientOptions::load_from_config(Default::default()).map_err(|error| anyhow!("{error}"))?;
        if let Some(address) = address {
            let url = if address.contains("://") {
                address.to_owned()
            } else {
                format!("{}://{address}", connection.target.scheme())
            };
            connection.target = url.parse().with_context(|| format!("{address:?} is no address; write HOST:PORT"))?;
        }
        let advice = format!("cannot reach Temporal at {}; start it, or set TEMPORAL_ADDRESS", connection.target);
        let connection =
            timeout(TIMEOUT, Connection::connect(connection)).await.context(advice.clone())?.context(advice)?;
        Ok(Self { client: Client::new(connection, options)?, queue: queue.to_owned(), store })
    }

    /// Starts a run, and says whether it did: `false` if Temporal has one with this id.
    /// `warn` is told if a starting file is left out.
    pub async fn submit(&self, task: &Submission, mut warn: impl FnMut(String)) -> Result<bool> {
        task.check()?;
        // The last part keeps a second submission out of the first one's files.
        let area = Some(format!("{}/{}/{}", self.all_areas(), task.id, Journal::new_id()));
        let (store, mut files) = (self.store.within(&area), None);
        if let Some(folder) = task.files.clone() {
            let (version, gap) =
                Self::mirror(&store, folder, |mirror, depot| Ok((mirror.send(depot)?, mirror.gap()))).await?;
            files = Some(version);
            gap.into_iter().for_each(&mut warn);
        }
        let stored = Some(store.save(&task.stored()).await?);
        let context = if task.context.is_null() { None } else { Some(store.save(&task.context).await?) };
        let current = RunState { run: task.id.clone(), area, context, task: stored, files, ..RunState::default() };
        let options =
            WorkflowStartOptions::new(&self.queue, &task.id).id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate);
        match self.client.start_workflow(Run::run, current, options.build()).await {
            Err(WorkflowStartError::AlreadyStarted { .. }) => store.clear().await.map(|()| false),
            started => Ok(started.map(|_| true)?),
        }
    }

    /// Gives a run a further task, which starts once those before it have ended or paused.
    pub async fn send(&self, task: &Submission) -> Result<()> {
        task.check()?;
        ensure!(
            task.files.is_none() && task.context.is_null(),
            "a run keeps the files and the context that it began with"
        );
        let current = self.run_state(&task.id).await?;
        ensure!(current.ancestors.is_empty(), "run {} is a sub-agent's; send the task to its parent", task.id);
        // This fails if the run has been deleted.
        self.records_of(&current).await?;
        let stored = self.store.within(&current.area).save(&task.stored()).await?;
        self.deliver(&task.id, Job::Open(Some(stored))).await
    }

    /// Hands work to a run's workflow. If that has ended, a new one goes on from its result.
    pub(crate) async fn deliver(&self, run: &str, job: Job) -> Result<()> {
        loop {
            match self.handle(run).signal(Run::input, job.clone(), Default::default()).await {
                Err(WorkflowInteractionError::NotFound(_)) => {}
                sent => return Ok(sent?),
            }
            let mut ended = self.run_state(run).await?;
            ended.inputs.push_back(job.clone());
            let options =
                WorkflowStartOptions::new(&self.queue, run).id_reuse_policy(WorkflowIdReusePolicy::AllowDuplicate);
            match self.client.start_workflow(Run::run, ended, options.build()).await {
                Err(WorkflowStartError::AlreadyStarted { .. }) => {}
                started => return Ok(started.map(drop)?),
            }
        }
    }

    fn all_areas(&self) -> String {
        format!("runs/{}", self.client.namespace())
    }

    /// Deletes all that the store holds of a run that has ended, and of its sub-agents.
    pub async fn delete(&self, run: &str) -> Result<()> {
        loopwright::journal::check_id(run)?;
        ensure!(!self.is_running(run).await?, "run {run} has not ended; cancel it first");
        let area = self.store.within(&Some(format!("{}/{run}", self.all_areas())));
        ensure!(!area.areas().await?.is_empty(), "the store has no area for run {run}; check the id and the store");
        area.clear().await
    }

    /// Deletes the runs that have ended and have stored nothing for this long, and gives their ids.
    pub async fn prune(&self, older_than: Duration) -> Result<Vec<String>> {
        let (all, mut deleted) = (self.store.within(&Some(self.all_areas())), Vec::new());
        for run in all.areas().await? {
            let area = all.within(&Some(run.clone()));
            if area.has_rested(older_than).await? && !self.is_running(&run).await? {
                area.clear().await?;
                deleted.push(run);
            }
        }
        Ok(deleted)
    }

    async fn is_running(&self, run: &str) -> Result<bool> {
        match self.handle(run).describe(Default::default()).await {
            Err(WorkflowInteractionError::NotFound(_)) => Ok(false),
            described => Ok(described?.status() == WorkflowExecutionStatus::Running),
        }
    }

    async fn mirror<T: Send + 'static>(
        store: &Store,
        folder: PathBuf,
        work: impl FnOnce(&mut Mirror, &dyn Depot) -> loopwright::Result<T> + Send + 'static,
    ) -> Result<T> {
        let scratch = tempfile::tempdir()?;
        Ok(store
            .blocking(move |depot| work(&mut Mirror::new(&folder, scratch.path().join("files.db"))?, depot))
            .await??)
    }

    pub(crate) fn handle(&self, run: &str) -> WorkflowHandle<Client, Run> {
        self.client.get_workflow_handle(run)
    }

    pub(crate) async fn run_state(&self, run: &str) -> Result<RunState> {
        let handle = self.handle(run);
        let status = match handle.describe(Default::default()).await {
            Err(WorkflowInteractionError::NotFound(_)) => {
                bail!("there is no run named {run:?}; check the id and the namespace")
            }
            described => described?.status(),
        };
        if status == WorkflowExecutionStatus::Running {
            let asked = timeout(TIMEOUT, handle.query(Run::run_state, (), Default::default())).await;
            return Ok(asked.with_context(|| format!("run {run} has not ended, and no worker answers; start one"))??);
        }
        self.result(run).await
    }

    async fn result(&self, run: &str) -> Result<RunState> {
        match self.handle(run).get_result(Default::default()).await {
            Err(error @ WorkflowGetResultError::Failed(_)) => {
                Err(Error::from(error).context(format!("run {run} could not go on")))
            }
            result => Ok(result?),
        }
    }

    /// A run, and its sub-agents that are at work or wait, at any depth.
    pub(crate) async fn with_children(&self, run: &str) -> Result<Vec<RunState>> {
        let (mut found, mut left) = (Vec::new(), vec![run.to_owned()]);
        while let Some(run) = left.pop() {
            let current = self.run_state(&run).await?;
            left.extend(current.children.iter().rev().cloned());
            found.push(current);
        }
        Ok(found)
    }

    /// A run's status now. Unless it has ended, that takes a worker.
    pub async fn progress(&self, run: &str) -> Result<Progress> {
        let all = self.with_children(run).await?;
        let (current, shown) = (&all[0], all.iter().find(|run| run.is_waiting()).unwrap_or(&all[0]));
        let (ending, mut text, mut call) =
            (shown.ending.as_ref().filter(|_| shown.inputs.is_empty()), String::new(), None);
        if let Some(last) = shown.log.latest.last().filter(|_| ending.is_some())
            && let Event::TaskEnded { ending, text: said, .. } =
                Reader::new(&self.store.within(&shown.area), None).record(last).await?.event
        {
            (text, call) = match ending {
                Ending::Waiting { question, call } => (question.to_string(), Some(call)),
                Ending::Failed { reason } | Ending::Refused { reason } | Ending::Stuck { reason } => (reason, None),
                _ => (said, None),
            };
        }
        if let Some(call) = call.clone().filter(|_| call != current.shown) {
            // Without this, only an answer that names its call would count. The run may have ended meanwhile.
            let _ = self.handle(run).signal(Run::shown, call, Default::default()).await;
        }
        let (bill, steps) = (current.state.bill(), current.state.task_steps() + current.tally.steps);
        let status = ending.map(Ending::status);
        Ok(Progress {
            run: run.to_owned(),
            status,
            text,
            call,
            refusal: current.refusal.clone(),
            steps,
            tokens: bill.tokens().total(),
            cost_usd: bill.cost_usd(),
        })
    }

    /// Waits until a run has ended or waits for an approval.
    pub async fn wait(&self, run: &str) -> Result<Progress> {
        loop {
            let _ = timeout(Duration::from_secs(2), self.result(run)).await;
            match self.progress(run).await {
                Ok(Progress { status: None, .. }) => {}
                Err(error) if error.is::<tokio::time::error::Elapsed>() => {}
                progress => return progress,
            }
        }
    }

    /// Tells the model something at its next step.
    pub async fn steer(&self, run: &str, text: String) -> Result<()> {
        self.handle(run)
            .signal(Run::steer, checked_message(text)?, Default::default())
            .await
            .with_context(|| not_running(run))
    }

    /// Stops a run and its sub-agents. Running tools are ended, but for irreversible ones, and every open call gets a result.
    pub async fn cancel(&self, run: &str) -> Result<()> {
        self.handle(run).cancel(Default::default()).await.with_context(|| not_running(run))
    }

    /// A run's events so far, as a local journal would have them.
    pub async fn records(&self, run: &str) -> Result<Vec<Record>> {
        self.records_of(&self.run_state(run).await?).await
    }

    pub(crate) async fn records_of(&self, run: &RunState) -> Result<Vec<Record>> {
        Reader::new(&self.store.within(&run.area), None).records(&run.log).await
    }

    /// Copies a run's workspace into a new or empty folder.
    pub async fn copy_files(&self, run: &str, folder: &Path) -> Result<()> {
        let is_empty = folder.read_dir().map_or(!folder.exists(), |mut files| files.next().is_none());
        ensure!(is_empty, "{} is not empty; name a new folder", folder.display());
        let RunState { files: version, area, .. } = self.run_state(run).await?;
        Self::mirror(&self.store.within(&area), folder.to_owned(), move |mirror, depot| {
            mirror.fetch(version.as_deref(), depot)
        })
        .await
    }
}

pub(crate) fn checked_message(text: String) -> Result<String> {
    ensure!((1..=MAX_MESSAGE_BYTES).contains(&text.trim().len()), "a message has 1 to {MAX_MESSAGE_BYTES} bytes");
    Ok(text.trim().to_owned())
}

fn not_running(run: &str) -> String {
    format!("cannot reach run {run}; check that it exists and has not ended")
}
