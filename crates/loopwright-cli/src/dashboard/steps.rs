//! A run's events, grouped into steps.

use std::collections::HashMap;

use loopwright::core::{Millis, State};
use loopwright::journal::{AgentRun, CallRecord, Calls, RunTree};
use loopwright::process::Colours;
use loopwright::text::one_line;
use loopwright::{Call, Ending, Event, Inbox, Part, Verdict};
use serde_json::{Value, json};

use super::open::OpenRun;
use super::{markdown, summary};
use crate::trace::{call_title, compacted};

pub const STEPS_ON_A_PAGE: usize = 50;
const LONGEST_TITLE: usize = 160;

/// A reply with its calls, and what led up to it. The last may have no reply yet. Events are named by their places.
#[derive(Default)]
pub struct Step {
    before: Vec<usize>,
    reply: Option<usize>,
    calls: Vec<StepCall>,
    /// Each end of a task, with the problem that it had.
    endings: Vec<(usize, Option<String>)>,
    last: usize,
}

struct StepCall {
    known: CallRecord,
    finished: Option<usize>,
    /// The ids of the sub-agents that it started.
    children: Vec<String>,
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
                Event::TaskEnded { ending, .. } => {
                    step.endings.push((place, summary::outcome("", ending.clone(), &state).problem()));
                }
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
            // The same call again has a sub-agent go on.
            let same =
                unfinished.iter().rfind(|(first, _)| (&first.name, &first.arguments) == (&own.name, &own.arguments));
            call.children = same.map(|(_, children)| children.clone()).unwrap_or_default();
        }
    }
}

fn is_a_note(event: &Event) -> bool {
    matches!(
        event,
        Event::TaskStarted { .. }
            | Event::ModelFailed { .. }
            | Event::Summarized { .. }
            | Event::Checked { verdict: Verdict::Say { .. } | Verdict::Compact(_), .. }
    )
}

/// The file, the command or whatever else a call is about.
pub fn subject(call: &Call) -> String {
    one_line(call_title(call).strip_prefix(&call.name).unwrap_or_default(), LONGEST_TITLE)
}

pub fn outline(run: &OpenRun) -> Value {
    let lines = |(place, agent): (usize, &AgentRun)| {
        (agent.info.id.clone(), run.steps(place).iter().map(|step| line(agent, step)).collect())
    };
    Value::Object(run.tree.agents().iter().enumerate().map(lines).collect())
}

fn line(agent: &AgentRun, step: &Step) -> Value {
    let at = |place: usize| -> Millis { agent.events[place].1.at };
    let call = |StepCall { known, finished, children }: &StepCall| {
        json!({
            "tool": known.call().name, "subject": subject(known.call()), "start": known.started, "end": finished.map(at),
            "status": known.result.as_ref().map(|result| result.status), "children": children,
        })
    };
    let (mut tasks, mut failures) = (Vec::new(), Vec::new());
    for place in step.before.iter().copied() {
        match &agent.events[place].1.event {
            Event::TaskStarted { text, .. } => tasks.push(one_line(text, LONGEST_TITLE)),
            Event::ModelFailed { failure, .. } => {
                let text = one_line(&failure.message, LONGEST_TITLE);
                failures.push(json!({"start": at(place.saturating_sub(1)), "end": at(place), "text": text}));
            }
            _ => {}
        }
    }
    let calls: Vec<Value> = step.calls.iter().map(call).collect();
    let mut line = json!({"version": agent.events[step.last].0, "tasks": tasks, "failures": failures, "calls": calls});
    if let Some(place) = step.reply
        && let Event::ModelReplied { parts, charge, millis, window, .. } = &agent.events[place].1.event
    {
        line["reply"] = json!({
            "start": at(place).saturating_sub(*millis), "end": at(place), "tokens": charge.tokens,
            "cost_usd": charge.cost_usd, "window": window, "text": one_line(&Part::text_of(parts), LONGEST_TITLE),
        });
    }
    line
}

pub fn page(run: &OpenRun, agent: usize, page: usize) -> Value {
    let steps = run.steps(agent).chunks(STEPS_ON_A_PAGE).nth(page).unwrap_or_default();
    steps.iter().map(|step| whole(&run.tree.agents()[agent], step)).collect()
}

fn whole(agent: &AgentRun, step: &Step) -> Value {
    let ending = |(place, problem): &(usize, Option<String>)| match &agent.events[*place].1.event {
        Event::TaskEnded { ending, text, .. } => {
            let reply = step.reply.map(|reply| &agent.events[reply].1.event);
            let is_the_reply =
                matches!(reply, Some(Event::ModelReplied { parts, .. }) if Part::text_of(parts).trim() == text);
            json!({"status": ending.status(), "problem": problem, "text": (!is_the_reply).then(|| markdown::tokens(text))})
        }
        _ => Value::Null,
    };
    json!({
        "before": step.before.iter().map(|place| event(agent, *place)).collect::<Value>(),
        "reply": step.reply.map(|place| event(agent, place)),
        "calls": step.calls.iter().map(|call| whole_call(agent, call)).collect::<Value>(),
        "endings": step.endings.iter().map(ending).collect::<Value>(),
    })
}

/// One that has a `place` came of a request.
fn event(agent: &AgentRun, place: usize) -> Value {
    let record = &agent.events[place].1;
    match &record.event {
        Event::TaskStarted { text, images, .. } => {
            json!({"kind": "task", "label": "Task", "text": text, "images": images})
        }
        Event::Checked { verdict: Verdict::Say { about, text }, .. } if about == Inbox::FROM_THE_USER => {
            json!({"kind": "task", "label": "Message", "text": text})
        }
        Event::Checked { verdict: Verdict::Say { about, text }, .. } => {
            json!({"kind": "note", "label": format!("Told the model: {about}"), "text": text})
        }
        Event::Checked { verdict: Verdict::Compact(compaction), .. } => {
            json!({"kind": "note", "label": "Compaction", "text": compacted(compaction)})
        }
        Event::Summarized { summary, .. } => {
            json!({"kind": "note", "label": "Summary", "text": summary.as_deref().unwrap_or("It was of no use."), "place": place})
        }
        Event::ModelFailed { model, failure, .. } => {
            json!({"kind": "failure", "label": format!("Failed request to {model}"), "text": failure.message, "place": place})
        }
        Event::ModelReplied { parts, finish, repairs, charge, millis, window, .. } => {
            let thoughts = parts
                .iter()
                .filter_map(|part| if let Part::Thought { text, .. } = part { Some(&**text) } else { None });
            json!({
                "place": place, "at": record.at, "millis": millis, "window": window, "finish": finish, "repairs": repairs,
                "model": charge.model, "tokens": charge.tokens, "cost_usd": charge.cost_usd,
                "thought": markdown::tokens(&thoughts.collect::<Vec<_>>().join("\n\n")),
                "text": markdown::tokens(&Part::text_of(parts)),
            })
        }
        _ => Value::Null,
    }
}

fn whole_call(agent: &AgentRun, StepCall { known, finished, children }: &StepCall) -> Value {
    let (call, finished) = (known.call(), finished.map(|place| &agent.events[place].1));
    let mut json = json!({
        "id": call.id, "tool": call.name, "subject": subject(call), "arguments": call.arguments,
        "requested": known.rewritten.as_ref().map(|_| &known.requested.arguments),
        "question": known.question, "receipt": known.receipt, "result": known.result, "children": children,
        "millis": known.started.zip(finished).map(|(start, end)| end.at.saturating_sub(start)),
        "has_started": known.started.is_some(),
    });
    if let Some(Event::CallFinished { result, warnings, memo, .. }) = finished.map(|record| &record.event) {
        json["warnings"] = json!(warnings);
        json["coloured"] = Colours::put_back(&result.text, memo).into();
        json["answer"] = json!((!children.is_empty()).then(|| markdown::tokens(&result.text)));
    }
    json
}
