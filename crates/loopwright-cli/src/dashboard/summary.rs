//! Where a run stands: its figures, its sub-agents, its questions, and how it ended.

use loopwright::core::{Bill, Charge, State};
use loopwright::journal::{AgentRun, Evidence, Questions};
use loopwright::text::one_line;
use loopwright::{Ending, Event, Outcome, Record, Status};
use loopwright_config::{Result, SavedSettings};
use serde_json::{Value, json};

use super::fold::outcome;
use super::markdown;
use super::open::OpenRun;
use crate::report::resume_command;
use crate::trace::figures::run_json;

/// A prompt can hold whole files. Its step shows all of it.
const LONGEST_PROMPT: usize = 4_000;

pub fn summary(run: &OpenRun) -> Result<Value> {
    let (main, mut summary) = (run.main(), agent(run, 0)?);
    summary["version"] = run.tree.version().into();
    summary["waiting"] = waiting(run)?.into();
    summary["go_on"] = json!(go_on(main, summary["status"] == "unfinished"));
    summary["forked_from"] = forked_from(main);
    summary["is_rewound"] = was_just_rewound(main).into();
    if main.info.parent.is_none() {
        let forks = run.journal.forks(&main.info.id)?;
        summary["forks"] = forks.into_iter().map(|fork| fork.id).collect();
    }
    Ok(summary)
}

fn agent(run: &OpenRun, place: usize) -> Result<Value> {
    let agents = run.tree.agents();
    let (own, mut json) = (&agents[place], run_json(&run.journal, &agents[place].info)?);
    let is_its_child = |child: &usize| agents[*child].origin.as_ref().is_some_and(|origin| origin.parent == place);
    json["children"] =
        (place..agents.len()).filter(is_its_child).map(|child| agent(run, child)).collect::<Result<_>>()?;
    json["name"] = own.name().into();
    json["step"] = own.origin.as_ref().map(|origin| origin.step).into();
    json["models"] = models(own).into();
    json["problem"] = stop(own).filter(|stop| stop.status() != Status::Waiting).and_then(|stop| stop.problem()).into();
    Ok(json)
}

/// The models that have replied, or else the one that was chosen. A fork's shared steps do not count.
fn models(agent: &AgentRun) -> Vec<&str> {
    let (mut models, mut first) = (Vec::new(), None);
    for record in agent.records() {
        match &record.event {
            Event::ModelReplied { charge, .. } if !models.contains(&&*charge.model) => models.push(&*charge.model),
            Event::RunStarted { .. } => models.clear(),
            Event::EpochStarted(epoch) => first = epoch.models.first().map(|model| &*model.name),
            _ => {}
        }
    }
    if models.is_empty() { Vec::from_iter(first) } else { models }
}

/// How the latest task ended, if that was without an answer.
fn stop(agent: &AgentRun) -> Option<Outcome> {
    agent.info.status.filter(|status| *status != Status::Answered)?;
    let ending = agent.records().rev().find_map(|record| match &record.event {
        Event::TaskEnded { ending, .. } => Some(ending.clone()),
        _ => None,
    })?;
    Some(outcome(&agent.info.id, ending, &State::fold(agent.records())))
}

/// Whether this command made the run, and so can go on with it.
pub fn is_ours(agent: &AgentRun) -> bool {
    let has_our_settings = |record: &Record| match &record.event {
        Event::SettingsSaved { settings } => SavedSettings::read(settings).is_some(),
        _ => false,
    };
    agent.records().any(has_our_settings)
}

fn go_on(main: &AgentRun, is_unfinished: bool) -> Option<String> {
    let command = match stop(main) {
        Some(stop) => resume_command(&stop),
        None if is_unfinished => format!("loopwright resume {}", main.info.id),
        None => return None,
    };
    is_ours(main).then_some(command)
}

/// A sub-agent's question is its own while it is open at a terminal, and the main agent's once that has paused.
fn waiting(run: &OpenRun) -> Result<Vec<Value>> {
    let mut waiting = Vec::new();
    for agent in run.tree.agents().iter().filter(|agent| agent.info.is_waiting) {
        let is_live = run.journal.is_live(&agent.info.id)?;
        for pending in Questions::of(agent.records()).waiting() {
            if is_live || agent.info.parent.is_none() {
                let asker = pending.question.asker.as_ref().map(|asker| &*asker.agent).or(agent.name());
                waiting.push(json!({
                    "run": agent.info.id, "call": pending.call, "question": pending.question, "asker": asker,
                    "is_live": is_live, "is_deferred": pending.is_deferred,
                }));
            }
        }
    }
    Ok(waiting)
}

fn forked_from(main: &AgentRun) -> Value {
    let (mut origin, mut source, mut steps) = (Value::Null, None, 0);
    for record in main.records() {
        match &record.event {
            Event::RunStarted { run, .. } => {
                origin = json!(source.replace(run).map(|id| json!({"id": id, "step": steps})))
            }
            Event::ModelReplied { .. } => steps += 1,
            _ => {}
        }
    }
    origin
}

fn was_just_rewound(main: &AgentRun) -> bool {
    main.records().next_back().is_some_and(|last| matches!(last.event, Event::Rewound { .. }))
}

/// Each task's prompt, answer, and first and last step.
pub fn tasks(main: &AgentRun) -> Value {
    let (mut tasks, mut steps) = (Vec::<Value>::new(), 0);
    for record in main.records() {
        match (&record.event, tasks.last_mut()) {
            (Event::TaskStarted { text, .. }, _) => {
                let prompt = loopwright::text::clip(text, LONGEST_PROMPT, |bytes| format!("{bytes} bytes left out"));
                tasks.push(json!({"from": steps + 1, "to": steps, "title": one_line(text, 80), "prompt": prompt}));
            }
            (Event::ModelReplied { .. }, task) => {
                steps += 1;
                task.into_iter().for_each(|task| task["to"] = steps.into());
            }
            (Event::TaskResumed { .. }, Some(task)) => task["answer"] = Value::Null,
            (Event::TaskEnded { ending: Ending::Answered, text, .. }, Some(task)) => {
                task["answer"] = markdown::tokens(text)
            }
            _ => {}
        }
    }
    tasks.into()
}

pub fn last_check(run: &OpenRun) -> Result<Value> {
    let is_a_command =
        |record: &Record| matches!(&record.event, Event::CallJudged { access, .. } if access.runs.is_some());
    // Looking for a check reads the changes of every call, which a run with no command can skip.
    if !run.tree.agents().iter().flat_map(AgentRun::records).any(is_a_command) {
        return Ok(Value::Null);
    }
    Ok(json!(Evidence::among(&run.journal, &run.main().info.id, &run.main().events)?.last_check))
}

/// What each agent spent on each model. It leaves out what a fork inherited, and what a rewind took back.
pub fn bill(run: &OpenRun) -> Value {
    let is_a_start = |(_, record): &&(i64, Record)| matches!(record.event, Event::RunStarted { .. });
    let (start, mut bill) = (run.main().events.iter().rfind(is_a_start).map(|(id, _)| *id), Bill::default());
    for agent in run.tree.agents() {
        // The end of a task repeats what its sub-agents spent.
        let own =
            agent.events.iter().filter(|(id, it)| Some(*id) > start && !matches!(it.event, Event::TaskEnded { .. }));
        for charge in own.flat_map(|(_, record)| record.event.charges()) {
            bill.add(&Charge { agent: charge.agent.clone().or(agent.name().map(str::to_owned)), ..charge.clone() });
        }
    }
    json!(bill)
}
