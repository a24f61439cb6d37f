//! Joining the pieces of streamed calls.
//!
//! By the book, `index` says which call a piece belongs to. But some servers give every call index 0
//! or none, some give every call the same id or none, and some repeat the name in every piece.

use loopwright_core::Call;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::model::remote::format::draft::{append, call};
use crate::model::remote::format::{has_words, text};

/// How far back a piece's call is looked for, so that a stream of endless calls stays cheap.
const MOST_OPEN_CALLS: usize = 256;

#[derive(Default)]
pub(super) struct Calls(Vec<Open>);

struct Open {
    index: Option<u64>,
    call: Call,
    /// It began with the id and name of a finished call. If no arguments follow, it was only an echo.
    may_be_echo: bool,
}

impl Calls {
    pub fn add(&mut self, wire: &Value) {
        let index = wire["index"].as_u64();
        let mut piece = call(&wire["id"], &wire["function"]["name"], &wire["function"]["arguments"]);
        piece.vendor = wire["extra_content"].is_object().then(|| json!({"extra_content": wire["extra_content"]}));
        match self.latest_match(index, &piece.id).map(|position| &mut self.0[position].call) {
            Some(call) if !starts_another(call, &piece) => extend(call, piece),
            before => {
                let may_be_echo =
                    before.is_some_and(|call| call.name == piece.name && (piece.id.is_empty() || call.id == piece.id));
                self.0.push(Open { index, call: piece, may_be_echo });
            }
        }
    }

    fn latest_match(&self, index: Option<u64>, id: &str) -> Option<usize> {
        let recent = (0..self.0.len()).rev().take(MOST_OPEN_CALLS);
        let mut at_index = recent.filter(|&position| index.is_none() || self.0[position].index == index);
        at_index.clone().find(|&position| !id.is_empty() && self.0[position].call.id == id).or_else(|| at_index.next())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finish(self) -> impl Iterator<Item = Call> {
        self.0.into_iter().filter(|open| !(open.may_be_echo && has_no_arguments(&open.call))).map(|open| open.call)
    }
}

fn starts_another(call: &Call, piece: &Call) -> bool {
    let other_id = !piece.id.is_empty() && !call.id.is_empty() && piece.id != call.id;
    if piece.name.is_empty() || call.name.is_empty() {
        return (other_id || !piece.name.is_empty() && !has_no_arguments(piece)) && has_whole_arguments(call);
    }
    // Before any arguments, a further name with nothing beside it is the rest of the first.
    let continues_name = has_no_arguments(call) && piece.id.is_empty() && !call.id.is_empty();
    other_id || has_whole_arguments(call) || (piece.name != call.name && !continues_name)
}

fn extend(call: &mut Call, piece: Call) {
    if call.id.is_empty() {
        call.id = piece.id;
    }
    if call.name != piece.name {
        call.name += &piece.name;
    }
    match piece.arguments {
        Value::String(more) => append(&mut call.arguments, &more),
        whole => call.arguments = whole,
    }
    call.vendor = piece.vendor.or(call.vendor.take());
}

fn has_no_arguments(call: &Call) -> bool {
    call.arguments.is_string() && !has_words(text(&call.arguments))
}

fn has_whole_arguments(call: &Call) -> bool {
    call.arguments
        .as_str()
        .is_none_or(|raw| raw.trim_end().ends_with(['}', '"']) && serde_json::from_str::<IgnoredAny>(raw).is_ok())
}
