//! A message's way to the model: as a new task, into the one that runs, or back to the user.

use loopwright::{Approval, Ending, Outcome, Prompt, Task, Update};
use loopwright_config::{Result, Setting, Source};

use super::message::Message;
use super::side::Side;
use super::{Chat, mentions};
use crate::input::{Attachment, UserInput};
use crate::question::{self, plain_answer};
use crate::terminal::{DIM, WARN};
use crate::trace::figures;
use crate::work::Work;

/// Attachments in mid-task are given whole, so larger ones wait for a task of their own, which can page through them.
const MOST_STEERING_BYTES: usize = 100_000;

/// The task that runs.
pub struct Turn {
    pub task: Task,
    /// What the user has said since it began, each with the outputs that went with it. The last may still be in the inbox.
    steered: Vec<(Message, Vec<Attachment>)>,
    has_worked: bool,
    is_stopped: bool,
}

impl Chat {
    pub(super) async fn send(&mut self, message: Message) -> Result<()> {
        if self.side.as_ref().is_some_and(Side::is_a_command) {
            self.queue.push_back(message);
            return Ok(());
        }
        let (attached, warnings) = mentions::attachments(&message.typed(), &self.session.workspace);
        let (names, mut attachments): (Vec<String>, Vec<Attachment>) = attached.into_iter().unzip();
        attachments.extend(message.images().cloned().map(Attachment::Image));
        let size =
            |attachment: &Attachment| if let Attachment::Text { text, .. } = attachment { text.len() } else { 0 };
        if self.turn.is_some() && attachments.iter().map(size).sum::<usize>() > MOST_STEERING_BYTES {
            self.view.note(
                "",
                WARN,
                "its attachments are too large for a task that runs, so the message waits for the next",
            );
            self.queue.push_back(message);
            return Ok(());
        }
        if self.turn.is_none() {
            self.view.message(message.typed(), message.text(), names);
        }
        warnings.iter().for_each(|warning| self.view.note("", WARN, warning));
        attachments.extend(self.outputs.clone());
        let input = UserInput::new(message.text(), attachments, &self.session.settings.options)?;
        let prompt = input.into_prompt(&self.session.resources).await?;
        let outputs = std::mem::take(&mut self.outputs);
        match &mut self.turn {
            Some(turn) => {
                self.conversation.interject(prompt);
                turn.steered.push((message, outputs));
            }
            None => self.task_for(&message.text(), prompt).into_iter().for_each(|task| self.follow(task)),
        }
        Ok(())
    }

    /// After a task has stopped, the next words may be the answer to that.
    fn task_for(&mut self, text: &str, prompt: Prompt) -> Option<Task> {
        Some(match (self.stopped.take().map(|outcome| outcome.ending), plain_answer(text)) {
            (Some(Ending::Waiting { call, question }), _) if question.is_open => {
                self.conversation.answer(question::signed(Approval::Reply(text.to_owned()), Some(call), None))
            }
            // Each task has the limits afresh.
            (Some(Ending::Limit { .. }), Some(Approval::Yes)) => self.conversation.send("Go on."),
            (Some(Ending::Limit { .. }), Some(Approval::No(None))) => return None,
            _ => self.conversation.send(prompt),
        })
    }

    pub(super) fn follow(&mut self, task: Task) {
        self.view.begin_task();
        self.turn = Some(Turn { task, steered: Vec::new(), has_worked: false, is_stopped: false });
    }

    pub(super) async fn on_update(&mut self, update: Option<Update>) -> Result<()> {
        let (Some(update), Some(turn)) = (update, &mut self.turn) else { return self.end_turn().await };
        turn.has_worked |= Work::is_begun_by(&update);
        self.view.show(&update);
        Ok(())
    }

    async fn end_turn(&mut self) -> Result<()> {
        self.take_back_steering().into_iter().rev().for_each(|message| self.queue.push_front(message));
        let Some(Turn { task, has_worked, is_stopped, .. }) = self.turn.take() else { return Ok(()) };
        self.view.end_task();
        if let Some(mode) = task.mode_switch().get() {
            let switched = self.change(Setting::new("mode", mode.to_string(), Source::Flag)).await;
            self.report(switched);
        }
        let outcome = task.await?;
        self.exit = outcome.status().into();
        self.conclude(&outcome, has_worked);
        if let Some(ui) = self.console.ui().filter(|_| self.queue.is_empty() && !is_stopped) {
            ui.notify(&outcome.problem().unwrap_or_else(|| outcome.text.clone()));
        }
        self.stopped = Some(outcome);
        Ok(())
    }

    fn conclude(&mut self, outcome: &Outcome, has_worked: bool) {
        let (journal, until) = (self.session.agent.journal(), self.session.settings.options.until.as_ref());
        let mut lines = if has_worked { Work::of(journal, outcome, until).lines() } else { Vec::new() };
        if self.console.has_ui() && outcome.ending == Ending::Answered && self.view.has_taken_a_step() {
            let cost = outcome
                .bill
                .cost_usd()
                .filter(|cost| *cost > 0.0)
                .map(|cost| format!(" · {}", figures::cost(Some(cost))));
            let (step, time) = (self.view.meter.steps, figures::time(outcome.millis));
            lines.push(format!("step {step} · {time}{}", cost.unwrap_or_default()));
        }
        self.view.say(DIM, &lines.join("\n"));
        self.advise(outcome);
    }

    /// Says why a task has no answer, and what the user can do.
    pub(super) fn advise(&mut self, outcome: &Outcome) {
        let advice = match &outcome.ending {
            Ending::Answered => return,
            Ending::Waiting { question, .. } if question.is_open => "Type your answer.",
            Ending::Waiting { .. } => "/retry asks you again.",
            Ending::Limit { .. } => "Go on for as much again? [y/N, or say how to go on]",
            Ending::Stuck { .. } => "Say how to go on.",
            _ => "Say how to go on, or /retry.",
        };
        let advice = match &outcome.ending {
            Ending::Waiting { call, question } if !question.is_open && !self.console.is_interactive => {
                format!("To go on: {}", question::commands_for(&outcome.run, call))
            }
            _ => advice.to_owned(),
        };
        self.view
            .say(WARN, &format!("Stopped: {}. {advice}", outcome.problem().unwrap_or_default().trim_end_matches('.')));
    }

    pub(super) fn stop(&mut self) {
        self.give_back_unsent();
        if let Some(turn) = &mut self.turn {
            turn.is_stopped = true;
            turn.task.cancel();
        }
    }

    /// The messages that wait for the model's next step.
    pub(super) fn steering(&self) -> impl Iterator<Item = &Message> {
        let steered = self.turn.as_ref().map_or(&[][..], |turn| &turn.steered);
        let taken = steered.len().saturating_sub(self.conversation.inbox().steering().len());
        steered[taken..].iter().map(|(message, _)| message)
    }

    /// The outputs that went with those messages wait for the next one again.
    fn take_back_steering(&mut self) -> Vec<Message> {
        let count = self.conversation.inbox().take_back().len();
        let Some(Turn { steered, .. }) = &mut self.turn else { return Vec::new() };
        let (messages, outputs): (_, Vec<_>) = steered.drain(steered.len().saturating_sub(count)..).unzip();
        self.outputs.splice(..0, outputs.concat());
        messages
    }

    pub(super) fn give_back_unsent(&mut self) {
        let unsent: Vec<Message> = self.take_back_steering().into_iter().chain(self.queue.drain(..)).collect();
        match self.console.ui().filter(|_| !self.is_leaving) {
            _ if unsent.is_empty() => {}
            Some(mut ui) => ui.give_back(unsent),
            None => {
                unsent.iter().for_each(|message| self.view.note("", DIM, &format!("not sent: {}", message.typed())))
            }
        }
    }
}
