//! Repair of a reply: what is unambiguous is mended, and the rest becomes an error that the model reads.
//!
//! It happens before the reply is recorded, so what the gate judges and the user approves is what runs.

mod arguments;
mod coerce;
mod literal;
mod names;
mod prose;
mod text_calls;

use std::collections::HashSet;

use async_trait::async_trait;
use loopwright_core::{Call, Failure, Finish, Part, ToolSpec};
use serde_json::json;
use tokio::sync::OnceCell;

pub(crate) use names::valid_name;

use super::{Delta, Deltas, Model, Profile, Reply, Request};

/// More calls than this in one reply are a model that has lost its way.
const MOST_CALLS: usize = 128;

/// A wrapper that mends near-miss tool names, arguments of the wrong type, and calls that were written as text.
pub struct Repair<M> {
    model: M,
    profile: OnceCell<Profile>,
}

impl<M: Model> Repair<M> {
    /// Wraps `model`.
    pub fn new(model: M) -> Self {
        Self { model, profile: OnceCell::new() }
    }
}

#[async_trait]
impl<M: Model> Model for Repair<M> {
    fn name(&self) -> &str {
        self.model.name()
    }

    async fn profile(&self) -> Profile {
        *self.profile.get_or_init(|| self.model.profile()).await
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        let reply = self.model.reply(request, deltas).await?;
        let tools: Vec<&ToolSpec> =
            request.tools.iter().chain(request.unlisted_tools.iter().map(AsRef::as_ref)).collect();
        let (mut parts, mut repairs) = (prose::split_thoughts(reply.parts), Repairs::default());
        if !has_calls(&parts) && !tools.is_empty() {
            parts = text_calls::lift(parts, &tools, self.profile().await.calls_in_fences, &mut repairs);
        }
        if !has_calls(&parts) && request.answer_schema.is_some() {
            prose::unfence_json(&mut parts, &mut repairs);
        }
        for (call, may_be_cut) in calls_in(&mut parts, reply.finish).take(MOST_CALLS) {
            let tool = names::resolve(call, &tools, &mut repairs);
            arguments::read(call, may_be_cut, &mut repairs);
            if let Some(tool) = tool.filter(|_| call.problem.is_none()) {
                coerce::to_schema(&mut call.arguments, &tool.parameters, "", &mut repairs);
            }
        }
        repairs.0.into_iter().for_each(|note| deltas.send(Delta::Repair { note }));
        Ok(Reply { parts, ..reply })
    }

    fn secrets(&self) -> Vec<String> {
        self.model.secrets()
    }
}

/// What was mended, for the trace.
#[derive(Default)]
struct Repairs(Vec<String>);

impl Repairs {
    fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.0.contains(&note) {
            self.0.push(note);
        }
    }
}

/// The parts of `reply`, with calls that any service will take back: valid names, unique ids and objects for arguments.
/// Every reply needs this, repaired or not. Also says what was mended. `is_used` knows the ids from before `step`.
pub(crate) fn well_formed(reply: Reply, step: u64, is_used: impl Fn(&str) -> bool) -> (Vec<Part>, Vec<String>) {
    let (mut parts, mut repairs) = (prose::split_thoughts(reply.parts), Repairs::default());
    let (mut ids, mut count) = (HashSet::new(), 0);
    parts.retain(|part| {
        count += usize::from(part.as_call().is_some());
        part.as_call().is_none() || count <= MOST_CALLS + 1
    });
    for ((call, may_be_cut), number) in calls_in(&mut parts, reply.finish).zip(1..) {
        call.name = valid_name(&call.name);
        arguments::read(call, may_be_cut, &mut repairs);
        if reply.finish == Finish::Refused {
            refuse(call, "The reply that made this call was stopped by a content filter, so the call was not run.");
        } else if number > MOST_CALLS {
            refuse(call, "Too many calls in one reply: this one and all after it were not run. Make fewer at a time.");
        }
        // Servers leave ids out, or start again from `call_0`, and then an old result could answer a new call.
        let mut fresh = format!("call_{step}_{number}");
        while call.id.is_empty() || is_used(&call.id) || !ids.insert(call.id.clone()) {
            call.id.clone_from(&fresh);
            fresh.push('x');
        }
    }
    (parts, repairs.0)
}

/// Each call, and whether the limit on the reply may have cut it. That can only be the last.
fn calls_in(parts: &mut [Part], finish: Finish) -> impl Iterator<Item = (&mut Call, bool)> {
    let cut = parts.iter().rposition(|part| part.as_call().is_some()).filter(|_| finish == Finish::CutOff);
    parts.iter_mut().enumerate().filter_map(move |(position, part)| match part {
        Part::Call(call) => Some((call, cut == Some(position))),
        _ => None,
    })
}

fn has_calls(parts: &[Part]) -> bool {
    parts.iter().any(|part| part.as_call().is_some())
}

/// Marks a call as one that must not run. The first reason stands.
fn refuse(call: &mut Call, problem: impl Into<String>) {
    call.problem.get_or_insert_with(|| problem.into());
    if !call.arguments.is_object() {
        call.arguments = json!({});
    }
}
