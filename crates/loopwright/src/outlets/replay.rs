//! Replay: today's loop, run over recorded replies and results, with no network and no side effect.

use loopwright_core::{Effect, Epoch, Event, Purpose, Record, State, Verdict, next};
use serde_json::Value;

use super::rejudge;
pub use super::rejudge::Divergence;
use crate::agent::{Agent, Conversation};
use crate::base::context::AnyContext;
use crate::base::error::{Error, Result};
use crate::base::outcome::Outcome;
use crate::base::text::{NOTICE, one_line};
use crate::features::checks::{REPLY_CHECKS, compaction};
use crate::records::journal::FORMAT;
use crate::records::spill::SpillStore;
use crate::records::transcript::Transcript;
use crate::run::config::Config;
use crate::run::invocation::RunSpec;
use crate::seams::inbox::Inbox;
use crate::seams::scope::Session;
use crate::seams::tool::Tool;

/// What replaying a run came to.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Replay {
    /// How many events today's code reproduces.
    pub events: usize,
    /// Where it would first do something else, if anywhere.
    pub divergence: Option<Divergence>,
    /// The outcome of the last task, if the replay got to its end.
    pub outcome: Option<Outcome>,
}

impl Replay {
    /// Reads a run that was exported as JSON Lines, one [`Record`] a line.
    pub fn read(export: &str) -> Result<Vec<Record>> {
        let lines = export.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let mut records = Vec::new();
        for (line, number) in lines {
            let not_an_event = |error: serde_json::Error| {
                let cause = one_line(error.to_string().split(" at line ").next().unwrap_or_default(), 100);
                Error::usage(format!("line {number} is not an event of a run ({cause}); export the run again"))
            };
            let record: Record = serde_json::from_str(line).map_err(not_an_event)?;
            if let Event::RunStarted { format, .. } = record.event
                && format > FORMAT
            {
                return Err(Error::usage(format!(
                    "the run has format {format}, newer than {FORMAT}; upgrade loopwright"
                )));
            }
            records.push(record);
        }
        match records.first() {
            Some(Record { event: Event::RunStarted { .. }, .. }) => Ok(records),
            _ => Err(Error::usage("it does not begin with the start of a run; export the run again")),
        }
    }

    /// Replays `records`. Before each epoch, `update` gets the settings that the program had saved, and
    /// can put today's system prompt and tools in place of the recorded ones.
    pub fn with(records: &[Record], mut update: impl FnMut(Option<&Value>, &mut Epoch)) -> Self {
        let (mut state, mut transcript) = (State::default(), Transcript::default());
        let (mut run, mut settings, mut recorded_epoch) = ("", None, &Epoch::default());
        for (events, record) in records.iter().enumerate() {
            if let Some(difference) = difference(&record.event, &state, &transcript, recorded_epoch) {
                let step = state.steps() + u64::from(!state.has_open_calls());
                return Self { events, divergence: Some(Divergence { step, difference }), outcome: None };
            }
            state.apply(record);
            match &record.event {
                Event::RunStarted { run: id, .. } => run = id,
                Event::SettingsSaved { settings: saved } => settings = Some(saved),
                _ => {}
            }
            if let Event::EpochStarted(epoch) = &record.event {
                recorded_epoch = epoch;
                let mut today = epoch.clone();
                update(settings, &mut today);
                transcript.apply(&Record { event: Event::EpochStarted(today), at: record.at }, &state);
            } else {
                transcript.apply(record, &state);
            }
        }
        Self { events: records.len(), divergence: None, outcome: Outcome::of(run, &state, &transcript) }
    }
}

impl<C: Send + Sync + 'static> Agent<C> {
    /// Replays a recorded run with this agent's system prompt, tools, policy and rules. No model is asked, and no tool
    /// or guardrail runs. If its rules need a context, use [`Conversation::replay`].
    pub fn replay(&self, records: &[Record]) -> Replay {
        let session = Session::new(AnyContext::new(()), Inbox::default());
        let (id, agent, options) = (String::new(), self.0.clone(), Default::default());
        let spec = RunSpec { id, agent, session, options, family: None, lineage: None };
        // Rules are async, and this thread may be in a runtime already.
        let on_its_own_runtime = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime can be started").block_on(replay(
                &spec,
                records,
                spec.session.context.get::<C>().is_some(),
            ))
        };
        std::thread::scope(|threads| threads.spawn(on_its_own_runtime).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Conversation {
    /// As [`Agent::replay`], with this conversation's context. Its own run is not touched.
    pub async fn replay(&self, records: &[Record]) -> Replay {
        replay(&self.0, records, true).await
    }
}

async fn replay(spec: &RunSpec, records: &[Record], has_context: bool) -> Replay {
    let first = &spec.agent.config;
    let replay = Replay::with(records, |_, epoch| {
        bring_up_to_date(epoch, first.successor(&epoch.agent).as_ref().unwrap_or(first))
    });
    let (events, divergence) = match rejudge::first_difference(spec, &records[..replay.events], has_context).await {
        Ok(None) => return replay,
        Ok(Some(found)) => found,
        Err(error) => (0, Divergence { step: 1, difference: format!("the calls cannot be judged: {error}") }),
    };
    Replay { events, divergence: Some(divergence), outcome: None }
}

fn bring_up_to_date(epoch: &mut Epoch, Config { gate, system, .. }: &Config) {
    epoch.system = gate.secrets.redact(system.to_string());
    // What toolboxes held, or a tool loaded, is known only from the recording.
    let companions: Vec<&str> = gate.tools.iter().flat_map(|tool| &tool.companions).map(Tool::name).collect();
    let is_own = |name: &str| gate.tools.iter().any(|tool| tool.name() == name);
    let recorded = std::mem::take(&mut epoch.tools)
        .into_iter()
        .filter(|tool| companions.contains(&tool.name.as_str()) || (!gate.toolboxes.is_empty() && !is_own(&tool.name)));
    epoch.tools = gate.offered().map(Tool::spec).cloned().chain(recorded).collect();
}

fn difference(event: &Event, state: &State, transcript: &Transcript, recorded: &Epoch) -> Option<String> {
    let wanted = next(state);
    if !comes_from_outside(event, state) && !wanted.iter().any(|effect| can_end_in(effect, event)) {
        let event = one_line(&serde_json::to_string(event).unwrap_or_default(), 120);
        return Some(format!("the loop would now go on with {wanted:?}, and the recording has {event}"));
    }
    match event {
        Event::ModelReplied { request, .. } if *request != transcript.fingerprint() => {
            Some(format!("the request has {}", what_changed(recorded, transcript.epoch())))
        }
        // A reminder of format 1, which was not marked as ours. Like a program's own, it is taken as recorded.
        Event::Checked { verdict: Verdict::Say { text, .. }, .. } if !text.starts_with(NOTICE) => None,
        Event::Checked { verdict, by_program: false, .. } => {
            let folder =
                if let Verdict::Compact(compaction) = verdict { compaction.spill_folder.clone() } else { None };
            let objection =
                REPLY_CHECKS.iter().map(|(_, check)| check(transcript)).find(|today| *today != Verdict::GoOn);
            let today = objection.unwrap_or_else(|| compaction::verdict(transcript, &SpillStore(folder)));
            let both_stop = matches!((&today, verdict), (Verdict::Stop { .. }, Verdict::Stop { .. }));
            let show = |verdict| one_line(&serde_json::to_string(verdict).unwrap_or_default(), 160);
            (today != *verdict && !both_stop).then(|| {
                format!("the checks would now decide {}, and the recording has {}", show(&today), show(verdict))
            })
        }
        _ => None,
    }
}

fn what_changed(recorded: &Epoch, today: &Epoch) -> String {
    let only_in = |one: &Epoch, other: &Epoch| one.tools.iter().find(|tool| !other.tools.contains(tool)).cloned();
    match only_in(today, recorded).or_else(|| only_in(recorded, today)) {
        _ if recorded.system != today.system => "another system prompt".to_owned(),
        Some(tool) => format!("other tools ({} differs)", tool.name),
        None => "other content than the one that was recorded".to_owned(),
    }
}

/// Events that no effect leads to: they are the user's doing.
fn comes_from_outside(event: &Event, state: &State) -> bool {
    match event {
        Event::RunStarted { .. }
        | Event::SettingsSaved { .. }
        | Event::EpochStarted(_)
        | Event::HistoryGiven { .. }
        | Event::CallDeferred { .. }
        | Event::CallReopened { .. }
        | Event::TaskStarted { .. }
        | Event::TaskResumed { .. }
        | Event::Rewound { .. }
        | Event::Halted { .. } => true,
        // An answer can come while the run is paused.
        Event::CallApproved { receipt: Some(_), .. } | Event::CallDeclined { .. } => true,
        Event::CallApproved { call, .. } => state.asking() == Some(call),
        Event::CallFinished { result, .. } => state.asking() == Some(&result.call),
        Event::TaskEnded { .. } => state.asking().is_some(),
        _ => false,
    }
}

fn can_end_in(effect: &Effect, event: &Event) -> bool {
    match (effect, event) {
        (Effect::Check, Event::Checked { .. })
        | (Effect::Ask { .. }, Event::ModelFailed { .. })
        | (Effect::Ask { purpose: Purpose::Step, .. }, Event::ModelReplied { .. })
        | (Effect::Ask { purpose: Purpose::Summary, .. }, Event::Summarized { .. }) => true,
        (Effect::Judge(id) | Effect::Run(id), Event::CallJudged { call, .. })
        | (Effect::Start(id), Event::CallStarted { call, .. }) => id == call,
        (Effect::Judge(id) | Effect::Run(id) | Effect::Skip(id, _), Event::CallFinished { result, .. }) => {
            *id == result.call
        }
        (Effect::End(wanted), Event::TaskEnded { ending, .. }) => wanted == ending,
        _ => false,
    }
}
