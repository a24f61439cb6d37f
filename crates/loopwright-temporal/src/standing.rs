//! What passes through Temporal: a workflow's state, and its activities' arguments and results.

use std::collections::VecDeque;

use loopwright::core::{Effect, State};
use loopwright::replica::Tally;
use loopwright::{Ending, Event, Record};
use serde::{Deserialize, Serialize};

use crate::log::{Entry, Position};

/// Where a run stands. It is the workflow's input, its state and its result.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    pub run: String,
    /// The stored task. A sub-agent has its task from its parent's call.
    pub order: Option<String>,
    /// The runs above it, from the top.
    pub lineage: Vec<Ancestor>,
    pub log: Position,
    pub state: State,
    /// The workspace's version.
    pub files: Option<String>,
    pub tally: Tally,
    /// For each model, its provider if that has a rate limit.
    pub limited: Vec<Option<String>>,
    pub ending: Option<Ending>,
    /// The user's messages that the model has not had yet.
    pub mail: VecDeque<String>,
    pub answer: Option<Answer>,
    /// The sub-agent that is at work.
    pub child: Option<String>,
}

/// A run at the call that started a sub-agent. Any worker can make that call again to learn what the sub-agent is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ancestor {
    pub run: String,
    pub log: Position,
    pub tally: Tally,
    pub call: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    /// The length of the log when the question was seen, so that a late answer cannot meet another question.
    pub asked_at: usize,
    pub is_yes: bool,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Job {
    /// With the stored task.
    Open(Option<String>),
    Answer(Answer),
    Perform(Effect),
    /// A call, and the log of the sub-agent that it started.
    Rejoin(String, Position),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub job: Job,
    pub run: String,
    pub lineage: Vec<Ancestor>,
    pub log: Position,
    pub files: Option<String>,
    pub tally: Tally,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    /// The page with its events, and how many came before that.
    pub page: Option<(String, usize)>,
    /// Each event's outline. One that the worker went on to unasked comes with its effect.
    pub events: Vec<(Option<Effect>, Record)>,
    /// The workspace's version, if that may have changed.
    pub files: Option<String>,
    /// The providers that have a rate limit.
    pub limited: Vec<String>,
    /// The call starts a sub-agent with this id.
    pub child: Option<String>,
}

impl Standing {
    pub fn assignment(&self, job: Job) -> Assignment {
        let Self { run, lineage, log, files, tally, .. } = self.clone();
        Assignment { job, run, lineage, log, files, tally }
    }

    /// Takes in an event that the workflow made itself.
    pub fn add(&mut self, event: Event, now: u64) {
        let record = Record { event, at: now.max(self.state.now()) };
        self.apply(&record, Entry::Inline(Box::new(record.clone())));
    }

    /// Takes in an activity's events. Those that the worker went on to count only while the core wants them.
    pub fn take(&mut self, report: Report) {
        self.files = report.files.or(self.files.take());
        let Some((page, count)) = report.page else { return };
        self.log.settle(&page, count);
        for (place, (effect, record)) in report.events.iter().enumerate() {
            let is_wanted = |effect: &Effect| {
                loopwright::core::next(&self.state).contains(effect)
                    && (*effect != Effect::Check || self.mail.is_empty())
            };
            if !effect.as_ref().is_none_or(is_wanted) {
                break;
            }
            if let Event::EpochStarted(epoch) = &record.event {
                let provider =
                    |name: &str| report.limited.iter().find(|known| name.split(':').next() == Some(known)).cloned();
                self.limited = epoch.models.iter().map(|model| provider(&model.name)).collect();
            }
            self.apply(record, Entry::Stored(page.clone(), place));
        }
    }

    fn apply(&mut self, record: &Record, entry: Entry) {
        self.state.apply(record);
        self.log.latest.push(entry);
        self.ending = if let Event::TaskEnded { ending, .. } = &record.event { Some(ending.clone()) } else { None };
    }

    pub fn changes_things(&self, effect: &Effect) -> bool {
        matches!(effect, Effect::Run(call) if self.state.access(call).is_some_and(|access| access.changes_things()))
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.ending, Some(Ending::Waiting { .. }))
    }
}

/// A provider with a rate limit has a task queue of its own, which the server meters for all workers.
pub fn queue_for(provider: &str, main: &str) -> String {
    format!("{main}/{provider}")
}
