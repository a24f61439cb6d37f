//! Runs as JSON for the page.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use loopwright::journal::RunInfo;
use loopwright::model::Request;
use loopwright::{Event, Journal, Message, Record, Transcript};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::commands::stored;
use crate::stop::{Result, Stop};

pub fn glance(journal: &Journal, run: &RunInfo) -> Result<Value> {
    let mut glance = json!(run);
    glance["status"] = stored::status(journal, run)?.into();
    Ok(glance)
}

/// A run with the events of its last `steps` steps, and likewise the sub-agents that worked in that time.
pub fn run(journal: &Journal, id: &str, steps: u64) -> Result<Value> {
    let (mut run, records) = (glance(journal, &journal.run(id)?)?, journal.tail(id, steps)?);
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
    run["records"] = json!(records);
    Ok(run)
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
        _ => return Err(Stop::usage(format!("run {id} has no step {number}"))),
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

    let (mut step, mut started, first) = (0, HashMap::new(), *wanted.start().max(&1));
    for record in records {
        match &record.event {
            Event::ModelReplied { .. } => step += 1,
            Event::CallStarted { call, snapshot: Some(before) } => drop(started.insert(call, before)),
            Event::CallFinished { result, snapshot: Some(after), .. } if wanted.contains(&step) => {
                let changes = started.remove(&result.call).and_then(|before| journal.file_changes(before, after).ok());
                let diffs = changes
                    .into_iter()
                    .flatten()
                    .map(|change| json!({"path": change.path.to_string_lossy(), "diff": change.diff()}));
                steps[(step - first) as usize].diffs.insert(result.call.clone(), diffs.collect());
            }
            _ => {}
        }
    }
    steps
}
