//! The driver: a workflow that schedules the effects that the core names, and takes in what comes of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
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
use crate::payloads::{ActivityOutput, Ancestor, Job, Returned, RunState, queue_for};

/// A worker that has been silent for this long is taken for dead.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
const ACTIVITY_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// A tool that can be run again, and takes its worker down each time, must not do so for ever.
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
    pub fn input(&mut self, _: &mut SyncWorkflowContext<Self>, job: Job) {
        self.0.inputs.push_back(job);
    }

    #[signal]
    pub fn shown(&mut self, _: &mut SyncWorkflowContext<Self>, question: String) {
        self.0.shown = Some(question);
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
    let children = Children::default();
    let mut in_flight = Vec::<InFlight<'_>>::new();
    loop {
        let run = current(ctx);
        let (effects, is_cancelled) = (next(&run.state), ctx.cancellation_token().is_cancelled());
        let effects = if run.ending.is_some() { Vec::new() } else { effects };
        in_flight.retain(|started| effects.contains(&started.effect));

        if let Some(input) = run.inputs.front().filter(|_| effects.is_empty() && !is_cancelled) {
            let done = activity(ctx, input.clone(), &Token::new()).await;
            ctx.state_mut(|run| (_, run.0.refusal) = (run.0.inputs.pop_front(), done.as_ref().err().map(reason)));
            done.into_iter().for_each(|output| apply_output(ctx, output));
        } else if matches!(run.ending, Some(Ending::Waiting { .. })) {
            if is_cancelled || ctx.wait_condition(|run| !run.0.inputs.is_empty()).await.is_err() {
                add(ctx, Event::TaskResumed { limits: run.state.limits() });
            }
        } else if effects.is_empty() {
            return Ok(RunState { inputs: Default::default(), ..run });
        } else if is_cancelled && !run.state.is_ending() {
            add(ctx, Event::Halted { ending: Ending::Interrupted });
        } else {
            let is_at_rest = !in_flight.iter().any(InFlight::is_work) && children.borrow().is_empty();
            if ctx.continue_as_new_suggested() && !run.state.is_ending() && is_at_rest {
                ctx.continue_as_new(run.clone(), ContinueAsNewOptions::default())?;
            }
            start_what_can_start(ctx, &run, effects, &children, &mut in_flight);
            match first_to_end(ctx, &mut in_flight, !run.state.is_ending()).await {
                Some((Effect::HaltAt(_), _)) => {
                    add(ctx, Event::Halted { ending: Ending::Limit { limit: Limit::Seconds } })
                }
                Some((_, Ok(output))) => apply_output(ctx, output),
                // The run keeps all that it has, so a further task can go on from here.
                Some((_, Err(error))) => {
                    let ending = Ending::Failed { reason: reason(&error) };
                    add(ctx, Event::TaskEnded { ending, text: String::new(), charges: Vec::new() });
                    children.borrow_mut().clear();
                }
                None => {}
            }
        }
    }
}

/// The calls of the current step that have a sub-agent.
type Children = RefCell<BTreeMap<String, Child>>;

enum Child {
    /// With its run's id.
    Wanted(String),
    /// With what the whole tree had used when it started.
    Started(String, Tally),
    /// With what it leaves, unless its workflow failed.
    Ended(Option<Returned>),
}

type Output = Result<ActivityOutput, ActivityExecutionError>;

fn reason(error: &ActivityExecutionError) -> String {
    loopwright::text::one_line(&loopwright::text::with_causes(error), 2_000)
}

/// An effect that has been started. Dropping it cancels it.
struct InFlight<'a> {
    effect: Effect,
    is_alone: bool,
    stop: Token,
    output: LocalBoxFuture<'a, Output>,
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

/// Each worker has its own copy of the workspace, so whatever could change that runs alone. Sub-agents each have their
/// own, and start together once it is known how many they are.
fn start_what_can_start<'a>(
    ctx: &'a Context,
    run: &RunState,
    effects: Vec<Effect>,
    children: &'a Children,
    in_flight: &mut Vec<InFlight<'a>>,
) {
    if run.state.is_ending() {
        in_flight
            .iter()
            .filter(|started| matches!(started.effect, Effect::Run(_)))
            .for_each(|started| started.stop.cancel());
    }
    let is_wanted = |effect: &Effect| matches!(effect, Effect::Run(call) if matches!(children.borrow().get(call), Some(Child::Wanted(_))));
    if effects.iter().all(|effect| is_wanted(effect) || !matches!(effect, Effect::Run(_) | Effect::Judge(_))) {
        let siblings = (children.borrow().len() as u32).saturating_sub(1);
        for (place, child) in children.borrow_mut().values_mut().enumerate() {
            if let Child::Wanted(id) = child {
                *child =
                    Child::Started(id.clone(), Tally { subagents: run.tally.subagents + place, siblings, ..run.tally });
            }
        }
    }
    for effect in effects.into_iter().filter(|effect| !is_wanted(effect)) {
        let has_returned =
            matches!(&effect, Effect::Run(call) if matches!(children.borrow().get(call), Some(Child::Ended(_))));
        let (is_alone, stop) = (has_returned || run.changes_things(&effect), Token::new());
        let must_wait = |other: &InFlight<'_>| {
            other.is_work() && (is_alone || other.is_alone) && !matches!(effect, Effect::HaltAt(_))
        };
        if in_flight.iter().all(|other| other.effect != effect && !must_wait(other)) {
            let output = perform(ctx, effect.clone(), children, stop.clone()).boxed_local();
            in_flight.push(InFlight { effect, is_alone, stop, output });
        }
    }
}

/// `None` if the run is cancelled first.
async fn first_to_end(
    ctx: &Context,
    in_flight: &mut Vec<InFlight<'_>>,
    stops_on_cancel: bool,
) -> Option<(Effect, Output)> {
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

async fn perform(ctx: &Context, effect: Effect, children: &Children, stop: Token) -> Output {
    if let Effect::Ask { not_before: moment, .. } | Effect::HaltAt(moment) = effect
        && moment > current(ctx).state.now().max(now(ctx))
    {
        let wait = Duration::from_millis(moment - now(ctx));
        ctx.timer(TimerOptions::builder(wait).cancellation_token(stop.clone()).build()).await;
    }
    let call = match effect {
        Effect::HaltAt(_) => return Ok(ActivityOutput::default()),
        Effect::Run(call) => call,
        effect => return activity(ctx, Job::Perform(effect), &stop).await,
    };
    let (skip, child) = (|why| Job::Perform(Effect::Skip(call.clone(), why)), children.borrow_mut().remove(&call));
    let job = match child {
        Some(Child::Ended(returned)) => returned.map_or(skip(Skip::MayHaveRun), Job::Rejoin),
        // A call that must finish is not stopped, and the worker knows which those are.
        _ if current(ctx).state.is_ending() && !current(ctx).state.access(&call).is_some_and(|it| it.irreversible) => {
            skip(Skip::NeverStarted)
        }
        Some(Child::Started(run, tally)) => {
            let returned = run_child(ctx, call.clone(), run, tally, stop).await;
            children.borrow_mut().insert(call, Child::Ended(returned));
            return Ok(ActivityOutput::default());
        }
        _ => match activity(ctx, Job::Perform(Effect::Run(call.clone())), &stop).await {
            Ok(ActivityOutput { child: Some(run), .. }) => {
                children.borrow_mut().insert(call, Child::Wanted(run));
                return Ok(ActivityOutput::default());
            }
            Ok(output) => return Ok(output),
            Err(_) => skip(Skip::MayHaveRun),
        },
    };
    activity(ctx, job, &Token::new()).await
}

async fn run_child(ctx: &Context, call: String, run: String, tally: Tally, stop: Token) -> Option<Returned> {
    let RunState { run: parent, area, context, mut ancestors, log, files, .. } = current(ctx);
    ancestors.push(Ancestor { run: parent, log, tally, call: call.clone() });
    let own = Tally { subagents: tally.subagents + 1, ..Tally::default() };
    let child = RunState {
        run: run.clone(),
        area,
        context,
        ancestors,
        files: files.clone(),
        tally: own,
        ..RunState::default()
    };
    let options = ChildWorkflowOptions::builder()
        .workflow_id(run.clone())
        .cancel_type(ChildWorkflowCancellationType::WaitCancellationCompleted)
        .cancellation_token(stop)
        .build();
    let started = ctx.start_child_workflow(Run::run, child, options).await.ok()?;
    ctx.state_mut(|parent| parent.0.children.push(run.clone()));
    let ended = started.result().await;
    ctx.state_mut(|parent| parent.0.children.retain(|child| *child != run));
    let child = ended.ok()?;
    ctx.state_mut(|parent| {
        parent.0.tally.steps += child.tally.steps + child.state.task_steps();
        parent.0.tally.subagents += child.tally.subagents - tally.subagents;
    });
    Some(Returned { call, log: child.log, files: [files, child.files] })
}

/// A model's failure is an event, which the core retries. Temporal retries only what a worker could not finish.
async fn activity(ctx: &Context, job: Job, stop: &Token) -> Output {
    let run = current(ctx);
    let (attempts, on_stop) = match &job {
        Job::Perform(effect @ Effect::Run(call))
            if run.changes_things(effect) && !run.state.access(call).is_some_and(|access| access.idempotent) =>
        {
            (1, ActivityCancellationType::WaitCancellationCompleted)
        }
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
