//! Why a run is opened, and the events that record it. They are staged, so nothing is stored unless all are sound.

use loopwright_core::{Access, Compaction, Ending, Event, Memo, Record, Verdict};

use super::Prompt;
use super::answering;
use super::prompt::MESSAGE_ID;
use crate::base::error::{Error, Result};
use crate::model::ToolChoice;
use crate::records::journal::{FORMAT, RunLog};
use crate::records::questions::Questions;
use crate::records::transcript::{SUMMARY_WISHES, task_text, too_big};
use crate::run::executor::Executor;
use crate::run::held::Run;
use crate::run::invocation::RunSpec;
use crate::seams::gate::Answer;
use crate::seams::policy::Mode;

pub(crate) enum Opening {
    First(Prompt),
    Next(Prompt),
    Resume,
    /// Resumes the run, or starts it if a crash came before its task was recorded.
    Rejoin(Prompt),
    /// With the question that the answerer was last shown.
    Answer(Answer, Option<String>),
    /// Follows the latest task, and resumes it if nobody drives it.
    Join,
    /// With what the user wants of the summary.
    Compact(String),
}

impl Opening {
    pub fn is_new_task(&self) -> bool {
        matches!(self, Self::First(_) | Self::Next(_))
    }

    /// Whether the run's events can show that it has been asked for before.
    pub fn may_be_a_repeat(&self) -> bool {
        match self {
            Self::First(prompt) | Self::Next(prompt) => prompt.id.is_some(),
            Self::Answer(answer, _) => answer.call.is_some(),
            opening => matches!(opening, Self::Join),
        }
    }

    /// If it has, the place of the event that records it.
    pub fn begun_at(&self, records: &[Record]) -> Option<usize> {
        let latest = |is_it: &dyn Fn(&Event) -> bool| records.iter().rposition(|record| is_it(&record.event));
        match self {
            Self::First(prompt) | Self::Next(prompt) => {
                let id = prompt.id.as_deref()?;
                latest(&|event| event.memo().is_some_and(|memo| memo.get(MESSAGE_ID).is_some_and(|known| known == id)))
            }
            Self::Answer(Answer { call: Some(name), approval, arguments, .. }, _) => {
                Questions::of(records).named(name, approval.is_yes(), arguments).ok().filter(Option::is_none)?;
                latest(&|event| {
                    matches!(event, Event::CallApproved { receipt: Some(receipt), .. } | Event::CallDeclined { receipt, .. }
                        if receipt.question == *name)
                })
            }
            Self::Join => latest(&|event| matches!(event, Event::TaskStarted { .. } | Event::CallReopened { .. })),
            _ => None,
        }
    }
}

/// Stores the program's settings with a run, and runs nothing.
pub(super) async fn save_settings(spec: &RunSpec) -> Result<()> {
    let (mut log, records) = RunLog::open(&spec.agent.journal, &spec.id, None).await?;
    let at = crate::base::clock::Clock::start().now();
    let new = Vec::from_iter(
        preamble(spec, &Opening::Resume, &records)?.into_iter().map(|event| Record { event, at }.into()),
    );
    log.append(&new, Questions::of(&records).any_waits(), true).await?;
    log.release().await;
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
        (Opening::Resume | Opening::Answer(..) | Opening::Compact(_), None) => {
            return Err(Error::NoSuchRun(id.to_owned()));
        }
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

/// Stages the events that need no agent. They decide whose turn it is.
pub(crate) fn prepare(mut opening: Opening, run: &mut Run) -> Result<Opening> {
    match &mut opening {
        Opening::First(prompt) | Opening::Next(prompt) => {
            if !prompt.history.is_empty() && !run.transcript.messages().is_empty() {
                return Err(Error::usage("this run has its own history; give earlier messages only to a new one"));
            }
            answering::defer_all_but(None, run);
        }
        Opening::Answer(answer, shown) => answering::prepare(answer, shown, run)?,
        _ => {}
    }
    Ok(opening)
}

/// Stages the rest.
pub(crate) async fn open(opening: Opening, executor: &mut Executor, run: &mut Run) -> Result<()> {
    let (invocation, epoch) = (executor.invocation.clone(), executor.epoch(&run.transcript)?);
    let (id, resumed) = (&invocation.spec.id, Event::TaskResumed { limits: invocation.config().limits });
    if epoch != *run.transcript.epoch() {
        run.stage(Event::EpochStarted(epoch));
    }
    let events = match opening {
        Opening::First(prompt) | Opening::Next(prompt) | Opening::Rejoin(prompt) => {
            vec![task_started(prompt, executor, run).await?]
        }
        _ if run.transcript.task().is_empty() => {
            return Err(Error::usage(format!("run {id} has no task to go on with; give it a prompt")));
        }
        Opening::Resume | Opening::Join => vec![resumed],
        Opening::Compact(_) if run.state.has_open_calls() => {
            return Err(Error::usage(format!("run {id} is in the middle of a step; let it finish that first")));
        }
        Opening::Compact(wishes) => {
            let transcript = &run.transcript;
            executor.ends_as = Some(transcript.ending().map_or(Ending::Interrupted, |(ending, _)| ending.clone()));
            let summarize_before = Some(transcript.messages().len() - usize::from(transcript.answer().is_some()));
            let verdict = Verdict::Compact(Compaction { summarize_before, ..Compaction::default() });
            let wishes = invocation.config().gate.secrets.redact(wishes);
            let memo = Memo::from_iter((!wishes.is_empty()).then(|| (SUMMARY_WISHES.to_owned(), wishes.into())));
            vec![resumed, Event::Checked { verdict, by_program: true, shared_budget: None, memo }]
        }
        Opening::Answer(answer, shown) => {
            answering::event(answer, &shown, executor, run).await?.into_iter().chain([resumed]).collect()
        }
    };
    events.into_iter().for_each(|event| _ = run.stage(event));
    Ok(())
}

async fn task_started(mut prompt: Prompt, executor: &Executor, run: &mut Run) -> Result<Event> {
    let (invocation, config) = (&executor.invocation, executor.invocation.config());
    let is_offered = |name: &String| run.transcript.epoch().tools.iter().any(|tool| tool.name == *name);
    match &config.request.tool_choice {
        Some(ToolChoice::Tool(name)) if !is_offered(name) => {
            return Err(Error::usage(format!("the tool choice names {name:?}, which this agent does not offer")));
        }
        Some(ToolChoice::Required) if run.transcript.epoch().tools.is_empty() => {
            return Err(Error::usage("the tool choice requires a call, and this agent offers no tool"));
        }
        _ => {}
    }
    if let Some(why) = prompt.answer_schema.as_ref().and_then(|schema| schema.why_unenforced()) {
        return Err(Error::usage(format!("the answer {why}")));
    }
    if !prompt.history.is_empty() {
        let messages = super::history::well_formed(std::mem::take(&mut prompt.history))?;
        run.stage(Event::HistoryGiven { messages: config.gate.secrets.redact_data(messages) });
    }

    let (transcript, answer_schema) =
        (&run.transcript, prompt.answer_schema.as_ref().map(|schema| schema.json().clone()));
    let (images, mut memo) = (std::mem::take(&mut prompt.images), std::mem::take(&mut prompt.memo));
    memo.extend(prompt.id.take().map(|id| (MESSAGE_ID.to_owned(), id.into())));
    memo.extend(invocation.spec.options.note(transcript));
    let mut text = prompt.render(&executor.permissions, transcript)?;
    if !config.is_direct() {
        let scope = executor.scope("", Access::default(), transcript);
        // A task that is cancelled now is still recorded, as interrupted; but not one that a guardrail may yet refuse.
        text = tokio::select! {
            biased;
            text = executor.gate.screen_prompt(text, transcript, &scope) => text.map_err(Error::Refused)?,
            () = invocation.cancel.cancelled() => return Err(Error::usage("interrupted while a hook ran; nothing was started")),
        };
        memo.append(&mut scope.outputs().memo);
    }
    let memo = config.gate.secrets.redact_data(memo);
    match too_big(transcript.window(), transcript.history(), &task_text(&text, &answer_schema)) {
        Some(problem) => Err(Error::Usage(problem)),
        None => Ok(Event::TaskStarted { text, limits: config.limits, answer_schema, images, memo }),
    }
}
