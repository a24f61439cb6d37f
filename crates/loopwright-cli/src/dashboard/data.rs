//! Runs as JSON for the page.

use std::ops::RangeInclusive;
use std::sync::Arc;

use loopwright::journal::{CallRecord, Calls, FileChange, Questions};
use loopwright::model::Request;
use loopwright::{Event, Journal, Message, Record, Transcript};
use loopwright_config::{Error, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::trace::{figures, file_changes};

/// A run with the events of its last `steps` steps, and likewise the sub-agents that worked in that time.
pub fn run(journal: &Journal, id: &str, steps: u64) -> Result<Value> {
    let (mut run, records) = (figures::run_json(journal, &journal.run(id)?)?, journal.tail(id, steps)?);
    let since = records.first().map_or(0, |record| record.at);
    let children = journal.children(id)?.into_iter().filter(|child| child.updated >= since || child.status.is_none());
    run["children"] = children.map(|child| self::run(journal, &child.id, steps)).collect::<Result<_>>()?;
    if run["parent"].is_null() {
        run["forks"] = journal.forks(id)?.into_iter().map(|fork| fork.id).collect();
    } else if let Some(Event::RunStarted { parent: Some(parent), .. }) =
        journal.records(id)?.first().map(|record| &record.event)
    {
        run["agent"] = json!(parent.agent);
    }
    if run["is_waiting"] == true {
        run["waiting"] = json!(Questions::of(&journal.records(id)?).waiting());
    }
    run["calls"] = json!(calls(&records));
    // The results are with their calls.
    run["records"] =
        records.iter().filter(|it| !matches!(it.event, Event::CallFinished { .. })).map(|it| json!(it)).collect();
    Ok(run)
}

/// For each step, its calls as they ran, with their times and results.
fn calls(records: &[Record]) -> Vec<Vec<Value>> {
    let (mut calls, mut steps) = (Calls::default(), Vec::<Vec<Value>>::new());
    for record in records {
        let shown = |known: &CallRecord| {
            let (call, end) = (known.call(), known.result.as_ref().map(|_| record.at));
            let requested = known.rewritten.as_ref().map(|_| &known.requested.arguments);
            json!({
                "id": call.id, "name": call.name, "arguments": call.arguments, "requested": requested,
                "start": known.started.or(end), "end": end, "result": known.result,
            })
        };
        if let Some(changed) = calls.apply(record).map(shown) {
            let mut step = steps.iter_mut().rev().flatten();
            step.find(|call| call["id"] == changed["id"]).into_iter().for_each(|call| call.clone_from(&changed));
        } else if matches!(record.event, Event::ModelReplied { .. }) {
            steps.push(calls.latest().iter().map(shown).collect());
        }
    }
    steps
}

/// A step's request, as what it adds to the one before. All of them whole would grow with the square of the run.
#[derive(Serialize)]
pub struct Step {
    /// The system text and the tools, if they have changed.
    head: Option<Value>,
    /// How many messages of the request before come first.
    kept: usize,
    added: Vec<Arc<Message>>,
    /// By call, its changes to files.
    diffs: Map<String, Value>,
}

/// What the page shows of a step at first: no more for a late step than for an early one.
pub fn step(journal: &Journal, id: &str, number: u64) -> Result<Value> {
    let mut steps = steps(journal, &journal.records(id)?, number.saturating_sub(1)..=number);
    let (step, before) = match (steps.pop(), steps.pop()) {
        (Some(step), before) if before.is_some() || number == 1 => (step, before),
        _ => return Err(Error::usage(format!("run {id} has no step {number}"))),
    };
    let (is_new_head, head) = (step.head.is_some(), step.head.or(before.and_then(|before| before.head)));
    Ok(json!({"head": head, "isNewHead": is_new_head, "kept": step.kept, "added": step.added, "diffs": step.diffs}))
}

/// All messages of a step's request.
pub fn messages(journal: &Journal, id: &str, number: u64) -> Result<Value> {
    Ok(json!(steps(journal, &journal.records(id)?, number..=number).pop().map(|step| step.added).unwrap_or_default()))
}

/// The first of these steps has all of its request.
pub fn steps(journal: &Journal, records: &[Record], wanted: RangeInclusive<u64>) -> Vec<Step> {
    let (mut steps, mut before) = (Vec::new(), None::<Request>);
    Transcript::before_each_step(records, |step, transcript| {
        if !wanted.contains(&step) {
            return;
        }
        let request = transcript.request();
        let head = |request: &Request| json!({"system": request.system_text(), "tools": request.tools});
        let earlier = before.iter().flat_map(|before| &before.messages);
        let kept = earlier.zip(&request.messages).take_while(|(old, new)| Arc::ptr_eq(old, new) || old == new).count();
        let new_head = Some(head(&request)).filter(|now| before.as_ref().is_none_or(|before| head(before) != *now));
        steps.push(Step { head: new_head, kept, added: request.messages[kept..].to_vec(), diffs: Map::new() });
        before = Some(request);
    });

    for known in Calls::all(records).iter().filter(|known| wanted.contains(&known.step)) {
        let diff = |change: FileChange| json!({"path": change.path.to_string_lossy(), "diff": change.diff()});
        let diffs = file_changes(journal, known).into_iter().map(diff).collect();
        steps[(known.step - wanted.start().max(&1)) as usize].diffs.insert(known.call().id.clone(), diffs);
    }
    steps
}
