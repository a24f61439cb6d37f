//! Messages that a program brings from elsewhere, put into the form that every service takes.

use std::collections::HashSet;

use loopwright_core::Message;

use crate::base::error::{Error, Result};
use crate::records::transcript::calls_in;

/// Leaves out what is blank and joins neighbours of one role. Fails unless each call has its result in the next turn.
pub(super) fn well_formed(given: Vec<Message>) -> Result<Vec<Message>> {
    let mut turns: Vec<Message> = Vec::new();
    for message in given.into_iter().filter(|message| !is_blank(message)) {
        match (turns.last_mut(), message) {
            (
                Some(Message::User { results, text, images }),
                Message::User { results: more, text: words, images: shown },
            ) => {
                *text = [&**text, &words].into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n");
                results.extend(more);
                images.extend(shown);
            }
            (Some(Message::Assistant { parts, .. }), Message::Assistant { parts: more, .. }) => parts.extend(more),
            // A support chat often opens with a greeting, and services want the user to speak first.
            (None, reply @ Message::Assistant { .. }) => {
                turns.extend([Message::user("(The conversation begins.)"), reply])
            }
            (_, message) => turns.push(message),
        }
    }

    let (mut open, mut seen) = (Vec::<&str>::new(), HashSet::new());
    for turn in &turns {
        match turn {
            Message::User { results, .. } if results.iter().map(|result| &result.call).eq(&open) => open.clear(),
            Message::User { .. } => return Err(unmatched()),
            Message::Assistant { .. } => open.extend(calls_in(turn).map(|call| call.id.as_str())),
        }
        if calls_in(turn).any(|call| call.id.is_empty() || !call.arguments.is_object() || !seen.insert(&call.id)) {
            return Err(Error::usage(
                "each call in the history needs an id of its own, and an object as its arguments",
            ));
        }
    }
    if open.is_empty() { Ok(turns) } else { Err(unmatched()) }
}

fn unmatched() -> Error {
    Error::usage("in the history, the turn after a reply must have one result for each of its calls, in their order")
}

fn is_blank(message: &Message) -> bool {
    let has_results = matches!(message, Message::User { results, .. } if !results.is_empty());
    message.text().trim().is_empty()
        && !has_results
        && message.images().next().is_none()
        && calls_in(message).next().is_none()
}
