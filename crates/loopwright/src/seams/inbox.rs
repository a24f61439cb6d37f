//! The one way in for news between steps: the user's steering, a job's end, a teammate's mail.

use std::collections::VecDeque;
use std::sync::Arc;

use loopwright_core::Memo;
use tokio::sync::watch;

/// A conversation's inbox. A message reaches the model at the next step, even if it has just answered.
///
/// One that comes between two tasks waits for the next. Until it is delivered it is only in memory.
#[derive(Clone, Default)]
pub struct Inbox(Arc<watch::Sender<VecDeque<Message>>>);

pub(super) struct Message {
    pub about: String,
    pub text: String,
    pub receipt: Memo,
}

impl Inbox {
    /// The label of what the user says during a task.
    pub const FROM_THE_USER: &str = "a message from the user";

    /// Adds a message. `about` is a short label for the trace.
    pub fn send(&self, about: impl Into<String>, text: impl Into<String>) {
        let message = Message { about: about.into(), text: text.into(), receipt: Memo::new() };
        self.0.send_modify(|messages| messages.push_back(message));
    }

    /// Adds a message of the user's.
    pub fn steer(&self, text: impl Into<String>) {
        self.send(Self::FROM_THE_USER, text);
    }

    /// For a sender that keeps its messages through a crash: puts `pending` in place of all under this label. Its
    /// memo is a receipt, which is committed with the event that delivers the text.
    pub fn set_pending(&self, about: &str, pending: Option<(String, Memo)>) {
        self.0.send_modify(|messages| {
            messages.retain(|message| message.about != about);
            messages.extend(pending.map(|(text, receipt)| Message { about: about.to_owned(), text, receipt }));
        });
    }

    /// The user's messages that the model has not had yet.
    pub fn steering(&self) -> Vec<String> {
        let messages = self.0.borrow();
        messages.iter().filter(|message| message.about == Self::FROM_THE_USER).map(|own| own.text.clone()).collect()
    }

    /// Takes back the user's messages that came too late for the task.
    pub fn take_back(&self) -> Vec<String> {
        let mut taken = VecDeque::new();
        self.0.send_modify(|messages| {
            (taken, *messages) = messages.drain(..).partition(|message| message.about == Self::FROM_THE_USER);
        });
        taken.into_iter().map(|message| message.text).collect()
    }

    /// Waits until it holds a message.
    pub async fn wait(&self) {
        let _ = self.0.subscribe().wait_for(|messages| !messages.is_empty()).await;
    }

    pub(super) fn take(&self) -> Option<Message> {
        let mut first = None;
        self.0.send_modify(|messages| first = messages.pop_front());
        first
    }
}
