//! A reply while it is built, and the last touches that make it the same for every format.

use loopwright_core::{Call, Finish, Part};
use serde_json::{Value, json};

use super::{has_words, max_output, text};
use crate::base::text::head;
use crate::model::{Deltas, Reply, Request};

/// About what a token holds.
const BYTES_PER_TOKEN: usize = 4;

/// Parts that grow as their pieces come.
#[derive(Default)]
pub(super) struct Draft(pub Vec<Part>);

impl Draft {
    pub fn add_text(&mut self, piece: &str, deltas: &Deltas) {
        deltas.text(piece);
        match self.0.last_mut() {
            Some(Part::Text { text, .. }) => text.push_str(piece),
            _ if piece.is_empty() => {}
            _ => self.0.push(Part::text(piece)),
        }
    }

    pub fn add_thought(&mut self, piece: &str, deltas: &Deltas) {
        deltas.thought(piece);
        match self.0.last_mut() {
            Some(Part::Thought { text, .. }) => text.push_str(piece),
            _ if piece.is_empty() => {}
            _ => self.0.push(Part::thought(piece)),
        }
    }
}

/// A call from the fields that hold it on the wire, any of which may be missing.
pub(super) fn call(id: &Value, name: &Value, arguments: &Value) -> Call {
    let arguments = if arguments.is_null() { "".into() } else { arguments.clone() };
    Call::new(text(id), text(name), arguments)
}

/// Adds the next piece of a text that is held in a JSON value, such as a call's arguments.
pub(super) fn append(held: &mut Value, piece: &str) {
    match held {
        Value::String(text) => text.push_str(piece),
        _ if piece.is_empty() => {}
        _ => *held = piece.into(),
    }
}

/// Drops empty parts and reads arguments that are plainly an object. Anything doubtful stays raw, for the loop to judge.
pub fn tidy(mut reply: Reply) -> Reply {
    let is_whole = reply.finish == Finish::Complete;
    reply.parts.retain_mut(|part| match part {
        Part::Text { text, .. } => !text.is_empty(),
        Part::Thought { text, vendor } => !text.is_empty() || vendor.is_some(),
        Part::Call(Call { arguments, .. }) => {
            if let Value::String(raw) = arguments {
                match serde_json::from_str(raw) {
                    Ok(object) => *arguments = Value::Object(object),
                    Err(_) if is_whole && !has_words(raw) => *arguments = json!({}),
                    Err(_) => {}
                }
            }
            true
        }
        Part::Opaque { .. } => true,
    });
    reply
}

/// What is kept of a stream that had no end: as much as the server should have sent.
pub fn cut_off(reply: Reply, request: &Request) -> Reply {
    let mut reply = tidy(Reply { parts: reply.parts, finish: Finish::CutOff, ..Reply::default() });
    let mut room = usize::try_from(max_output(request)).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN);
    reply.parts.retain_mut(|part| {
        let had_room = room > 0;
        let size = match part {
            // Clipping would break a signature, and no vendor needs the reasoning of an unfinished reply.
            Part::Thought { vendor: Some(_), .. } | Part::Opaque { .. } => return false,
            Part::Text { text, .. }
            | Part::Thought { text, .. }
            | Part::Call(Call { arguments: Value::String(text), .. }) => {
                let size = text.len();
                text.truncate(head(text, room).len());
                size
            }
            Part::Call(call) => call.arguments.to_string().len(),
        };
        room = room.saturating_sub(size.max(BYTES_PER_TOKEN));
        had_room
    });
    reply
}
