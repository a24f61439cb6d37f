//! One sitting: take hold of a run, record why, drive it until it rests, and let go.

use std::sync::Arc;

use futures::future::join_all;
use loopwright_core::{Ending, Epoch, Event, ModelInfo, Record};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::{Conversation, Outcome, Prompt, Setup, Update};
use crate::clock::Clock;
use crate::driver::{Run, drive};
use crate::executor::Executor;
use crate::gate::{Gate, Shelf};
use crate::journal::RunLog;
use crate::model::{Deltas, Profile, Scratch};
use crate::transcript::task_text;
use crate::{Approval, Error, FORMAT, Result, Transcript, check};

/// Why a run is taken up.
pub(super) enum Opening {
    First(Prompt),
    Next(Prompt),
    Resume,
    Answer(Approval),
}

pub(super) async fn sit(
    conversation: Conversation,
    opening: Opening,
    updates: UnboundedSender<Update>,
    cancel: CancellationToken,
) -> Result<Outcome> {
    let Conversation { setup, id, .. } = &conversation;
    let (log, records) = RunLog::open(&setup.journal, id).await?;
    let mut events = preamble(setup, id, &opening, &records)?;
    let (state, transcript) = Transcript::fold(&records);
    drop(records);
    let mut run = Run { log, state, transcript: Arc::new(transcript), clock: Clock::start(), updates };

    let is_answered = matches!(run.transcript.ending(), Some((Ending::Answered, _)));
    if !(is_answered && matches!(opening, Opening::Resume)) {
        let executor = executor(&conversation, &run).await?;
        let epoch = epoch(setup, &executor.profiles, run.transcript.epoch());
        if epoch != *run.transcript.epoch() {
            events.push(Event::EpochStarted(epoch));
        }
        // Nothing is recorded until the opening is known to be sound.
        let opening = opening_events(opening, &executor, &run, &events, id, &cancel).await?;
        for event in events.into_iter().chain(opening) {
            run.commit(event).await?;
        }
        drive(&mut run, &executor, &cancel).await?;
    }
    Ok(Outcome::of(id, &run.state, &run.transcript).expect("the driver rests only when the task has ended"))
}

/// Stores the program's settings with a run, and runs nothing.
pub(super) async fn save_settings(Conversation { setup, id, .. }: &Conversation) -> Result<()> {
    let (mut log, records) = RunLog::open(&setup.journal, id).await?;
    for event in preamble(setup, id, &Opening::Resume, &records)? {
        log.append(Arc::new(Record { event, at: Clock::start().now() }), true).await?;
    }
    Ok(())
}

/// The events that make the run, and that keep the program's settings with it.
fn preamble(setup: &Setup, id: &str, opening: &Opening, records: &[Record]) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    match (opening, records.is_empty()) {
        (Opening::Resume | Opening::Answer(_), true) => return Err(Error::NoSuchRun(id.to_owned())),
        (Opening::First(_), false) => {
            return Err(Error::usage(format!("there is already a run named {id:?}; resume it, or choose another id")));
        }
        (_, true) => {
            let workspace = setup.workspace.root().to_owned();
            events.push(Event::RunStarted { run: id.to_owned(), format: FORMAT, workspace });
        }
        (_, false) => {}
    }
    let saved =
        records.iter().rev().map(|record| &record.event).find(|event| matches!(event, Event::SettingsSaved { .. }));
    let current = setup.settings.clone().map(|settings| Event::SettingsSaved { settings });
    events.extend(current.filter(|current| Some(current) != saved));
    Ok(events)
}

async fn executor(conversation: &Conversation, run: &Run) -> Result<Executor> {
    let setup = &conversation.setup;
    let can_read_files = setup.offered().any(|tool| tool.name == "read_file");
    let shelf = Shelf::new(can_read_files.then(|| run.log.files()).transpose()?);
    // Weak, so that the stream of updates ends with the task even if a model's thread lingers.
    let updates = run.updates.downgrade();
    Ok(Executor {
        setup: setup.clone(),
        profiles: join_all(setup.models.iter().map(|model| model.profile())).await,
        gate: Arc::new(Gate::new(setup.clone(), conversation.id.clone(), shelf, setup.journal.folder()?)),
        snapshots: setup.takes_snapshots.then(|| run.log.snapshots(&setup.secrets)).transpose()?.map(Arc::new),
        context: conversation.context.clone(),
        clock: run.clock,
        deltas: Deltas::new(move |delta| drop(updates.upgrade().map(|updates| updates.send(Update::Delta(delta))))),
        scratch: Scratch::default(),
        stop: CancellationToken::new(),
    })
}

fn epoch(setup: &Setup, profiles: &[Profile], before: &Epoch) -> Epoch {
    let models = setup.models.iter().zip(profiles).map(|(model, profile)| ModelInfo {
        name: model.name().to_owned(),
        window: setup.context_window.unwrap_or(profile.window),
        max_output: setup.max_output_tokens.unwrap_or(profile.max_output),
    });
    let surroundings = match &setup.surroundings {
        // Describing them again would move the start of every request, and lose the prompt cache.
        Some(_) if !before.surroundings.is_empty() => before.surroundings.clone(),
        Some(describe) => setup.secrets.redact(describe(&setup.workspace)),
        None => String::new(),
    };
    Epoch {
        models: models.collect(),
        system: setup.secrets.redact(setup.system.clone()),
        surroundings,
        tools: setup.offered().cloned().collect(),
    }
}

async fn opening_events(
    opening: Opening,
    executor: &Executor,
    run: &Run,
    before: &[Event],
    id: &str,
    cancel: &CancellationToken,
) -> Result<Vec<Event>> {
    let limits = executor.setup.limits;
    match opening {
        Opening::First(prompt) | Opening::Next(prompt) => {
            let (mut state, mut transcript) = (run.state.clone(), Transcript::clone(&run.transcript));
            for event in before {
                state.apply(&Record { event: event.clone(), at: run.clock.now() });
                transcript.apply(event, &state);
            }
            let answer_schema = prompt.answer_schema.as_ref().map(|schema| schema.json().clone());
            let text = prompt.render(&executor.gate, &transcript)?;
            let hooked = executor.hooks_at_the_start(text, transcript.task().is_empty());
            // A task that is cancelled now is still recorded, as interrupted; but not one that a hook may yet refuse.
            let text = tokio::select! {
                biased;
                text = hooked => text?,
                () = cancel.cancelled() => return Err(Error::usage("interrupted while a hook ran; nothing was started")),
            };
            match check::too_big(&transcript, &task_text(&text, &answer_schema)) {
                Some(problem) => Err(Error::Usage(problem)),
                None => Ok(vec![Event::TaskStarted { text, limits, answer_schema }]),
            }
        }
        Opening::Resume if run.transcript.task().is_empty() => {
            Err(Error::usage(format!("run {id} has no task to go on with; give it a prompt")))
        }
        Opening::Resume => Ok(vec![Event::TaskResumed { limits }]),
        Opening::Answer(approval) => match run.state.asking() {
            Some(call) => Ok(vec![executor.answered(call, approval, &run.transcript), Event::TaskResumed { limits }]),
            None => Err(Error::usage(format!("run {id} is not waiting for an approval; resume it instead"))),
        },
    }
}
