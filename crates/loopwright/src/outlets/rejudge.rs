//! The gate's part of a replay: would today's tools, policy and rules treat each recorded call as they did?

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use loopwright_core::{Access, CallStatus, Event, Record};
use tokio::sync::mpsc::unbounded_channel;
use tokio_util::sync::CancellationToken;

use crate::base::error::Result;
use crate::model::Absent;
use crate::records::calls::CallRecord;
use crate::records::journal::{Journal, RunLog};
use crate::records::transcript::Transcript;
use crate::run::budget::Budget;
use crate::run::executor::Executor;
use crate::run::held::Run;
use crate::run::invocation::{Invocation, RunSpec};
use crate::run::tree::Tree;
use crate::seams::gate::Refusal;
use crate::seams::policy::Mode;

/// A rule that waits for something of the caller's, which is itself waiting for the replay, must not hang it.
const LONGEST_JUDGEMENT: Duration = Duration::from_secs(20);

/// The first place where today's code parts from a recording.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Divergence {
    /// The step, counted from 1.
    pub step: u64,
    /// What differs.
    pub difference: String,
}

impl fmt::Display for Divergence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "step {} differs: {}", self.step, self.difference)
    }
}

#[derive(PartialEq)]
enum Treatment {
    Runs,
    Asks,
    Denied,
}

/// The first call that today's gate treats differently, with the place of its event. Guardrails are not asked, because
/// a hook can do anything.
pub(super) async fn first_difference(
    spec: &RunSpec,
    records: &[Record],
    has_context: bool,
) -> Result<Option<(usize, Divergence)>> {
    let journal = Journal::in_memory()?;
    let mut run = Run::new(RunLog::unheld(&journal, "replay", "replay"), Default::default(), Arc::default());
    let (mut executor, mut has_approvals, mut switched) = (None::<(Executor, bool)>, false, None::<Mode>);
    for (place, record) in records.iter().enumerate() {
        if let Some((call, recorded)) = first_judgement(&record.event, &run.transcript) {
            if !executor.as_ref().is_some_and(|(executor, _)| executor.is_in_charge(&run.transcript)) {
                executor = Some(gate_only(spec, &journal, &run).await?);
            }
            let (executor, has_guardrails) = executor.as_ref().expect("just made");
            switched.inspect(|mode| executor.invocation.tree.mode_switch.set(*mode));
            // A switch is recorded a little after it is made.
            let next_note = records[place..].iter().find(|later| later.event.memo().is_some());
            let difference = if next_note.is_some_and(|later| Mode::switched_by(&later.event).is_some()) {
                None
            } else if executor.invocation.config().gate_needs_context && !has_context {
                Some("cannot be judged without a context; replay it with `Conversation::replay`".to_owned())
            } else {
                let today = today(&call, executor, &run.transcript).await;
                let by_guardrail =
                    matches!(&record.event, Event::CallJudged { question: Some(asked), .. } if asked.by_guardrail);
                // An "always" may have spared a question, and a guardrail may have asked or denied.
                let is_explained = match (&recorded, &today) {
                    (Treatment::Runs, Some(Treatment::Asks)) => has_approvals,
                    (Treatment::Asks, Some(Treatment::Runs)) => *has_guardrails && by_guardrail,
                    (Treatment::Denied, _) => *has_guardrails,
                    _ => false,
                };
                today.filter(|today| *today != recorded && !is_explained).map(|today| describe(&today, &recorded))
            };
            if let Some(difference) = difference {
                let difference = format!("the call of {} {difference}", call.requested.name);
                return Ok(Some((place, Divergence { step: call.step, difference })));
            }
        }
        has_approvals |= matches!(record.event, Event::CallApproved { .. });
        switched = Mode::switched_by(&record.event).or(switched);
        if matches!(record.event, Event::TaskEnded { .. }) && switched.take().is_some() {
            executor = None;
        }
        run.state.apply(record);
        Arc::make_mut(&mut run.transcript).apply(record, &run.state);
    }
    Ok(None)
}

/// The call, with the arguments that were judged, if this event is the gate's first word on it.
fn first_judgement(event: &Event, transcript: &Transcript) -> Option<(CallRecord, Treatment)> {
    let (id, edited, treatment) = match event {
        Event::CallJudged { call, question: None, arguments, .. } => (call, arguments.clone(), Treatment::Runs),
        Event::CallJudged { call, arguments, .. } => (call, arguments.clone(), Treatment::Asks),
        Event::CallFinished { result, .. } if result.status == CallStatus::Denied => {
            (&result.call, None, Treatment::Denied)
        }
        _ => return None,
    };
    let call = transcript.calls().get(id).filter(|call| call.times_asked == 0 && call.started.is_none())?;
    Some((CallRecord { edited, ..call.clone() }, treatment))
}

/// `None` if the call cannot be judged here, as when its file is gone.
async fn today(call: &CallRecord, executor: &Executor, transcript: &Transcript) -> Option<Treatment> {
    let scope = executor.scope(&call.requested.id, Access::default(), transcript);
    match tokio::time::timeout(LONGEST_JUDGEMENT, executor.gate.judge(call, transcript.grants(), &scope)).await {
        Ok(Ok(Event::CallJudged { question: None, .. })) => Some(Treatment::Runs),
        Ok(Ok(_)) => Some(Treatment::Asks),
        Ok(Err(Refusal(CallStatus::Denied, _))) | Err(_) => Some(Treatment::Denied),
        Ok(Err(_)) => None,
    }
}

fn describe(today: &Treatment, recorded: &Treatment) -> String {
    let words = |treatment: &Treatment| match treatment {
        Treatment::Runs => "run with no question",
        Treatment::Asks => "asked about",
        Treatment::Denied => "denied",
    };
    format!("would now be {}, and in the recording it was {}", words(today), words(recorded))
}

/// An executor that can reach no model and run no guardrail, and whether the agent has any guardrails.
async fn gate_only(spec: &RunSpec, journal: &Journal, run: &Run) -> Result<(Executor, bool)> {
    let mut spec = spec.in_force(&run.transcript, false)?;
    let config = Arc::make_mut(&mut spec.agent.config);
    let has_guardrails = !std::mem::take(&mut config.gate.guardrails).is_empty();
    config.models = vec![Arc::new(Absent)];
    (config.wrappers, spec.agent.journal) = (Vec::new(), journal.clone());
    if !config.gate_needs_context {
        config.gate.toolboxes.clear();
    }
    let tree = Tree::new(Budget::new(config.limits, None), Vec::new(), &unbounded_channel().0, Default::default());
    let invocation =
        Invocation { spec, tree, family: run.log.family().to_owned(), mailbox: None, cancel: CancellationToken::new() };
    Ok((Executor::new(Arc::new(invocation), run, CancellationToken::new()).await?, has_guardrails))
}
