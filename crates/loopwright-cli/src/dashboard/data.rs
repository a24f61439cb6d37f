//! Runs as JSON for the page.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use loopwright::model::Request;
use loopwright::{Event, Journal, Record, RunInfo, Transcript};
use serde_json::{Value, json};

use crate::commands::stored;
use crate::stop::Result;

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

/// For each of these steps, its request and its calls' changes to files. A request is given as what it adds to the
/// one before it in the list, because all of them whole would grow with the square of the run.
pub fn steps(journal: &Journal, records: &[Record], wanted: RangeInclusive<u64>) -> Vec<Value> {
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
        steps.push(
            json!({"step": step, "head": new_head, "kept": kept, "added": request.messages[kept..], "diffs": {}}),
        );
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
                steps[(step - first) as usize]["diffs"][&result.call] = diffs.collect();
            }
            _ => {}
        }
    }
    steps
}
