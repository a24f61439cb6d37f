//! One invocation from start to end: lock the run, record why it is opened, and drive it until it ends or pauses.

use std::sync::Arc;

use loopwright_core::{Access, Compaction, Ending, Event, Memo, Question, Record, Verdict};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::Prompt;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::outcome::Outcome;
use crate::records::journal::{FORMAT, RunLog};
use crate::records::transcript::{Transcript, task_text, too_big};
use crate::run::budget::Budget;
use crate::run::driver::{Run, drive};
use crate::run::executor::Executor;
use crate::run::invocation::{Invocation, RunSpec};
use crate::run::tree::Tree;
use crate::run::update::Update;
use crate::seams::gate::Approval;
use crate::seams::policy::Mode;

/// Why a run is opened.
pub(crate) enum Opening {
    First(Prompt),
    Next(Prompt),
    Resume,
    /// Resumes the run, or starts it if a crash came before its task was recorded.
    Rejoin(Prompt),
    Answer(Approval),
    Compact,
}

pub(super) async fn invoke(
    spec: RunSpec,
    opening: Opening,
    updates: UnboundedSender<Update>,
    cancel: CancellationToken,
) -> Result<Outcome> {
    let (log, records) = RunLog::open(&spec.agent.journal, &spec.id, spec.family.clone()).await?;
    let (state, transcript) = Transcript::fold(&records);
    let opening = match opening {
        Opening::Rejoin(prompt) if transcript.task().is_empty() => Opening::Next(prompt),
        Opening::Rejoin(_) => Opening::Resume,
        opening => opening,
    };
    let events = preamble(&spec, &opening, &records)?;
    let tree = match &spec.lineage {
        Some(lineage) => lineage.tree.clone(),
        None => {
            let is_same_task = !matches!(opening, Opening::Next(_));
            let budget = Budget::new(spec.agent.config.limits, is_same_task.then_some(&state));
            budget.recover(&spec.agent.journal, &spec.id, &records, is_same_task)?;
            Tree::new(budget, spec.agent.config.watchers.clone(), &updates)
        }
    };
    drop(records);
    let invocation = Arc::new(Invocation { spec, tree, family: log.family().to_owned() });
    let mut run = Run { log, state, transcript: Arc::new(transcript), clock: Clock::start(), invocation };

    let is_answered = matches!(run.transcript.ending(), Some((Ending::Answered, _)));
    if !(is_answered && matches!(opening, Opening::Resume)) {
        let (executor, events) = open(&run, opening, events, &cancel).await?;
        for event in events {
            run.commit(event).await?;
        }
        let driven = drive(&mut run, &executor, &cancel).await;
        if run.invocation.subagent().is_none() {
            run.invocation.tree.shut_down().await;
        }
        driven?;
    }
    let outcome = Outcome::of(&run.invocation.spec.id, &run.state, &run.transcript);
    Ok(outcome.expect("the driver returns only when the task has ended"))
}

/// Stores the program's settings with a run, and runs nothing.
pub(super) async fn save_settings(spec: &RunSpec) -> Result<()> {
    let (mut log, records) = RunLog::open(&spec.agent.journal, &spec.id, None).await?;
    for event in preamble(spec, &Opening::Resume, &records)? {
        log.append(Arc::new(Record { event, at: Clock::start().now() }), true).await?;
    }
    Ok(())
}

/// The events that make the run, and that keep the program's settings with it.
pub(crate) fn preamble(
    RunSpec { id, agent, lineage, .. }: &RunSpec,
    opening: &Opening,
    records: &[Record],
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    match (opening, records.first().map(|record| &record.event)) {
        (Opening::Resume | Opening::Answer(_) | Opening::Compact, None) => return Err(Error::NoSuchRun(id.to_owned())),
        (Opening::First(_), Some(_)) => {
            return Err(Error::usage(format!("there is already a run named {id:?}; resume it, or choose another id")));
        }
        // On its own, it would not be held to its parent's rights and budget.
        (_, Some(Event::RunStarted { parent: Some(parent), run, .. })) if lineage.is_none() && run == id => {
            return Err(Error::usage(format!("run {id} is a sub-agent's; go on with run {} instead", parent.run)));
        }
        (_, None) => events.push(Event::RunStarted {
            run: id.to_owned(),
            format: FORMAT,
            workspace: agent.workspace.root().to_owned(),
            parent: lineage.as_ref().map(|lineage| lineage.parent.clone()),
        }),
        (_, Some(_)) => {}
    }
    // A switch of mode outdates the settings before it.
    let has_settings =
        |event: &&Event| matches!(event, Event::SettingsSaved { .. }) || Mode::switched_by(event).is_some();
    let saved = records.iter().rev().map(|record| &record.event).find(has_settings);
    let current = agent.config.settings.clone().map(|settings| Event::SettingsSaved { settings });
    events.extend(current.filter(|current| Some(current) != saved));
    Ok(events)
}

/// Adds to `events` those that open the invocation. Nothing is recorded until all of them are known to be sound.
pub(crate) async fn open(
    run: &Run,
    opening: Opening,
    mut events: Vec<Event>,
    cancel: &CancellationToken,
) -> Result<(Executor, Vec<Event>)> {
    let (RunSpec { id, agent, .. }, transcript) = (&run.invocation.spec, &run.transcript);
    let mut executor = Executor::new(run.invocation.clone(), &run.log, run.clock, CancellationToken::new()).await?;
    let models: Vec<_> = executor.models.iter().map(|model| agent.config.model_info(model)).collect();
    let tools = executor.gate.refresh_tools(&transcript.memo(), models[0].window).await;
    let epoch = agent
        .config
        .epoch(models, &tools, &agent.workspace, transcript.epoch(), || executor.permissions.masked_names(false));
    if epoch != *transcript.epoch() {
        events.push(Event::EpochStarted(epoch));
    }

    let resumed = Event::TaskResumed { limits: agent.config.limits };
    match opening {
        Opening::First(prompt) | Opening::Next(prompt) | Opening::Rejoin(prompt) => {
            events.push(task_started(prompt, &executor, run, &events, cancel).await?);
        }
        _ if transcript.task().is_empty() => {
            return Err(Error::usage(format!("run {id} has no task to go on with; give it a prompt")));
        }
        Opening::Resume => events.push(resumed),
        Opening::Compact if run.state.has_open_calls() => {
            return Err(Error::usage(format!("run {id} is in the middle of a step; let it finish that first")));
        }
        Opening::Compact => {
            executor.ends_as = Some(transcript.ending().map_or(Ending::Interrupted, |(ending, _)| ending.clone()));
            let summarize_before = Some(transcript.messages().len() - usize::from(transcript.answer().is_some()));
            let verdict = Verdict::Compact(Compaction { summarize_before, ..Compaction::default() });
            events.extend([
                resumed,
                Event::Checked { verdict, by_program: true, shared_budget: None, memo: Memo::new() },
            ]);
        }
        Opening::Answer(approval) => {
            events.extend(answer(approval, &executor, run).await?);
            events.push(resumed);
        }
    }
    Ok((executor, events))
}

async fn task_started(
    mut prompt: Prompt,
    executor: &Executor,
    run: &Run,
    before: &[Event],
    cancel: &CancellationToken,
) -> Result<Event> {
    let (config, mut state, mut transcript) =
        (run.invocation.config(), run.state.clone(), Transcript::clone(&run.transcript));
    for record in before.iter().map(|event| Record { event: event.clone(), at: run.clock.now() }) {
        state.apply(&record);
        transcript.apply(&record, &state);
    }
    let answer_schema = prompt.answer_schema.as_ref().map(|schema| schema.json().clone());
    let (images, mut memo) = (std::mem::take(&mut prompt.images), std::mem::take(&mut prompt.memo));
    let mut text = prompt.render(&executor.permissions, &transcript)?;
    if !config.is_direct() {
        let scope = executor.scope("", Access::default(), &transcript);
        // A task that is cancelled now is still recorded, as interrupted; but not one that a guardrail may yet refuse.
        text = tokio::select! {
            biased;
            text = executor.gate.screen_prompt(text, &transcript, &scope) => text.map_err(Error::Usage)?,
            () = cancel.cancelled() => return Err(Error::usage("interrupted while a hook ran; nothing was started")),
        };
        memo.append(&mut scope.outputs().memo);
    }
    let memo = config.gate.secrets.redact_data(memo);
    match too_big(transcript.window(), transcript.history(), &task_text(&text, &answer_schema)) {
        Some(problem) => Err(Error::Usage(problem)),
        None => Ok(Event::TaskStarted { text, limits: config.limits, answer_schema, images, memo }),
    }
}

/// The event for the user's answer. If the question is a sub-agent's, that goes in the sub-agent's own run instead,
/// where it finds it when its parent takes it up again.
async fn answer(approval: Approval, executor: &Executor, run: &Run) -> Result<Option<Event>> {
    let RunSpec { id, agent, .. } = &run.invocation.spec;
    match (run.transcript.ending(), run.state.asking()) {
        (Some((Ending::Waiting { question: Question { asker: Some(asker), .. }, .. }, _)), _) if asker.run != *id => {
            let (mut log, records) = RunLog::open(&agent.journal, &asker.run, None).await?;
            let (state, transcript) = Transcript::fold(&records);
            if let Some(call) = state.asking().filter(|_| approval != Approval::Later) {
                let event = executor.answered(transcript.call(call), approval, &transcript);
                log.append(Arc::new(Record { event, at: run.clock.now() }), true).await?;
            }
            Ok(None)
        }
        (_, Some(call)) => Ok(Some(executor.answered(run.transcript.call(call), approval, &run.transcript))),
        (_, None) => Err(Error::usage(format!("run {id} is not waiting for an approval; resume it instead"))),
    }
}
