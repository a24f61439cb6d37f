//! From a task's updates to what its client is told. Whatever is not named here is left out.

use loopwright::model::Delta;
use loopwright::{CallStatus, Ending, Event, Inbox, Outcome, Part, Result, Status, Update, Verdict};

use super::{ClientEvent, partial_json};

#[derive(Default)]
pub(super) struct Filter {
    pub shown_tools: Vec<String>,
    pub is_typed: bool,
    /// The words of the message under way, and how many of them the latest partial value had.
    words: String,
    parsed: usize,
    /// The message is a whole reply, so an interruption does not undo it.
    is_whole: bool,
    /// The calls of tools that are shown, and the questions about them.
    shown_calls: Vec<String>,
    events: Vec<ClientEvent>,
}

impl Filter {
    pub fn update(&mut self, update: &Update) -> Vec<ClientEvent> {
        match update {
            Update::Delta(Delta::Text { text }) => self.say(text),
            Update::Event(record) => self.event(&record.event),
            _ => {}
        }
        std::mem::take(&mut self.events)
    }

    fn event(&mut self, event: &Event) {
        match event {
            Event::ModelReplied { parts, .. } => {
                // Where nothing was streamed, the words are held back.
                if !self.words.is_empty() {
                    self.correct(&Part::text_of(parts));
                }
                self.is_whole = true;
                let calls: Vec<_> = parts.iter().filter_map(Part::as_call).collect();
                if !calls.is_empty() {
                    self.close(!self.is_typed);
                }
                for call in calls.into_iter().filter(|call| self.shown_tools.contains(&call.name)) {
                    self.shown_calls.push(call.id.clone());
                    let (call, tool, arguments) = (call.id.clone(), call.name.clone(), call.arguments.clone());
                    self.events.push(ClientEvent::ToolCalled { call, tool, arguments });
                }
            }
            Event::CallJudged { call, question: Some(question), .. } if self.shown_calls.contains(call) => {
                self.shown_calls.extend(question.asker.is_none().then(|| question.id.clone()));
            }
            Event::CallFinished { result, .. } if self.shown_tools.contains(&result.tool) => {
                let (call, tool) = (result.call.clone(), result.tool.clone());
                let result = (result.status == CallStatus::Ok).then(|| result.text.clone());
                self.events.push(ClientEvent::ToolReturned { call, tool, result });
            }
            Event::ModelFailed { .. } => self.close(false),
            Event::Checked { verdict: Verdict::Say { about, .. }, .. } => self.close(about == Inbox::FROM_THE_USER),
            Event::TaskEnded { ending: Ending::Answered, text, .. } => {
                self.correct(text);
                self.close(true);
            }
            Event::TaskEnded { ending, .. } => self.close(self.is_whole && matches!(ending, Ending::Waiting { .. })),
            _ => {}
        }
    }

    pub fn end(&mut self, ended: Result<Outcome>) -> Vec<ClientEvent> {
        self.close(false);
        let (status, cause, error) = match &ended {
            Ok(outcome) => (outcome.status(), outcome.cause, None),
            Err(error) => (Status::Failed, None, Some(error.kind().to_owned())),
        };
        if let Ok(Outcome { ending: Ending::Waiting { call, question }, .. }) = ended {
            let is_shown = question.is_open || self.shown_calls.contains(&call);
            let (question, options) =
                if is_shown { (Some(question.action), question.options) } else { Default::default() };
            self.events.push(ClientEvent::Waiting { call, question, options });
        }
        self.events.push(ClientEvent::Finished { status, cause, error });
        std::mem::take(&mut self.events)
    }

    fn say(&mut self, text: &str) {
        (self.words, self.is_whole) = (std::mem::take(&mut self.words) + text, false);
        if !self.is_typed {
            self.events.extend((!text.is_empty()).then(|| ClientEvent::Text { text: text.to_owned() }));
        // Each value is read and sent whole, so a long one is sent less often.
        } else if self.words.len() > self.parsed + self.parsed / 16 {
            self.send_value();
        }
    }

    fn send_value(&mut self) {
        self.parsed = self.words.len();
        self.events.extend(partial_json(&self.words).map(|value| ClientEvent::Partial { value }));
    }

    /// Makes the message these words, which can differ from what was streamed: after a repair, say.
    fn correct(&mut self, text: &str) {
        match text.trim().strip_prefix(self.words.trim_start()) {
            _ if text.trim() == self.words.trim() => {}
            Some(rest) => self.say(rest),
            None => {
                self.close(false);
                self.say(text.trim());
            }
        }
    }

    fn close(&mut self, counts: bool) {
        if self.is_typed && counts && self.parsed < self.words.len() {
            self.send_value();
        }
        match (self.words.is_empty(), counts) {
            (false, false) => self.events.push(ClientEvent::Retracted),
            (false, true) if !self.is_typed => self.events.push(ClientEvent::TextEnded),
            _ => {}
        }
        (self.words, self.parsed) = (String::new(), 0);
    }
}
