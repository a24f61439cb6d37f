//! The request for a summary. It always fits the window, and it offers no tools.

use std::sync::Arc;

use loopwright_core::{Message, Part};

use super::estimate::text_weight;
use super::{History, Window};
use crate::base::text::{clip, notice};
use crate::model::Request;

const SYSTEM: &str = "You write the notes from which an agent goes on with its work once its log is gone.";

/// Below this, a piece says too little to be worth keeping.
const SHORTEST_PIECE: usize = 160;

pub(super) fn request(history: &History, window: &Window, wishes: Option<&str>) -> Request {
    let wishes = wishes.map(|wishes| format!("\n\nThe user asks this of the summary: {wishes}")).unwrap_or_default();
    let cap = window.summary_cap();
    let ask = format!(
        "Summarize the log above in at most {} words: what the user asked for or forbade, what is done, what was found \
         (with exact names, paths and numbers), what failed, and what is left to do. Write only the summary.{wishes}",
        (cap / 4).max(20)
    );
    // A quarter is held back for a wrong estimate, and more after each overflow.
    let room =
        window.weight((window.size() - cap.min(window.size())) * 3 / 4) >> window.overflows.saturating_sub(1).min(4);
    let log = fitted(&pieces(history.to_summarize()), room.saturating_sub(ask.len() + SYSTEM.len() + 300));
    Request {
        system: SYSTEM.to_owned(),
        messages: vec![Arc::new(Message::user(format!("<log>\n{log}\n</log>\n\n{ask}")))],
        window: window.configured(),
        max_output_tokens: cap,
        ..Request::default()
    }
}

/// One thing that was said. The user's words, and so any earlier summary, are the last to be shortened.
struct Piece {
    text: String,
    is_from_user: bool,
}

fn pieces(messages: &[Arc<Message>]) -> Vec<Piece> {
    let of_the_work = |text| Piece { text, is_from_user: false };
    let mut pieces = Vec::new();
    for message in messages {
        match message.as_ref() {
            Message::User { results, text, .. } => {
                pieces.extend(
                    results.iter().map(|result| of_the_work(format!("Result of {}: {}", result.tool, result.text))),
                );
                pieces.extend((!text.is_empty()).then(|| Piece { text: format!("User: {text}"), is_from_user: true }));
            }
            Message::Assistant { parts, .. } => pieces.extend(parts.iter().filter_map(|part| match part {
                Part::Text { text, .. } => Some(of_the_work(format!("Agent: {text}"))),
                Part::Call(call) => Some(of_the_work(format!("Agent called {} {}", call.name, call.arguments))),
                Part::Thought { .. } | Part::Opaque { .. } => None,
            })),
        }
    }
    pieces
}

/// Shortens the longest pieces until all fit, and cuts out the middle of the log if that is not enough.
fn fitted(pieces: &[Piece], room: usize) -> String {
    let gap = |bytes| format!("{bytes} bytes left out");
    let mut longest = room;
    loop {
        let limit = |piece: &Piece| if piece.is_from_user { longest.max(room / 3) } else { longest };
        let log = pieces.iter().map(|piece| clip(&piece.text, limit(piece), gap)).collect::<Vec<_>>().join("\n");
        let weight = text_weight(&log);
        if weight <= room {
            return log;
        }
        if longest <= SHORTEST_PIECE {
            return clip(&log, (room as f64 * log.len() as f64 / weight as f64) as usize, gap);
        }
        longest = longest * 2 / 3;
    }
}

const HEADING: &str = "Notes on the conversation so far, which was shortened to save room:";

/// The task is repeated word for word, because a summary cannot be trusted to keep its conditions.
pub(super) fn message(notes: &str, pinned: Vec<String>, task: Option<&str>) -> String {
    let go_on =
        task.map(|_| "Your current task follows, word for word. Go on with it from where the notes end.".into());
    let sections: Vec<String> = [format!("{HEADING}\n{notes}")].into_iter().chain(pinned).chain(go_on).collect();
    notice(&sections.join("\n\n")) + &task.map(|task| format!("\n\n{task}")).unwrap_or_default()
}

/// A stored run shows what its model really saw.
pub(super) fn in_format_1(notes: &str, plan: Option<&str>, task: Option<&str>) -> String {
    let plan = plan.map(|plan| format!("\n\nYour plan:\n{plan}"));
    let task = task
        .map(|task| format!("\n\nYour current task, word for word. Go on with it from where the notes end:\n{task}"));
    format!("{HEADING}\n{notes}{}{}", plan.unwrap_or_default(), task.unwrap_or_default())
}
