//! One invocation from start to end: take the run, record why it is opened, and drive it until it ends or pauses.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use loopwright_core::{Ending, Event, Record, next};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::follow::Follower;
use super::opening::{self, Opening};
use crate::base::error::{Error, Result};
use crate::base::outcome::Outcome;
use crate::records::journal::{Mail, Mailbox, RunLog};
use crate::records::transcript::Transcript;
use crate::run::budget::Budget;
use crate::run::driver::drive;
use crate::run::executor::Executor;
use crate::run::held::Run;
use crate::run::invocation::{Invocation, RunSpec};
use crate::run::live::{Broadcast, Live, Unrecorded};
use crate::run::tree::Tree;
use crate::run::update::Update;
use crate::seams::mode_switch::ModeSwitch;

/// What is sent twice often comes twice at once. The second must outwait the first one's write, to know what it is.
const PATIENCE_FOR_A_REPEAT: Duration = Duration::from_secs(2);
/// A task's end is seen a moment before its holder lets go of the run, and a follower holds it for a moment too.
const LETTING_GO: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What joins an invocation to its [`Task`](super::Task).
pub(super) struct Caller {
    pub updates: UnboundedSender<Update>,
    pub cancel: CancellationToken,
    pub mode_switch: ModeSwitch,
    pub live: Live,
    pub unrecorded: Option<Unrecorded>,
}

/// Waits for the run, and then drives it. If what was asked for is under way or done already, follows that instead.
///
/// Each stage is boxed, so that a task which waits for its model holds no memory for the stages that are past.
pub(super) fn invoke(spec: RunSpec, opening: Opening, caller: Caller) -> impl Future<Output = Result<Outcome>> {
    let waiting = Box::pin(wait_for_turn(spec, opening, caller));
    async { waiting.await?.await }
}

/// Gives what is left to do.
async fn wait_for_turn(
    spec: RunSpec,
    mut opening: Opening,
    mut caller: Caller,
) -> Result<BoxFuture<'static, Result<Outcome>>> {
    let (journal, began, mut pause) = (&spec.agent.journal, Instant::now(), FIRST_PAUSE);
    let patience =
        spec.options.patience.unwrap_or(if opening.may_be_a_repeat() { PATIENCE_FOR_A_REPEAT } else { Duration::ZERO });
    let mut follower = None;
    if matches!(opening, Opening::Join) {
        caller.live.settled().await;
    }
    loop {
        let (mut log, records) = match RunLog::open(journal, &spec.id, spec.family.clone()).await {
            Ok((log, records)) => (Some(log), records),
            Err(Error::Busy(_)) if opening.may_be_a_repeat() => (None, stored_so_far(&spec).await?),
            Err(Error::Busy(_)) => (None, Vec::new()),
            Err(error) => return Err(error),
        };
        // Its holder may be about to record the very question that an answer names, so only the holder refuses one.
        let start = if follower.is_none() { opening.begun_at(&records) } else { None };
        if let Some(start) = start {
            (follower, opening, caller.unrecorded) = (Some(Follower::from(start)), Opening::Join, None);
        }
        let ended = follower.as_mut().and_then(|follower| follower.catch_up(&records, &caller.updates));
        if let Some(held) = log.take_if(|_| ended.is_none()) {
            return Ok(work(spec, opening, held, records, caller));
        }
        drop(records);
        if let Some(outcome) = ended {
            if let Some(log) = &mut log {
                log.release().await;
            }
            return Ok(Box::pin(std::future::ready(Ok(outcome))));
        }
        caller.unrecorded = None;
        let waited = match (&mut follower, caller.live.subscribe()) {
            (Some(follower), Some(feed)) => {
                caller.cancel.run_until_cancelled(follower.relay(feed, &spec, &caller.updates)).await.transpose()?
            }
            (None, _) if began.elapsed() >= patience && !(began.elapsed() < LETTING_GO && is_at_rest(&spec).await) => {
                None
            }
            _ => caller.cancel.run_until_cancelled(tokio::time::sleep(pause)).await,
        };
        waited.ok_or_else(|| Error::Busy(spec.id.clone()))?;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

async fn is_at_rest(spec: &RunSpec) -> bool {
    spec.agent.journal.row(&spec.id).await.is_ok_and(|row| row.info.status.is_some())
}

async fn stored_so_far(spec: &RunSpec) -> Result<Vec<Record>> {
    match spec.agent.journal.load(&spec.id).await {
        Err(Error::NoSuchRun(_)) => Ok(Vec::new()),
        loaded => loaded,
    }
}

fn work(
    spec: RunSpec,
    opening: Opening,
    log: RunLog,
    records: Vec<Record>,
    mut caller: Caller,
) -> BoxFuture<'static, Result<Outcome>> {
    let (state, transcript) = Transcript::fold(&records);
    let (mut run, opening) = (Run::new(log, state, Arc::new(transcript)), Box::new(opening));
    Box::pin(async move {
        let opened = Box::pin(open(&spec, *opening, &mut run, records, &mut caller)).await;
        let worked = match opened {
            Ok(Some((executor, _broadcast))) => drive_each_agent(&spec, &mut run, executor).await,
            opened => opened.map(drop),
        };
        run.log.release().await;
        worked?;
        Ok(Outcome::of(&spec.id, &run.state, &run.transcript).expect("the driver returns only when the task has ended"))
    })
}

/// Records why the run is opened. `None` if that leaves nothing to do.
async fn open(
    spec: &RunSpec,
    opening: Opening,
    run: &mut Run,
    records: Vec<Record>,
    caller: &mut Caller,
) -> Result<Option<(Box<Executor>, Option<Broadcast>)>> {
    let opening = match opening {
        Opening::Rejoin(prompt) if run.transcript.task().is_empty() => Opening::Next(prompt),
        Opening::Rejoin(_) | Opening::Join => Opening::Resume,
        opening => opening,
    };
    let (was_under_way, is_resumed) = (run.transcript.ending().is_none(), matches!(opening, Opening::Resume));
    let preamble = opening::preamble(spec, &opening, &records)?;
    if is_resumed && !run.state.has_open_calls() && matches!(run.transcript.ending(), Some((Ending::Answered, _))) {
        return Ok(None);
    }
    preamble.into_iter().for_each(|event| _ = run.stage(event));
    let opening = opening::prepare(opening, run)?;

    let in_force = spec.in_force(&run.transcript, opening.is_new_task())?;
    let tree = match &spec.lineage {
        Some(lineage) => lineage.tree.clone(),
        None => {
            let is_reopened = run.staged.iter().any(|record| matches!(record.event, Event::CallReopened { .. }));
            let (config, is_same_task) = (&in_force.agent.config, !opening.is_new_task() && !is_reopened);
            let budget = Budget::new(config.limits, is_same_task.then_some(&run.state));
            budget.recover(&spec.agent.journal, &spec.id, &records, is_same_task).await?;
            let (live, mut watchers) = (caller.live.clone(), spec.agent.config.watchers.clone());
            watchers.push(Arc::new(move |_, update| live.announce(update)));
            Tree::new(budget, watchers, &caller.updates, caller.mode_switch.clone())
        }
    };
    let broadcast = spec.lineage.is_none().then(|| caller.live.broadcast(records.len()));
    let mailbox = Arc::new(run.log.mailbox());
    if spec.lineage.is_none() {
        take_in_mail(spec, &mailbox, (is_resumed && was_under_way).then_some(&caller.cancel)).await?;
    }

    let (family, cancel) = (run.log.family().to_owned(), caller.cancel.clone());
    let invocation = Arc::new(Invocation { spec: in_force, tree, family, mailbox: Some(mailbox), cancel });
    let mut executor = Box::new(Executor::new(invocation, run, CancellationToken::new()).await?);
    opening::open(opening, &mut executor, run).await?;
    run.commit(&executor.invocation).await?;
    // Until here, whoever joins the run waits.
    caller.unrecorded = None;
    Ok(Some((executor, broadcast)))
}

/// Drives the task to its end, with a new executor after each handoff.
async fn drive_each_agent(spec: &RunSpec, run: &mut Run, mut executor: Box<Executor>) -> Result<()> {
    let driven = loop {
        let driven = tokio::select! {
            biased;
            never = listen(&executor.invocation) => match never {},
            driven = drive(run, &executor) => driven,
        };
        if driven.is_err() || next(&run.state).is_empty() {
            break driven;
        }
        match Box::pin(successor(spec, run, &executor.invocation)).await {
            Ok(next) => *executor = next,
            Err(error) => break Err(error),
        }
    };
    if spec.lineage.is_none() {
        executor.invocation.tree.shut_down().await;
    }
    driven
}

async fn successor(spec: &RunSpec, run: &Run, before: &Invocation) -> Result<Executor> {
    let invocation = Invocation { spec: spec.in_force(&run.transcript, false)?, ..before.clone() };
    Executor::new(Arc::new(invocation), run, CancellationToken::new()).await
}

/// Mail that came between two tasks. A cancel counts only for the task that it was sent to, if that goes on.
async fn take_in_mail(spec: &RunSpec, mailbox: &Mailbox, cancel: Option<&CancellationToken>) -> Result<()> {
    spec.session.inbox.forget_mail();
    for (number, mail) in mailbox.collect().await? {
        match mail {
            Mail::Steer(text) => spec.session.inbox.add_mail(number, text),
            Mail::Cancel => cancel.into_iter().for_each(CancellationToken::cancel),
            // Its question was closed before it came.
            Mail::Answer { .. } => {}
        }
    }
    Ok(())
}

async fn listen(invocation: &Invocation) -> std::convert::Infallible {
    let Some(mailbox) = &invocation.mailbox else { return std::future::pending().await };
    loop {
        mailbox.news().await;
        // What cannot be read now stays in the store.
        let _ = Box::pin(invocation.read_mail()).await;
    }
}
