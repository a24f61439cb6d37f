//! The one activity: bring a run and its workspace up to date on this worker, do a job, and store what came of it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use loopwright::core::{Effect, next};
use loopwright::replica::{Depot, Done, Replica, Work};
use loopwright::{CancellationToken, Error, Event, Outcome, Prompt, Record, Schema};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::OwnedRwLockWriteGuard;

use crate::cache::{Cache, CachedRun, Workspace};
use crate::log::Page;
use crate::outline::outline;
use crate::payloads::{ActivityInput, ActivityOutput, Job, Returned, StoredTask};

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps an output far below Temporal's limit on a payload.
const MAX_EVENTS: usize = 64;

#[derive(Clone)]
pub struct Activities {
    pub cache: Arc<Cache>,
    pub rate_limited: Vec<String>,
    /// For tasks that name none.
    pub answer_schema: Option<Schema>,
    pub most_attempts: u32,
}

#[activities]
impl Activities {
    #[activity(name = "loopwright.work")]
    pub async fn work(
        self: Arc<Self>,
        ctx: ActivityContext,
        input: ActivityInput,
    ) -> Result<ActivityOutput, ActivityError> {
        let (stop, is_a_tool) = (CancellationToken::new(), matches!(input.job, Job::Perform(Effect::Run(_))));
        let mut doing = Box::pin(self.do_job(&input, &stop));
        let done = loop {
            tokio::select! {
                done = &mut doing => break done,
                () = tokio::time::sleep(HEARTBEAT_INTERVAL) => ctx.record_heartbeat(()).await?,
                // A tool gets a moment to end its work, and its result is recorded.
                () = ctx.cancelled(), if !stop.is_cancelled() => match is_a_tool {
                    true => stop.cancel(),
                    false => return Err(ActivityError::cancelled()),
                },
            }
        };
        done.map_err(|error| {
            let is_refusal =
                matches!(error.downcast_ref(), Some(Error::Usage(_) | Error::Stale(_) | Error::Refused(_)));
            let is_final = is_refusal || ctx.info().attempt >= self.most_attempts;
            let failure = if is_final { ApplicationFailure::non_retryable } else { ApplicationFailure::new };
            ActivityError::Application(Box::new(failure(format!("{error:#}"))))
        })
    }
}

impl Activities {
    async fn do_job(&self, input: &ActivityInput, stop: &CancellationToken) -> Result<ActivityOutput> {
        let cached = self.cache.get(input).await?;
        let (store, home) = (&cached.store, &self.cache.home);
        let (mut replica, task) = self.cache.replica(&cached, input).await?;
        // Copies of a replica share an inbox, which may still hold the message of an earlier attempt.
        replica.inbox().take_back();
        input.steering.iter().for_each(|text| replica.inbox().steer(text));
        let work = self.work_for(&cached, &input.job, task).await?;
        let changes_things = matches!(&work, Work::Perform(Effect::Run(call))
            if replica.state().access(call).is_some_and(|access| access.changes_things()));

        let (done, files) = if changes_things {
            self.change_things(&cached, replica.work(work, input.tally, stop), &input.files).await?
        } else if let Job::Rejoin(returned) = &input.job {
            self.rejoin(&cached, replica.work(work, input.tally, stop), returned, &input.files).await?
        } else if matches!(work, Work::Perform(Effect::Ask { .. })) {
            // A sub-agent beside this one may need another version of the workspace meanwhile.
            (replica.work(work, input.tally, stop).await?, None)
        } else {
            let _workspace = self.workspace_to_read(&cached, &input.files).await?;
            (replica.work(work, input.tally, stop).await?, None)
        };
        let mut events: Vec<(Option<Effect>, Record)> = match done {
            Done::Events(records) => records.into_iter().map(|record| (None, record)).collect(),
            Done::Delegates(child, _) => {
                return Ok(ActivityOutput { child: Some(child.run().to_owned()), ..ActivityOutput::default() });
            }
        };

        let _workspace = self.workspace_to_read(&cached, &files.clone().or(input.files.clone())).await?;
        let others = next(replica.state());
        events.iter().for_each(|(_, record)| replica.apply(record));
        while let Some(effect) = local_effect(&replica, &others, &events).filter(|_| !stop.is_cancelled()) {
            let done = replica.work(Work::Perform(effect.clone()), input.tally, stop).await;
            let Ok(Done::Events(mut records)) = done else { break };
            replica.apply(&records[0]);
            events.push((Some(effect), records.remove(0)));
        }

        let (after, records) = (input.log.clone(), events.iter().map(|(_, record)| record.clone()).collect());
        let spilled = cached.upload_spilled().await?;
        let page = store.save(&Page { after, records, home: home.display().to_string(), spilled }).await?;
        let events = events.into_iter().map(|(effect, record)| (effect, outline(&record, home))).collect();
        Ok(ActivityOutput {
            page: Some((page, input.log.len())),
            events,
            files,
            rate_limited: self.rate_limited.clone(),
            child: None,
        })
    }

    /// Also gives the workspace's new version. The model is told of files that were left out of it.
    async fn change_things(
        &self,
        cached: &CachedRun,
        call: impl Future<Output = loopwright::Result<Done>>,
        version: &Option<String>,
    ) -> Result<(Done, Option<String>)> {
        let mut workspace = self.workspace_at(cached, version).await?;
        let known_gap = workspace.mirror.gap();
        workspace.version = None;
        let done = call.await?;
        let send = move |depot: &dyn Depot| match workspace.mirror.send(depot) {
            Ok(version) => {
                workspace.version = Some(Some(version.clone()));
                Ok((Some(version), workspace.mirror.gap().filter(|gap| Some(gap) != known_gap.as_ref())))
            }
            Err(Error::Usage(why)) => Ok((None, Some(format!("This call's changes were dropped: {why}")))),
            Err(error) => Err(error),
        };
        let (version, note) = cached.store.blocking(send).await??;
        Ok((with_note(done, note), version))
    }

    /// Also gives the version that has the sub-agent's changes beside those of the ones that returned before it.
    async fn rejoin(
        &self,
        cached: &CachedRun,
        call: impl Future<Output = loopwright::Result<Done>>,
        Returned { files: [base, theirs], .. }: &Returned,
        ours: &Option<String>,
    ) -> Result<(Done, Option<String>)> {
        let (mut version, mut note) = (theirs.clone(), None);
        if base != ours {
            let (workspace, versions) =
                (cached.workspace.clone().write_owned().await, [base, ours, theirs].map(Clone::clone));
            let merge =
                move |depot: &dyn Depot| workspace.mirror.merge(versions.each_ref().map(Option::as_deref), depot);
            let (merged, conflicts) = cached.store.blocking(merge).await??;
            let paths = Vec::from_iter(conflicts.iter().take(20).map(|path| path.display().to_string())).join(", ");
            version = Some(merged);
            note = (!conflicts.is_empty())
                .then(|| format!("Its changes to {paths} were dropped, because another sub-agent changed the same"));
        }
        let _workspace = self.workspace_to_read(cached, &version).await?;
        Ok((with_note(call.await?, note), version))
    }

    async fn work_for(&self, cached: &CachedRun, job: &Job, own_task: String) -> Result<Work> {
        Ok(match job.clone() {
            Job::Open(Some(task)) => {
                let (prompt, schema, options) = match cached.store.load(&task).await? {
                    StoredTask::Words(prompt) => (prompt, None, Box::default()),
                    StoredTask::Whole { prompt, answer_schema, options } => (prompt, answer_schema, options),
                };
                let schema = schema.map(Schema::new).transpose()?.or(self.answer_schema.clone());
                Work::Open(schema.into_iter().fold(Prompt::new(prompt), Prompt::answer_schema), options)
            }
            Job::Open(None) => Work::Open(own_task.into(), Box::default()),
            Job::Answer(answer, question) => Work::Answer(answer, question),
            Job::Perform(effect) => Work::Perform(effect),
            Job::Rejoin(Returned { call, log, .. }) => {
                let outcome = Outcome::of_records(&self.cache.reader(cached).records(&log).await?);
                Work::Rejoin(call, Box::new(outcome.context("the sub-agent has not ended")?))
            }
        })
    }

    async fn workspace_at(
        &self,
        cached: &CachedRun,
        version: &Option<String>,
    ) -> Result<OwnedRwLockWriteGuard<Workspace>> {
        let (mut workspace, version) = (cached.workspace.clone().write_owned().await, version.clone());
        if workspace.version.as_ref() == Some(&version) {
            return Ok(workspace);
        }
        let fetch = move |depot: &dyn Depot| {
            workspace.version = None;
            workspace.mirror.fetch(version.as_deref(), depot)?;
            workspace.version = Some(version);
            Ok(workspace)
        };
        cached.store.blocking(fetch).await?
    }

    async fn workspace_to_read(&self, cached: &CachedRun, version: &Option<String>) -> Result<impl Send + use<>> {
        match Some(cached.workspace.clone().read_owned().await).filter(|held| held.version.as_ref() == Some(version)) {
            Some(workspace) => Ok(workspace),
            None => Ok(self.workspace_at(cached, version).await?.downgrade()),
        }
    }
}

fn with_note(mut done: Done, note: Option<String>) -> Done {
    if let (Done::Events(records), Some(note)) = (&mut done, note)
        && let Event::CallFinished { result, .. } = &mut records[0].event
    {
        result.text += &format!("\n[{note}]");
    }
    done
}

/// An effect that is not worth an activity of its own and can be done twice, so the worker goes straight on to it.
/// `others` may be under way elsewhere. The check of an answer is left to the workflow, as it can be slow.
fn local_effect(replica: &Replica, others: &[Effect], so_far: &[(Option<Effect>, Record)]) -> Option<Effect> {
    let has_replied = matches!(so_far[0].1.event, Event::ModelReplied { .. });
    let is_quick = |effect: &Effect| match effect {
        Effect::Judge(_) | Effect::Start(_) => !others.contains(effect),
        Effect::Check => !has_replied || so_far.len() > 1,
        _ => false,
    };
    next(replica.state()).into_iter().find(is_quick).filter(|_| so_far.len() < MAX_EVENTS)
}
