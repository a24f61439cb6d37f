//! Starting runs, and dealing with them from outside.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use loopwright::replica::{Depot, Mirror};
use loopwright::{Ending, Event, Record, Status};
use serde::{Deserialize, Serialize};
use temporalio_client::WorkflowIdReusePolicy;
use temporalio_client::errors::{WorkflowGetResultError, WorkflowInteractionError, WorkflowStartError};
use temporalio_client::{
    Client, ClientOptions, Connection, WorkflowExecutionStatus, WorkflowHandle, WorkflowStartOptions,
};
use tokio::time::timeout;

use crate::Store;
use crate::log::Reader;
use crate::payloads::{Answer, RunState};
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
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// The run's id. A second submission with the same one starts nothing.
    pub id: String,
    /// The task.
    pub prompt: String,
    /// A folder whose copy is the workspace. The default is an empty one.
    pub files: Option<PathBuf>,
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
    /// Its steps and those of its finished sub-agents.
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
        match self.files.as_ref().filter(|folder| !folder.is_dir()) {
            Some(folder) => bail!("{} is no folder; name one with the run's starting files", folder.display()),
            None => Ok(()),
        }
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
        let mut files = None;
        if let Some(folder) = task.files.clone() {
            let (version, gap) = self.mirror(folder, |mirror, depot| Ok((mirror.send(depot)?, mirror.gap()))).await?;
            files = Some(version);
            gap.into_iter().for_each(&mut warn);
        }
        let stored = Some(self.store.save(&task.prompt).await?);
        let current = RunState { run: task.id.clone(), task: stored, files, ..RunState::default() };
        let options =
            WorkflowStartOptions::new(&self.queue, &task.id).id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate);
        match self.client.start_workflow(Run::run, current, options.build()).await {
            Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(false),
            started => Ok(started.map(|_| true)?),
        }
    }

    async fn mirror<T: Send + 'static>(
        &self,
        folder: PathBuf,
        work: impl FnOnce(&mut Mirror, &dyn Depot) -> loopwright::Result<T> + Send + 'static,
    ) -> Result<T> {
        let scratch = tempfile::tempdir()?;
        Ok(self
            .store
            .blocking(move |depot| work(&mut Mirror::new(&folder, scratch.path().join("files.db"))?, depot))
            .await??)
    }

    fn handle(&self, run: &str) -> WorkflowHandle<Client, Run> {
        self.client.get_workflow_handle(run)
    }

    async fn run_state(&self, run: &str) -> Result<RunState> {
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

    /// The run that is at work or waits: this one, or its sub-agent.
    async fn innermost(&self, mut current: RunState) -> Result<RunState> {
        while let Some(child) = &current.child {
            current = self.run_state(child).await?;
        }
        Ok(current)
    }

    /// A run's status now. Unless it has ended, that takes a worker.
    pub async fn progress(&self, run: &str) -> Result<Progress> {
        let current = self.run_state(run).await?;
        let shown =
            Some(self.innermost(current.clone()).await?).filter(RunState::is_waiting).unwrap_or(current.clone());
        let mut text = String::new();
        if let Some(last) = shown.log.latest.last().filter(|_| shown.ending.is_some())
            && let Event::TaskEnded { ending, text: said, .. } =
                Reader::new(&self.store, None).record(last).await?.event
        {
            text = match ending {
                Ending::Waiting { question, .. } => question.to_string(),
                Ending::Failed { reason } | Ending::Stuck { reason } => reason,
                _ => said,
            };
        }
        let (bill, steps) = (current.state.bill(), current.state.task_steps() + current.tally.steps);
        let status = shown.ending.as_ref().map(Ending::status);
        Ok(Progress {
            run: run.to_owned(),
            status,
            text,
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

    /// Agrees to the call that a run, or its sub-agent, waits for.
    pub async fn approve(&self, run: &str) -> Result<()> {
        self.answer(run, true, None).await
    }

    /// Refuses it, with a reason for the model.
    pub async fn deny(&self, run: &str, reason: Option<String>) -> Result<()> {
        self.answer(run, false, reason.map(checked_message).transpose()?).await
    }

    async fn answer(&self, run: &str, is_yes: bool, reason: Option<String>) -> Result<()> {
        let asker = self.innermost(self.run_state(run).await?).await?;
        ensure!(asker.is_waiting() && asker.answer.is_none(), "run {run} is not waiting for an approval");
        let answer = Answer { asked_at: asker.log.len(), is_yes, reason };
        Ok(self.handle(&asker.run).signal(Run::answer, answer, Default::default()).await?)
    }

    /// Tells the model something at its next step.
    pub async fn steer(&self, run: &str, text: String) -> Result<()> {
        self.handle(run)
            .signal(Run::steer, checked_message(text)?, Default::default())
            .await
            .with_context(|| not_running(run))
    }

    /// Stops a run and its sub-agent. Running tools are ended, and every open call gets a result.
    pub async fn cancel(&self, run: &str) -> Result<()> {
        self.handle(run).cancel(Default::default()).await.with_context(|| not_running(run))
    }

    /// A run's events so far, as a local journal would have them.
    pub async fn records(&self, run: &str) -> Result<Vec<Record>> {
        Reader::new(&self.store, None).records(&self.run_state(run).await?.log).await
    }

    /// Copies a run's workspace into a new or empty folder.
    pub async fn copy_files(&self, run: &str, folder: &Path) -> Result<()> {
        let is_empty = folder.read_dir().map_or(!folder.exists(), |mut files| files.next().is_none());
        ensure!(is_empty, "{} is not empty; name a new folder", folder.display());
        let version = self.run_state(run).await?.files;
        self.mirror(folder.to_owned(), move |mirror, depot| mirror.fetch(version.as_deref(), depot)).await
    }
}

fn checked_message(text: String) -> Result<String> {
    ensure!((1..=MAX_MESSAGE_BYTES).contains(&text.trim().len()), "a message has 1 to {MAX_MESSAGE_BYTES} bytes");
    Ok(text.trim().to_owned())
}

fn not_running(run: &str) -> String {
    format!("cannot reach run {run}; check that it exists and has not ended")
}
