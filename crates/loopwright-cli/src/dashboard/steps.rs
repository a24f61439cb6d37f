//! Steps for the page: a line for each, and some of them whole.

use loopwright::core::Millis;
use loopwright::journal::AgentRun;
use loopwright::process::Colours;
use loopwright::text::one_line;
use loopwright::{Call, Event, Inbox, Part, Verdict};
use serde_json::{Value, json};

use super::fold::{Step, StepCall};
use super::markdown;
use super::open::OpenRun;
use crate::trace::{call_title, compacted};

pub const STEPS_ON_A_PAGE: usize = 50;
const LONGEST_TITLE: usize = 160;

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
    let version = format!("{}-{}", agent.events[step.last].0, at(step.last));
    let mut line = json!({"version": version, "tasks": tasks, "failures": failures, "calls": calls});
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

/// An event that came of a request has its `place`, by which the page asks for that request.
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
