//! The driver: a workflow that schedules the effects that the core names, and takes in what comes of them.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use loopwright::core::{Effect, Skip, next};
use loopwright::replica::Tally;
use loopwright::{Ending, Event, Limit};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, ChildWorkflowCancellationType,
    ChildWorkflowOptions, ContinueAsNewOptions, SyncWorkflowContext, TimerOptions, WorkflowCancellationToken as Token,
    WorkflowContext, WorkflowContextView, WorkflowResult,
};

use crate::activities::Activities;
use crate::payloads::{ActivityOutput, Ancestor, Answer, Job, RunState, queue_for};

/// A worker that has been silent for this long is taken for dead.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
const ACTIVITY_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// A tool that only reads, and takes its worker down each time, must not do so for ever.
const MAX_READ_ATTEMPTS: u32 = 5;

type Context = WorkflowContext<Run>;

#[workflow]
pub struct Run(RunState);

#[workflow_methods]
impl Run {
    #[init]
    fn new(_: &WorkflowContextView, current: RunState) -> Self {
        Self(current)
    }

    #[run(name = "loopwright")]
    pub async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<RunState> {
        drive(ctx).await
    }

    #[signal]
    pub fn answer(&mut self, _: &mut SyncWorkflowContext<Self>, answer: Answer) {
        if self.0.is_waiting() && answer.asked_at == self.0.log.len() {
            self.0.answer.get_or_insert(answer);
        }
    }

    #[signal]
    pub fn steer(&mut self, _: &mut SyncWorkflowContext<Self>, text: String) {
        self.0.steering.push_back(text);
    }

    #[query]
    pub fn run_state(&self, _: &WorkflowContextView) -> RunState {
        self.0.clone()
    }
}

async fn drive(ctx: &Context) -> WorkflowResult<RunState> {
    if current(ctx).log.len() == 0 {
        apply_output(ctx, activity(ctx, Job::Open(current(ctx).task), &Token::new()).await?);
    }
    let (mut in_flight, mut delegating) = (Vec::<InFlight<'_>>::new(), Vec::new());
    loop {
        let run = current(ctx);
        let (effects, is_cancelled) = (next(&run.state), ctx.cancellation_token().is_cancelled());
        in_flight.retain(|started| effects.contains(&started.effect));

        if run.is_waiting() {
            match ctx.wait_condition(|run| run.0.answer.is_some()).await.ok().and(current(ctx).answer) {
                Some(answer) => apply_output(ctx, activity(ctx, Job::Answer(answer), &Token::new()).await?),
                None => add(ctx, Event::TaskResumed { limits: run.state.limits() }),
            }
            ctx.state_mut(|run| run.0.answer = None);
        } else if effects.is_empty() {
            return Ok(run);
        } else if is_cancelled && !run.state.is_ending() {
            add(ctx, Event::Halted { ending: Ending::Interrupted });
        } else {
            if ctx.continue_as_new_suggested() && !run.state.is_ending() && !in_flight.iter().any(InFlight::is_work) {
                ctx.continue_as_new(run.clone(), ContinueAsNewOptions::default())?;
            }
            start_what_can_start(ctx, &run, effects, &delegating, &mut in_flight);
            match first_to_end(ctx, &mut in_flight, !run.state.is_ending()).await {
                Some((effect, Ok(ActivityOutput { child: Some(_), .. }))) => delegating.push(effect),
                Some((Effect::HaltAt(_), _)) => {
                    add(ctx, Event::Halted { ending: Ending::Limit { limit: Limit::Seconds } })
                }
                Some((_, output)) => apply_output(ctx, output?),
                None => {}
            }
        }
    }
}

/// An effect that has been started. Dropping it cancels it.
struct InFlight<'a> {
    effect: Effect,
    is_alone: bool,
    stop: Token,
    output: LocalBoxFuture<'a, WorkflowResult<ActivityOutput>>,
}

impl InFlight<'_> {
    fn is_work(&self) -> bool {
        !matches!(self.effect, Effect::HaltAt(_))
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Each worker has its own copy of the workspace, so whatever could change that runs alone.
fn start_what_can_start<'a>(
    ctx: &'a Context,
    run: &RunState,
    effects: Vec<Effect>,
    delegating: &[Effect],
    in_flight: &mut Vec<InFlight<'a>>,
) {
    if run.state.is_ending() {
        in_flight
            .iter()
            .filter(|started| matches!(started.effect, Effect::Run(_)))
            .for_each(|started| started.stop.cancel());
    }
    for effect in effects {
        let (delegates, stop) = (delegating.contains(&effect), Token::new());
        let is_alone = delegates || run.changes_things(&effect);
        let must_wait = |other: &InFlight<'_>| {
            other.is_work() && (is_alone || other.is_alone) && !matches!(effect, Effect::HaltAt(_))
        };
        if in_flight.iter().all(|other| other.effect != effect && !must_wait(other)) {
            let output = perform(ctx, effect.clone(), delegates, stop.clone()).boxed_local();
            in_flight.push(InFlight { effect, is_alone, stop, output });
        }
    }
}

/// `None` if the run is cancelled first.
async fn first_to_end(
    ctx: &Context,
    in_flight: &mut Vec<InFlight<'_>>,
    stops_on_cancel: bool,
) -> Option<(Effect, WorkflowResult<ActivityOutput>)> {
    let mut cancelled = std::pin::pin!(ctx.cancelled());
    poll_fn(|context| {
        for place in 0..in_flight.len() {
            if let Poll::Ready(output) = in_flight[place].output.poll_unpin(context) {
                return Poll::Ready(Some((in_flight.remove(place).effect.clone(), output)));
            }
        }
        if stops_on_cancel { cancelled.poll_unpin(context).map(|_| None) } else { Poll::Pending }
    })
    .await
}

async fn perform(ctx: &Context, effect: Effect, delegates: bool, stop: Token) -> WorkflowResult<ActivityOutput> {
    if let Effect::Ask { not_before: moment, .. } | Effect::HaltAt(moment) = effect
        && moment > current(ctx).state.now().max(now(ctx))
    {
        let wait = Duration::from_millis(moment - now(ctx));
        ctx.timer(TimerOptions::builder(wait).cancellation_token(stop.clone()).build()).await;
    }
    let call = match effect {
        Effect::HaltAt(_) => return Ok(ActivityOutput::default()),
        Effect::Run(call) => call,
        effect => return Ok(activity(ctx, Job::Perform(effect), &stop).await?),
    };
    let why = if current(ctx).state.is_ending() {
        Skip::NeverStarted
    } else {
        match activity(ctx, Job::Perform(Effect::Run(call.clone())), &stop).await {
            Ok(ActivityOutput { child: Some(child), .. }) if delegates => {
                return run_child(ctx, call, child, stop).await;
            }
            Ok(output) => return Ok(output),
            Err(_) => Skip::MayHaveRun,
        }
    };
    Ok(activity(ctx, Job::Perform(Effect::Skip(call, why)), &Token::new()).await?)
}

async fn run_child(ctx: &Context, call: String, run: String, stop: Token) -> WorkflowResult<ActivityOutput> {
    let RunState { run: parent, mut ancestors, log, files, tally, .. } = current(ctx);
    ancestors.push(Ancestor { run: parent, log, tally, call: call.clone() });
    let own = Tally { steps: 0, subagents: tally.subagents + 1 };
    let child = RunState { run: run.clone(), ancestors, files, tally: own, ..RunState::default() };
    let options = ChildWorkflowOptions::builder()
        .workflow_id(run.clone())
        .cancel_type(ChildWorkflowCancellationType::WaitCancellationCompleted)
        .cancellation_token(stop)
        .build();
    let mut ended = None;
    if let Ok(started) = ctx.start_child_workflow(Run::run, child, options).await {
        ctx.state_mut(|parent| parent.0.child = Some(run));
        ended = started.result().await.ok();
        ctx.state_mut(|parent| parent.0.child = None);
    }
    let job = match ended {
        Some(child) => {
            let steps = tally.steps + child.tally.steps + child.state.task_steps();
            ctx.state_mut(|parent| (parent.0.files, parent.0.tally) = (child.files, Tally { steps, ..child.tally }));
            Job::Rejoin(call, child.log)
        }
        None => Job::Perform(Effect::Skip(call, Skip::MayHaveRun)),
    };
    Ok(activity(ctx, job, &Token::new()).await?)
}

/// A model's failure is an event, which the core retries. Temporal retries only what a worker could not finish.
async fn activity(ctx: &Context, job: Job, stop: &Token) -> Result<ActivityOutput, ActivityExecutionError> {
    let run = current(ctx);
    let (attempts, on_stop) = match &job {
        Job::Perform(effect) if run.changes_things(effect) => (1, ActivityCancellationType::WaitCancellationCompleted),
        Job::Perform(Effect::Run(_)) => (MAX_READ_ATTEMPTS, ActivityCancellationType::WaitCancellationCompleted),
        _ => (0, ActivityCancellationType::TryCancel),
    };
    let provider =
        if let Job::Perform(Effect::Ask { model, .. }) = job { run.rate_limited[model].as_ref() } else { None };
    let options = ActivityOptions::with_start_to_close_timeout(ACTIVITY_TIMEOUT)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .retry_policy(RetryPolicy::builder().maximum_attempts(attempts).build())
        .maybe_task_queue(provider.map(|provider| queue_for(provider, ctx.task_queue())))
        .cancellation_type(on_stop)
        .cancellation_token(stop.clone());
    ctx.execute_activity(Activities::work, run.activity_input(job), options.build()).await
}

fn current(ctx: &Context) -> RunState {
    ctx.state(|run| run.0.clone())
}

fn apply_output(ctx: &Context, output: ActivityOutput) {
    ctx.state_mut(|run| run.0.apply_output(output));
}

fn add(ctx: &Context, event: Event) {
    let now = now(ctx);
    ctx.state_mut(|run| run.0.add(event, now));
}

fn now(ctx: &Context) -> u64 {
    ctx.workflow_time()
        .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
        .unwrap_or_default()
        .as_millis() as u64
}
