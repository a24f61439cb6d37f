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

use loopwright_core::{Call, Finish, Part};
use serde_json::json;

pub(crate) use names::valid_name;
pub(crate) use prose::split_thoughts;

use crate::model::{Profile, Reply};
use crate::records::transcript::Transcript;
use crate::seams::tool::Tool;

/// More calls than this in one reply are a model that has lost its way.
const MOST_CALLS: usize = 128;

/// What was mended, for the trace.
#[derive(Default)]
pub(crate) struct Repairs(Vec<String>);

impl Repairs {
    fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.0.contains(&note) {
            self.0.push(note);
        }
    }

    pub fn into_notes(self) -> Vec<String> {
        self.0
    }
}

/// The parts of `reply`, with calls that any service will take back: valid names, unique ids and objects
/// for arguments.
pub(crate) fn reply(
    reply: Reply,
    tools: &[Tool],
    profile: &Profile,
    transcript: &Transcript,
    repairs: &mut Repairs,
) -> Vec<Part> {
    let mut parts = split_thoughts(reply.parts);
    if !has_calls(&parts) && !tools.is_empty() {
        parts = text_calls::lift(parts, tools, profile.calls_in_fences, repairs);
    }
    if !has_calls(&parts) && transcript.answer_schema().is_some() {
        prose::unfence_json(&mut parts, repairs);
    }

    let (count, mut seen, mut ids) = (parts.iter().filter_map(Part::as_call).count(), 0, HashSet::new());
    parts.retain_mut(|part| {
        let Part::Call(call) = part else { return true };
        seen += 1;
        if seen > MOST_CALLS + 1 {
            return false;
        }
        let tool = names::resolve(call, tools, repairs);
        // Only the last call can have been the one that the limit cut.
        arguments::read(call, reply.finish == Finish::CutOff && seen == count, repairs);
        if let Some(tool) = tool.filter(|_| call.problem.is_none()) {
            coerce::to_schema(&mut call.arguments, tool.schema.json(), "", repairs);
        }
        if reply.finish == Finish::Refused {
            refuse(call, "The reply that made this call was stopped by a content filter, so the call was not run.");
        } else if seen > MOST_CALLS {
            refuse(call, "Too many calls in one reply: this one and all after it were not run. Make fewer at a time.");
        }
        give_unique_id(call, seen, &mut ids, transcript);
        true
    });
    parts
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

/// Servers leave ids out, or start again from `call_0`, and then an old result could answer a new call.
fn give_unique_id(call: &mut Call, position: usize, taken: &mut HashSet<String>, transcript: &Transcript) {
    let mut fresh = format!("call_{}_{position}", transcript.steps() + 1);
    while call.id.is_empty() || transcript.has_call_id(&call.id) || !taken.insert(call.id.clone()) {
        call.id.clone_from(&fresh);
        fresh.push('x');
    }
}
