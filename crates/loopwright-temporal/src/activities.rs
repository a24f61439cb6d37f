//! The one activity: bring a run and its workspace up to date on this worker, do a job, and store what came of it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use loopwright::core::{Effect, next};
use loopwright::replica::{Depot, Done, Replica, Work};
use loopwright::{Approval, CancellationToken, Event, Outcome, Record};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::OwnedRwLockWriteGuard;

use crate::holdings::{Holding, Holdings, Workspace};
use crate::log::Page;
use crate::outline::outline;
use crate::standing::{Assignment, Job, Report};

pub const PULSE: Duration = Duration::from_secs(1);
/// Keeps a report far below Temporal's limit on a payload.
const MOST_EVENTS: usize = 64;

#[derive(Clone)]
pub struct Activities {
    pub holdings: Arc<Holdings>,
    pub limited: Vec<String>,
}

#[activities]
impl Activities {
    #[activity(name = "loopwright.work")]
    pub async fn work(self: Arc<Self>, ctx: ActivityContext, assignment: Assignment) -> Result<Report, ActivityError> {
        let (stop, is_a_tool) = (CancellationToken::new(), matches!(assignment.job, Job::Perform(Effect::Run(_))));
        let mut doing = Box::pin(self.do_job(&assignment, &stop));
        let done = loop {
            tokio::select! {
                done = &mut doing => break done,
                () = tokio::time::sleep(PULSE) => ctx.record_heartbeat(()).await?,
                // A tool gets a moment to end its work, and its result is recorded.
                () = ctx.cancelled(), if !stop.is_cancelled() => match is_a_tool {
                    true => stop.cancel(),
                    false => return Err(ActivityError::cancelled()),
                },
            }
        };
        done.map_err(|error| {
            let is_refusal = matches!(error.downcast_ref(), Some(loopwright::Error::Usage(_)));
            let failure = if is_refusal { ApplicationFailure::non_retryable } else { ApplicationFailure::new };
            ActivityError::Application(Box::new(failure(format!("{error:#}"))))
        })
    }
}

impl Activities {
    async fn do_job(&self, assignment: &Assignment, stop: &CancellationToken) -> Result<Report> {
        let Holdings { store, home, .. } = &*self.holdings;
        let holding = self.holdings.of(assignment.lineage.first().map_or(&assignment.run, |root| &root.run))?;
        let (mut replica, task) = self.holdings.replica(&holding, assignment).await?;
        let work = self.work_for(&assignment.job, task).await?;
        let changes_things = matches!(&work, Work::Perform(Effect::Run(call))
            if replica.state().access(call).is_some_and(|access| access.changes_things()));

        let (done, files) = if changes_things {
            self.change_things(&holding, replica.work(work, assignment.tally, stop), &assignment.files).await?
        } else {
            let _workspace = self.workspace_to_read(&holding, &assignment.files).await?;
            (replica.work(work, assignment.tally, stop).await?, None)
        };
        let mut events: Vec<(Option<Effect>, Record)> = match done {
            Done::Events(records) => records.into_iter().map(|record| (None, record)).collect(),
            Done::Delegates(child, _) => {
                return Ok(Report { child: Some(child.run().to_owned()), ..Report::default() });
            }
        };

        let _workspace = self.workspace_to_read(&holding, &files.clone().or(assignment.files.clone())).await?;
        let others = next(replica.state());
        events.iter().for_each(|(_, record)| replica.apply(record));
        while let Some(effect) = quick_effect(&replica, &others, &events).filter(|_| !stop.is_cancelled()) {
            let done = replica.work(Work::Perform(effect.clone()), assignment.tally, stop).await;
            let Ok(Done::Events(mut records)) = done else { break };
            replica.apply(&records[0]);
            events.push((Some(effect), records.remove(0)));
        }

        let (after, records) = (assignment.log.clone(), events.iter().map(|(_, record)| record.clone()).collect());
        let shelved = self.holdings.share_the_shelf(&holding).await?;
        let page = store.save(&Page { after, records, home: home.display().to_string(), shelved }).await?;
        let events = events.into_iter().map(|(effect, record)| (effect, outline(&record, home))).collect();
        Ok(Report {
            page: Some((page, assignment.log.len())),
            events,
            files,
            limited: self.limited.clone(),
            child: None,
        })
    }

    /// Also gives the workspace's new version. The model is told of whatever that lacks.
    async fn change_things(
        &self,
        holding: &Holding,
        call: impl Future<Output = loopwright::Result<Done>>,
        version: &Option<String>,
    ) -> Result<(Done, Option<String>)> {
        let mut workspace = self.workspace_at(holding, version).await?;
        let known_gap = workspace.mirror.gap();
        workspace.version = None;
        let mut done = call.await?;
        let send = move |depot: &dyn Depot| match workspace.mirror.send(depot) {
            Ok(version) => {
                workspace.version = Some(Some(version.clone()));
                Ok((Some(version), workspace.mirror.gap().filter(|gap| Some(gap) != known_gap.as_ref())))
            }
            Err(loopwright::Error::Usage(why)) => Ok((None, Some(format!("This call's changes were dropped: {why}")))),
            Err(error) => Err(error),
        };
        let (version, note) = self.holdings.store.blocking(send).await??;
        if let (Done::Events(records), Some(note)) = (&mut done, note)
            && let Event::CallFinished { result, .. } = &mut records[0].event
        {
            result.text += &format!("\n[{note}]");
        }
        Ok((done, version))
    }

    async fn work_for(&self, job: &Job, own_task: String) -> Result<Work> {
        Ok(match job.clone() {
            Job::Open(Some(order)) => Work::Open(self.holdings.store.load::<String>(&order).await?.into()),
            Job::Open(None) => Work::Open(own_task.into()),
            Job::Answer(answer) => {
                Work::Answer(if answer.is_yes { Approval::Yes } else { Approval::No(answer.reason) })
            }
            Job::Perform(effect) => Work::Perform(effect),
            Job::Rejoin(call, log) => {
                let outcome = Outcome::of_records(&self.holdings.reader().records(&log).await?);
                Work::Rejoin(call, Box::new(outcome.context("the sub-agent has not ended")?))
            }
        })
    }

    async fn workspace_at(
        &self,
        holding: &Holding,
        version: &Option<String>,
    ) -> Result<OwnedRwLockWriteGuard<Workspace>> {
        let (mut workspace, version) = (holding.workspace.clone().write_owned().await, version.clone());
        if workspace.version.as_ref() == Some(&version) {
            return Ok(workspace);
        }
        let fetch = move |depot: &dyn Depot| {
            workspace.version = None;
            workspace.mirror.fetch(version.as_deref(), depot)?;
            workspace.version = Some(version);
            Ok(workspace)
        };
        self.holdings.store.blocking(fetch).await?
    }

    async fn workspace_to_read(&self, holding: &Holding, version: &Option<String>) -> Result<impl Send + use<>> {
        match Some(holding.workspace.clone().read_owned().await).filter(|held| held.version.as_ref() == Some(version)) {
            Some(workspace) => Ok(workspace),
            None => Ok(self.workspace_at(holding, version).await?.downgrade()),
        }
    }
}

/// An effect that is not worth an activity of its own and can be done twice, so the worker goes straight on to it.
/// `others` may be under way elsewhere. The check of an answer is left to the workflow, as it can be slow.
fn quick_effect(replica: &Replica, others: &[Effect], so_far: &[(Option<Effect>, Record)]) -> Option<Effect> {
    let has_replied = matches!(so_far[0].1.event, Event::ModelReplied { .. });
    let is_quick = |effect: &Effect| match effect {
        Effect::Judge(_) | Effect::Start(_) => !others.contains(effect),
        Effect::Check => !has_replied || so_far.len() > 1,
        _ => false,
    };
    next(replica.state()).into_iter().find(is_quick).filter(|_| so_far.len() < MOST_EVENTS)
}
