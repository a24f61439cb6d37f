//! One sitting: take hold of a run, record why, drive it until it rests, and let go.

use std::sync::Arc;

use futures::future::join_all;
use loopwright_core::{Compaction, Ending, Epoch, Event, Memo, ModelInfo, Parent, Question, Record, Verdict};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::{ChildUpdate, Conversation, Prompt, Setup, Update};
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::outcome::Outcome;
use crate::features::checks;
use crate::model::{Deltas, Profile, Scratch};
use crate::records::journal::{FORMAT, RunLog};
use crate::records::spill::SpillStore;
use crate::records::transcript::{Transcript, task_text};
use crate::run::driver::{Run, drive};
use crate::run::executor::{self, Executor};
use crate::run::tree::Tree;
use crate::seams::gate::{Approval, Gate};
use crate::seams::tool::toolbox::Catalogue;

/// Why a run is taken up.
pub(crate) enum Opening {
    First(Prompt),
    Next(Prompt),
    Resume,
    /// Resumes the run, or starts it if a crash came before its task was recorded.
    Rejoin(Prompt),
    Answer(Approval),
    Compact,
}

/// A sub-agent's place in its tree.
#[derive(Clone)]
pub(crate) struct Kin {
    pub tree: Arc<Tree>,
    pub parent: Parent,
}

/// Who sits, and among whom.
pub(crate) struct Seat {
    pub conversation: Conversation,
    pub tree: Arc<Tree>,
    pub family: String,
}

impl Seat {
    pub fn setup(&self) -> &Setup {
        &self.conversation.setup
    }

    pub fn run(&self) -> &str {
        &self.conversation.id
    }

    /// Its name, if it is a sub-agent.
    pub fn agent(&self) -> Option<&str> {
        self.conversation.kin.as_ref().map(|kin| kin.parent.agent.as_str())
    }

    /// Tells whoever follows the main agent's task.
    pub fn announce(&self, update: Update) {
        self.tree.announce(
            self.run(),
            match self.conversation.kin.as_ref().map(|kin| &kin.parent) {
                None => update,
                Some(Parent { run: parent, agent, .. }) => {
                    let (agent, run, parent) = (agent.clone(), self.run().to_owned(), parent.clone());
                    Update::Child(Box::new(ChildUpdate { agent, run, parent, depth: self.setup().depth, update }))
                }
            },
        );
    }
}

pub(super) async fn sit(
    conversation: Conversation,
    opening: Opening,
    updates: UnboundedSender<Update>,
    cancel: CancellationToken,
) -> Result<Outcome> {
    let Conversation { setup, id, family, kin, .. } = &conversation;
    let (log, records) = RunLog::open(&setup.journal, id, family.clone()).await?;
    let (state, transcript) = Transcript::fold(&records);
    let opening = match opening {
        Opening::Rejoin(prompt) if transcript.task().is_empty() => Opening::Next(prompt),
        Opening::Rejoin(_) => Opening::Resume,
        opening => opening,
    };
    let events = preamble(&conversation, &opening, &records)?;
    let tree = match kin {
        Some(kin) => kin.tree.clone(),
        None => {
            let task = (!matches!(opening, Opening::Next(_))).then_some(&state);
            Tree::of(setup, id, &records, task, &updates)?
        }
    };
    drop(records);
    let seat = Arc::new(Seat { conversation: conversation.clone(), tree, family: log.family().to_owned() });
    let mut run = Run { log, state, transcript: Arc::new(transcript), clock: Clock::start(), seat: seat.clone() };

    let is_answered = matches!(run.transcript.ending(), Some((Ending::Answered, _)));
    if !(is_answered && matches!(opening, Opening::Resume)) {
        let (executor, events) = take_up(&run, opening, events, &cancel).await?;
        for event in events {
            run.commit(event).await?;
        }
        let driven = drive(&mut run, &executor, &cancel).await;
        if kin.is_none() {
            seat.tree.wind_down().await;
        }
        driven?;
    }
    Ok(Outcome::of(id, &run.state, &run.transcript).expect("the driver rests only when the task has ended"))
}

/// Adds to `events` those that open the sitting. Nothing is recorded until all of them are known to be sound.
pub(crate) async fn take_up(
    run: &Run,
    opening: Opening,
    mut events: Vec<Event>,
    cancel: &CancellationToken,
) -> Result<(Executor, Vec<Event>)> {
    let executor = executor(run, matches!(opening, Opening::Compact)).await?;
    let models = models(&executor.setup, &executor.profiles);
    let catalogue = executor.gate.refresh_tools(&run.transcript.memo(), models[0].window).await;
    let epoch = epoch(&executor.setup, models, &catalogue, run.transcript.epoch());
    if epoch != *run.transcript.epoch() {
        events.push(Event::EpochStarted(epoch));
    }
    events.extend(opening_events(opening, &executor, run, &events, cancel).await?);
    Ok((executor, events))
}

/// Stores the program's settings with a run, and runs nothing.
pub(super) async fn save_settings(conversation: &Conversation) -> Result<()> {
    let (mut log, records) = RunLog::open(&conversation.setup.journal, &conversation.id, None).await?;
    for event in preamble(conversation, &Opening::Resume, &records)? {
        log.append(Arc::new(Record { event, at: Clock::start().now() }), true).await?;
    }
    Ok(())
}

/// The events that make the run, and that keep the program's settings with it.
pub(crate) fn preamble(conversation: &Conversation, opening: &Opening, records: &[Record]) -> Result<Vec<Event>> {
    let Conversation { setup, id, kin, .. } = conversation;
    let mut events = Vec::new();
    match (opening, records.first().map(|record| &record.event)) {
        (Opening::Resume | Opening::Answer(_) | Opening::Compact, None) => return Err(Error::NoSuchRun(id.to_owned())),
        (Opening::First(_), Some(_)) => {
            return Err(Error::usage(format!("there is already a run named {id:?}; resume it, or choose another id")));
        }
        // On its own, it would not be held to its parent's rights and budget.
        (_, Some(Event::RunStarted { parent: Some(parent), run, .. })) if kin.is_none() && run == id => {
            return Err(Error::usage(format!("run {id} is a sub-agent's; go on with run {} instead", parent.run)));
        }
        (_, None) => events.push(Event::RunStarted {
            run: id.to_owned(),
            format: FORMAT,
            workspace: setup.workspace.root().to_owned(),
            parent: kin.as_ref().map(|kin| kin.parent.clone()),
        }),
        (_, Some(_)) => {}
    }
    let saved =
        records.iter().rev().map(|record| &record.event).find(|event| matches!(event, Event::SettingsSaved { .. }));
    let current = setup.settings.clone().map(|settings| Event::SettingsSaved { settings });
    events.extend(current.filter(|current| Some(current) != saved));
    Ok(events)
}

pub(crate) async fn executor(run: &Run, only_compacts: bool) -> Result<Executor> {
    let (seat, setup) = (run.seat.clone(), &run.seat.conversation.setup);
    let can_read_files = setup.offered().any(|tool| tool.name == "read_file");
    let spill = SpillStore::new(can_read_files.then(|| run.log.files()).transpose()?);
    // Weak, so that a model's thread that lingers keeps nothing alive.
    let speaker = Arc::downgrade(&seat);
    Ok(Executor {
        setup: setup.clone(),
        profiles: profiles(setup).await,
        gate: Arc::new(Gate::new(setup.clone(), seat.run().to_owned(), spill, setup.journal.folder()?)),
        snapshots: setup.takes_snapshots.then(|| run.log.snapshots(&setup.secrets)).transpose()?.map(Arc::new),
        clock: run.clock,
        deltas: Deltas::new(move |delta| speaker.upgrade().map_or((), |seat| seat.announce(Update::Delta(delta)))),
        scratch: Scratch::default(),
        stop: CancellationToken::new(),
        ends_as: only_compacts
            .then(|| run.transcript.ending().map_or(Ending::Interrupted, |(ending, _)| ending.clone())),
        seat,
    })
}

async fn profiles(setup: &Setup) -> Vec<Profile> {
    join_all(setup.models.iter().map(|model| model.profile())).await
}

fn models(setup: &Setup, profiles: &[Profile]) -> Vec<ModelInfo> {
    let models = setup.models.iter().zip(profiles).map(|(model, profile)| ModelInfo {
        name: model.name().to_owned(),
        window: setup.context_window.unwrap_or(profile.window),
        max_output: setup.max_output_tokens.unwrap_or(profile.max_output),
    });
    models.collect()
}

pub(super) async fn first_epoch(setup: &Setup) -> Epoch {
    let models = models(setup, &profiles(setup).await);
    let catalogue = Catalogue::gather(setup, &Memo::new(), models[0].window).await;
    epoch(setup, models, &catalogue, &Epoch::default())
}

fn epoch(setup: &Setup, models: Vec<ModelInfo>, catalogue: &Catalogue, before: &Epoch) -> Epoch {
    // Describing them again would move the start of every request, and lose the prompt cache.
    let surroundings = if before.surroundings.is_empty() || setup.surroundings.is_empty() {
        let described = setup.surroundings.iter().map(|describe| describe(&setup.workspace));
        setup.secrets.redact(described.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n"))
    } else {
        before.surroundings.clone()
    };
    let (system, tools) = (setup.secrets.redact(setup.system.clone()), catalogue.specs().cloned().collect());
    Epoch { models, system, surroundings, tools }
}

async fn opening_events(
    opening: Opening,
    executor: &Executor,
    run: &Run,
    before: &[Event],
    cancel: &CancellationToken,
) -> Result<Vec<Event>> {
    let (id, limits) = (run.seat.run(), executor.setup.limits);
    let resumed = Event::TaskResumed { limits };
    match opening {
        Opening::First(prompt) | Opening::Next(prompt) | Opening::Rejoin(prompt) => {
            Ok(vec![task_started(prompt, executor, run, before, cancel).await?])
        }
        _ if run.transcript.task().is_empty() => {
            Err(Error::usage(format!("run {id} has no task to go on with; give it a prompt")))
        }
        Opening::Resume => Ok(vec![resumed]),
        Opening::Compact if run.state.has_open_calls() => {
            Err(Error::usage(format!("run {id} is in the middle of a step; let it finish that first")))
        }
        Opening::Compact => {
            let messages = run.transcript.messages().len();
            let kept = usize::from(run.transcript.answer().is_some());
            let verdict =
                Verdict::Compact(Compaction { summarize_before: Some(messages - kept), ..Compaction::default() });
            Ok(vec![resumed, Event::Checked { verdict, by_program: true, memo: Memo::new() }])
        }
        Opening::Answer(approval) => match (run.transcript.ending(), run.state.asking()) {
            (Some((Ending::Waiting { question: Question { asker: Some(asker), rules, .. }, .. }, _)), _)
                if asker.run != id =>
            {
                if approval == Approval::Always {
                    executor.gate.allow_from_now_on(rules);
                }
                answer_for_a_subagent(&asker.run, approval, executor).await.map(|()| vec![resumed])
            }
            (_, Some(call)) => Ok(vec![executor.answered(call, approval, &run.transcript), resumed]),
            (_, None) => Err(Error::usage(format!("run {id} is not waiting for an approval; resume it instead"))),
        },
    }
}

async fn task_started(
    mut prompt: Prompt,
    executor: &Executor,
    run: &Run,
    before: &[Event],
    cancel: &CancellationToken,
) -> Result<Event> {
    let (mut state, mut transcript) = (run.state.clone(), Transcript::clone(&run.transcript));
    for event in before {
        state.apply(&Record { event: event.clone(), at: run.clock.now() });
        transcript.apply(event, &state);
    }
    let answer_schema = prompt.answer_schema.as_ref().map(|schema| schema.json().clone());
    let (images, memo) = (std::mem::take(&mut prompt.images), std::mem::take(&mut prompt.memo));
    let text = prompt.render(&executor.gate, &transcript)?;
    let hooked = executor.hooks_at_the_start(text, transcript.task().is_empty());
    // A task that is cancelled now is still recorded, as interrupted; but not one that a hook may yet refuse.
    let text = tokio::select! {
        biased;
        text = hooked => text?,
        () = cancel.cancelled() => return Err(Error::usage("interrupted while a hook ran; nothing was started")),
    };
    match checks::too_big(&transcript, &task_text(&text, &answer_schema)) {
        Some(problem) => Err(Error::Usage(problem)),
        None => Ok(Event::TaskStarted { text, limits: executor.setup.limits, answer_schema, images, memo }),
    }
}

/// The answer goes in the sub-agent's own journal, where it finds it when its parent takes it up again.
async fn answer_for_a_subagent(run: &str, approval: Approval, executor: &Executor) -> Result<()> {
    let (mut log, records) = RunLog::open(&executor.setup.journal, run, None).await?;
    let (state, transcript) = Transcript::fold(&records);
    let answer = state.asking().and_then(|call| {
        executor::answer_event(transcript.call(call), &transcript.passage(call).question, approval, &executor.gate)
    });
    match answer {
        Some(event) => log.append(Arc::new(Record { event, at: executor.clock.now() }), true).await,
        None => Ok(()),
    }
}
