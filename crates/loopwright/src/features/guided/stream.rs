//! A reply while it is being written: which of its words are the answer, and when to stop waiting for more.

use loopwright::model::{Delta, Deltas};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::moves::{ANSWER, Move};

/// A text is going round in a circle if this much of its end, and four rounds at least, only repeat.
const SHORTEST_CIRCLE: usize = 240;
const LONGEST_ROUND: usize = 500;

pub(super) struct Stream {
    shown: Deltas,
    may_answer: bool,
    state: Mutex<State>,
    has_enough: Notify,
}

#[derive(Default)]
struct State {
    text: String,
    /// The bytes that have been passed on. The start of a line is held back while it may be the answer's label.
    passed: usize,
    is_answering: bool,
}

impl Stream {
    pub fn new(shown: Deltas, may_answer: bool) -> Self {
        Self { shown, may_answer, state: Mutex::default(), has_enough: Notify::new() }
    }

    pub fn add(&self, delta: Delta) {
        let Delta::Text { text } = delta else { return self.shown.send(delta) };
        let mut state = self.state.lock();
        text.split_inclusive('\n').for_each(|piece| self.pass_on(&mut state, piece));
        // Without a frame, a model goes on to make up what its move came to.
        let has_moved = || match Move::find(&state.text) {
            Some((Move::Run(_) | Move::Call { .. } | Move::Write { path: Some(_), .. }, end)) => {
                !state.text[end..].trim().is_empty()
            }
            _ => false,
        };
        if is_circling(state.text.as_bytes()) || (text.contains('\n') && has_moved() && !is_reasoning(&state.text)) {
            self.has_enough.notify_one();
        }
    }

    fn pass_on(&self, state: &mut State, piece: &str) {
        state.text += piece;
        let (label, (before, held)) = (format!("{ANSWER} "), state.text.split_at(state.passed));
        let may_begin = self.may_answer && (before.is_empty() || before.ends_with('\n'));
        match held.strip_prefix(&label) {
            _ if state.is_answering => self.shown.text(held),
            Some(words) if may_begin => {
                self.shown.text(words);
                state.is_answering = true;
            }
            _ if may_begin && label.starts_with(held) => return,
            _ => self.shown.thought(held),
        }
        state.passed = state.text.len();
    }

    pub fn is_answering(&self) -> bool {
        self.state.lock().is_answering
    }

    /// The text so far, once more of it would be of no use.
    pub async fn enough(&self) -> String {
        self.has_enough.notified().await;
        self.state.lock().text.clone()
    }
}

fn is_reasoning(text: &str) -> bool {
    text.contains("<think>") && !text.contains("</think>")
}

fn is_circling(text: &[u8]) -> bool {
    (1..=LONGEST_ROUND).any(|round| {
        let length = SHORTEST_CIRCLE.max(4 * round);
        text.len().checked_sub(length).is_some_and(|start| text[start..text.len() - round] == text[start + round..])
    })
}
