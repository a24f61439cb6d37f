//! The gate's questions and the model's, from the task to the user and back.

use std::time::{Duration, Instant};

use loopwright::Approval;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Chat;
use super::message::{Message, answer_in};
use super::ui::Ui;
use super::view::said;
use crate::question::{self, PendingQuestion};
use crate::system;
use crate::terminal::{self, BOLD, DIM};

/// Longer than the time between the two presses of a key that is pressed twice by mistake.
const PAUSE: Duration = Duration::from_millis(400);

const REFUSAL: &str = "n: no, or \"no, …\" with what to do instead";

pub type Receiver = UnboundedReceiver<PendingQuestion>;

pub async fn next(questions: &mut Receiver, not_before: Instant) -> Option<PendingQuestion> {
    if Instant::now() < not_before {
        tokio::time::sleep_until(not_before.into()).await;
    }
    questions.recv().await
}

impl Chat {
    pub(super) fn ask(&mut self, pending: PendingQuestion) {
        if pending.reply.is_closed() {
            return;
        }
        self.draw();
        let (question, screen) = (&pending.question, self.console.screen);
        let body = self.console.has_ui().then(|| said::question(question, screen));
        match self.console.ui().zip(body) {
            Some((mut ui, body)) => ui.ask(question, body),
            None => {
                // A line that was begun before the question is no answer to it.
                system::discard_typed_input();
                let choices = screen.paint(BOLD, &question::choices(question, REFUSAL));
                let _ = terminal::print(&(question::shown(question, screen) + &choices));
            }
        }
        self.asked = Some(pending);
    }

    /// An answer to any question but the open one has come too late.
    pub(super) fn answer(&mut self, id: &str, mut approval: Approval) {
        let Some(PendingQuestion { question, always, reply }) = self.asked.take_if(|asked| asked.question.id == id)
        else {
            return;
        };
        if approval == Approval::Always && !reply.is_closed() {
            let said;
            (approval, said) = always.save(&question);
            self.view.note("", DIM, &said);
        }
        let _ = reply.send(approval);
        self.asks_from = Instant::now() + PAUSE;
    }

    /// On a terminal that cannot draw, a line that is no answer is a message, and the question is put again.
    pub(super) async fn answer_in_words(&mut self, line: Message) {
        let Some(asked) = self.asked.as_ref().map(|asked| asked.question.clone()) else { return };
        if let Some(approval) = answer_in(&line.text(), asked.is_open) {
            return self.answer(&asked.id, approval);
        }
        if !line.is_blank() {
            self.take(line).await;
        }
        self.view.say(BOLD, &question::choices(&asked, REFUSAL));
    }

    /// Takes a question away once it has been answered elsewhere, or its task has stopped.
    pub(super) fn withdraw_a_closed_question(&mut self) {
        if self.asked.take_if(|asked| asked.reply.is_closed()).is_some() {
            self.console.with_ui(Ui::withdraw_question);
            self.asks_from = Instant::now() + PAUSE;
        }
    }
}
