//! News for the model that comes between its steps.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::Verdict;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::features::checks::Check;
use crate::records::transcript::Transcript;
use crate::seams::scope::Scope;

/// A conversation's inbox. A message reaches the model at the next step, even if it has just answered.
///
/// One that comes between two tasks waits for the next. Until it is delivered it is only in memory.
#[derive(Clone, Default)]
pub struct Inbox(Arc<(Mutex<VecDeque<Letter>>, Notify)>);

struct Letter {
    about: String,
    text: String,
}

impl Inbox {
    /// The label of what the user says during a task.
    pub const FROM_THE_USER: &str = "a message from the user";

    /// Adds a message. `about` is a short label for the trace.
    pub fn send(&self, about: impl Into<String>, text: impl Into<String>) {
        self.letters().push_back(Letter { about: about.into(), text: text.into() });
        self.0.1.notify_one();
    }

    /// Adds a message of the user's.
    pub fn steer(&self, text: impl Into<String>) {
        self.send(Self::FROM_THE_USER, text);
    }

    /// The user's messages that the model has not had yet.
    pub fn steering(&self) -> Vec<String> {
        self.letters()
            .iter()
            .filter(|letter| letter.about == Self::FROM_THE_USER)
            .map(|letter| letter.text.clone())
            .collect()
    }

    /// Takes back the user's messages that came too late for the task.
    pub fn take_back(&self) -> Vec<String> {
        let mut letters = self.letters();
        let (taken, left): (VecDeque<_>, _) = letters.drain(..).partition(|letter| letter.about == Self::FROM_THE_USER);
        *letters = left;
        taken.into_iter().map(|letter| letter.text).collect()
    }

    /// Waits for a message, and takes it.
    pub(crate) async fn receive(&self) -> Verdict {
        loop {
            match self.take() {
                Verdict::GoOn => self.0.1.notified().await,
                message => return message,
            }
        }
    }

    fn take(&self) -> Verdict {
        self.letters().pop_front().map_or(Verdict::GoOn, |Letter { about, text }| Verdict::Say { about, text })
    }

    fn letters(&self) -> MutexGuard<'_, VecDeque<Letter>> {
        self.0.0.lock()
    }
}

#[async_trait]
impl Check for Inbox {
    async fn check(&self, _: &Transcript, _: &Scope) -> Verdict {
        self.take()
    }
}
