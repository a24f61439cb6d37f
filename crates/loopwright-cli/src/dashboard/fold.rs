//! A run's events, grouped into steps.

use std::collections::HashMap;

use loopwright::core::State;
use loopwright::journal::{CallRecord, Calls, RunTree};
use loopwright::{Call, Ending, Event, Outcome, Verdict};

/// A reply with its calls, and what led up to it. The last may have no reply yet. Events are named by their places.
#[derive(Default)]
pub struct Step {
    pub before: Vec<usize>,
    pub reply: Option<usize>,
    pub calls: Vec<StepCall>,
    /// Each end of a task, with the problem that it had.
    pub endings: Vec<(usize, Option<String>)>,
    pub last: usize,
}

pub struct StepCall {
    pub known: CallRecord,
    pub finished: Option<usize>,
    /// The ids of the sub-agents that it started.
    pub children: Vec<String>,
}

impl Step {
    pub fn all(tree: &RunTree, agent: usize) -> Vec<Self> {
        let (mut steps, mut calls, mut state) = (Vec::<Self>::new(), Calls::default(), State::default());
        for (place, record) in tree.agents()[agent].records().enumerate() {
            state.apply(record);
            if let Some(known) = calls.apply(record) {
                let step = &mut steps[known.step as usize - 1];
                for call in step.calls.iter_mut().filter(|call| call.known.requested.id == known.requested.id) {
                    (call.known, call.finished) = (known.clone(), known.result.as_ref().map(|_| place));
                }
                step.last = place;
                continue;
            }
            let is_reply = matches!(record.event, Event::ModelReplied { .. });
            let leads_on = is_reply || is_a_note(&record.event);
            if leads_on && steps.last().is_none_or(|step| step.reply.is_some()) {
                steps.push(Self::default());
            }
            let Some(step) = steps.last_mut() else { continue };
            match &record.event {
                Event::ModelReplied { .. } => {
                    let new =
                        |known: &CallRecord| StepCall { known: known.clone(), finished: None, children: Vec::new() };
                    (step.reply, step.calls) = (Some(place), calls.latest().iter().map(new).collect());
                }
                Event::TaskEnded { ending: Ending::Waiting { .. }, .. } => {}
                Event::TaskEnded { ending, .. } => step.endings.push((place, problem(ending, &state))),
                event if is_a_note(event) => step.before.push(place),
                _ => continue,
            }
            step.last = place;
        }
        link_children(&mut steps, tree, agent);
        steps
    }
}

fn link_children(steps: &mut [Step], tree: &RunTree, agent: usize) {
    let mut by_call = HashMap::<&str, Vec<String>>::new();
    for (child, origin) in tree.agents().iter().filter_map(|child| Some((child, child.origin.as_ref()?))) {
        if origin.parent == agent {
            by_call.entry(&origin.call).or_default().push(child.info.id.clone());
        }
    }
    let mut unfinished: Vec<(Call, Vec<String>)> = Vec::new();
    for call in steps.iter_mut().flat_map(|step| &mut step.calls) {
        let own = call.known.call();
        if let Some(children) = by_call.remove(&*own.id) {
            unfinished.push((own.clone(), children.clone()));
            call.children = children;
        } else if call.known.started.is_some() {
            // A call that repeats an earlier one resumes the sub-agents of that one.
            let same =
                unfinished.iter().rfind(|(first, _)| (&first.name, &first.arguments) == (&own.name, &own.arguments));
            call.children = same.map(|(_, children)| children.clone()).unwrap_or_default();
        }
    }
}

/// Whether the event is shown before the reply of its step.
fn is_a_note(event: &Event) -> bool {
    matches!(
        event,
        Event::TaskStarted { .. }
            | Event::ModelFailed { .. }
            | Event::Summarized { .. }
            | Event::Checked { verdict: Verdict::Say { .. } | Verdict::Compact(_), .. }
    )
}

/// Why a task ended without an answer. To wait for the user is no problem.
pub fn problem(ending: &Ending, state: &State) -> Option<String> {
    outcome("", ending.clone(), state).problem().filter(|_| !matches!(ending, Ending::Waiting { .. }))
}

/// An outcome with just the fields that name its problem and the command that goes on.
pub fn outcome(run: &str, ending: Ending, state: &State) -> Outcome {
    let (steps, bill, millis, limits) = (state.task_steps(), state.bill().clone(), state.worked(), state.limits());
    Outcome {
        run: run.to_owned(),
        ending,
        cause: None,
        text: String::new(),
        steps,
        bill,
        millis,
        limits,
        denied: Vec::new(),
    }
}
