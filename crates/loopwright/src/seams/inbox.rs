//! The one way in for news between steps: the user's steering, a job's end, a teammate's mail.

use std::collections::VecDeque;
use std::sync::Arc;

use loopwright_core::{Image, Memo};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::base::blocking::wait;
use crate::base::extensions::Extensions;
use crate::base::secrets::Secrets;
use crate::records::journal::{Journal, MAIL, Mail};
use crate::records::transcript::IMAGES_SAID;

/// A conversation's inbox, which all of its handles share. A message reaches the model at the next step, even if it
/// has just answered. One that comes between two tasks waits for the next.
#[derive(Clone, Default)]
pub struct Inbox {
    messages: Arc<Messages>,
    /// Keeps the messages known to the run's next handle.
    _shared: Option<Arc<Extensions>>,
}

#[derive(Default)]
struct Messages {
    queue: watch::Sender<VecDeque<Message>>,
    /// The journal and the run, where the user's messages go that no task of this process will take.
    home: std::sync::OnceLock<(Journal, String, Secrets)>,
    /// How many of the run's tasks are under way in this process.
    tasks: Mutex<usize>,
}

pub(super) struct Message {
    pub about: String,
    pub text: String,
    pub receipt: Memo,
}

impl Message {
    /// Whether it is the user's, and only in memory.
    fn is_steering(&self) -> bool {
        self.about == Inbox::FROM_THE_USER && !self.receipt.contains_key(MAIL)
    }
}

/// Says that a task is reading the inbox.
pub(crate) struct Reader(Inbox);

impl Drop for Reader {
    fn drop(&mut self) {
        *self.0.messages.tasks.lock() -= 1;
    }
}

impl Inbox {
    /// The label of what the user says during a task.
    pub const FROM_THE_USER: &str = "a message from the user";

    pub(crate) fn of(journal: &Journal, run: &str, secrets: &Secrets) -> Self {
        let shared = journal.shared_by_handles(run);
        let messages = shared.get::<Messages>();
        messages.home.get_or_init(|| (journal.clone(), run.to_owned(), secrets.clone()));
        Self { messages, _shared: Some(shared) }
    }

    pub(crate) fn reader(&self) -> Reader {
        *self.messages.tasks.lock() += 1;
        Reader(self.clone())
    }

    /// Adds a message, which is only in memory until it is delivered. `about` is a short label for the trace.
    pub fn send(&self, about: impl Into<String>, text: impl Into<String>) {
        self.add(Message { about: about.into(), text: text.into(), receipt: Memo::new() });
    }

    /// Adds a message of the user's. It goes to the journal if another process drives the run, or once the last
    /// handle is dropped. [`Conversation::steer`](crate::Conversation::steer) stores it at once, and reports errors.
    pub fn steer(&self, text: impl Into<String>) {
        let (text, is_read_here) = (text.into(), *self.messages.tasks.lock() > 0);
        let is_driven = |(journal, run, _): &(Journal, String, Secrets)| journal.is_live(run).unwrap_or(false);
        if is_read_here || !self.messages.home.get().is_some_and(is_driven) || !self.messages.store(&text) {
            self.send(Self::FROM_THE_USER, text);
        }
    }

    /// The journal's mail holds only text, so a message with images stays in memory.
    pub(crate) fn steer_with(&self, text: String, images: Vec<Image>) {
        if images.is_empty() {
            return self.steer(text);
        }
        let receipt = [(IMAGES_SAID.into(), serde_json::json!(images))].into();
        self.add(Message { about: Self::FROM_THE_USER.into(), text, receipt });
    }

    /// Adds a message that stays in the journal's mail until the event that delivers it.
    pub(crate) fn add_mail(&self, number: i64, text: String) {
        self.add(Message { about: Self::FROM_THE_USER.into(), text, receipt: [(MAIL.into(), number.into())].into() });
    }

    /// Another process may have delivered it by now.
    pub(crate) fn forget_mail(&self) {
        self.messages.queue.send_modify(|messages| messages.retain(|message| !message.receipt.contains_key(MAIL)));
    }

    fn add(&self, message: Message) {
        self.messages.queue.send_modify(|messages| messages.push_back(message));
    }

    /// For a sender that keeps its messages through a crash: puts `pending` in place of all under this label. Its
    /// memo is a receipt, which is committed with the event that delivers the text.
    pub fn set_pending(&self, about: &str, pending: Option<(String, Memo)>) {
        self.messages.queue.send_modify(|messages| {
            messages.retain(|message| message.about != about);
            messages.extend(pending.map(|(text, receipt)| Message { about: about.to_owned(), text, receipt }));
        });
    }

    /// The user's messages to a task of this process that the model has not had yet.
    pub fn steering(&self) -> Vec<String> {
        self.messages.queue.borrow().iter().filter(|it| it.is_steering()).map(|own| own.text.clone()).collect()
    }

    /// Takes back those that came too late for the task.
    pub fn take_back(&self) -> Vec<String> {
        let mut taken = VecDeque::new();
        self.messages
            .queue
            .send_modify(|messages| (taken, *messages) = messages.drain(..).partition(Message::is_steering));
        taken.into_iter().map(|message| message.text).collect()
    }

    /// Waits until it holds a message.
    pub async fn wait(&self) {
        let _ = self.messages.queue.subscribe().wait_for(|messages| !messages.is_empty()).await;
    }

    pub(super) fn take(&self) -> Option<Message> {
        let mut first = None;
        self.messages.queue.send_modify(|messages| first = messages.pop_front());
        first
    }
}

impl Messages {
    /// Whether the journal has taken it.
    fn store(&self, text: &str) -> bool {
        let Some((journal, run, secrets)) = self.home.get() else { return false };
        let posted = wait(journal.post(run, &Mail::Steer(secrets.redact(text.to_owned()))));
        posted.inspect_err(|error| tracing::warn!(run, %error, "a message could not be stored")).is_ok()
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        self.queue.borrow().iter().filter(|message| message.is_steering()).for_each(|late| _ = self.store(&late.text));
    }
}
