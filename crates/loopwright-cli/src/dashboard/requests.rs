//! The requests of a run, as the loop held them.

use std::sync::Arc;

use loopwright::journal::AgentRun;
use loopwright::model::Request;
use loopwright::{Event, Record, Transcript};
use loopwright_config::{Error, Result, SavedSettings};
use serde_json::{Value, json};

use super::open::OpenRun;

/// How many of the first messages are those of the request before.
fn kept(request: &Request, before: Option<&Request>) -> usize {
    let earlier = before.iter().flat_map(|before| &before.messages);
    earlier.zip(&request.messages).take_while(|(old, new)| Arc::ptr_eq(old, new) || old == new).count()
}

fn head(request: &Request) -> Value {
    json!({"system": request.system_text(), "tools": request.tools})
}

fn is_of_a_request((_, record): &(i64, Record)) -> bool {
    matches!(record.event, Event::ModelReplied { .. } | Event::ModelFailed { .. } | Event::Summarized { .. })
}

fn ensure_a_request_at(agent: &AgentRun, place: usize) -> Result<()> {
    let found = agent.events.get(place).filter(|event| is_of_a_request(event));
    found.map(drop).ok_or_else(|| Error::usage(format!("run {} has no such request", agent.info.id)))
}

/// The request that led to the event at `place`.
pub fn one(agent: &AgentRun, place: usize) -> Result<Value> {
    ensure_a_request_at(agent, place)?;
    let (earlier, mut requests) = (agent.events[..place].iter().rposition(is_of_a_request), Vec::new());
    Transcript::before_each_request(agent.records().take(place + 1), |this, purpose, transcript| {
        requests.extend((Some(this) >= earlier).then(|| transcript.request_for(purpose)));
    });
    let request = requests.pop().unwrap_or_default();
    Ok(json!({"head": head(&request), "kept": kept(&request, requests.last()), "messages": request.messages}))
}

/// Each request as what it adds to the one before. All of them whole would grow with the square of the run.
pub fn all(agent: &AgentRun) -> Value {
    let (mut all, mut before) = (Vec::new(), None::<Request>);
    Transcript::before_each_request(agent.records(), |place, purpose, transcript| {
        let request = transcript.request_for(purpose);
        let kept = kept(&request, before.as_ref());
        let has_this_head =
            |before: &Request| before.system_text() == request.system_text() && before.tools == request.tools;
        let head = (!before.as_ref().is_some_and(has_this_head)).then(|| head(&request));
        all.push(json!({"place": place, "head": head, "kept": kept, "added": request.messages[kept..]}));
        before = Some(request);
    });
    all.into()
}

/// The events before a request, and the settings that the main agent had by then.
pub fn what_led_to(run: &OpenRun, agent: usize, place: usize) -> Result<(Vec<Record>, SavedSettings)> {
    let agent = &run.tree.agents()[agent];
    ensure_a_request_at(agent, place)?;
    let (mut events, mut parent) = (run.main().events.clone(), run.main().info.parent.clone());
    while let Some(id) = parent {
        (events, parent) = (run.journal.numbered(&id)?, run.journal.run(&id)?.parent);
    }
    let by_then = events.into_iter().take_while(|(id, _)| *id < agent.events[place].0).map(|(_, record)| record);
    Ok((agent.records().take(place).cloned().collect(), SavedSettings::of(&by_then.collect::<Vec<_>>())))
}
