//! What passes through Temporal: a workflow's state, and its activities' arguments and results.

use std::collections::VecDeque;

use loopwright::core::{Effect, State, next};
use loopwright::replica::Tally;
use loopwright::{Answer, Ending, Event, Inbox, Options, Record, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::log::{Entry, Position};

/// The workflow's input, its state and its result. The aliases read the results that earlier versions left.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunState {
    pub run: String,
    /// Its own part of the store. Runs of earlier versions have none.
    #[serde(default)]
    pub area: Option<String>,
    /// The stored context.
    #[serde(default)]
    pub context: Option<String>,
    /// The stored first task. A sub-agent has its task from its parent's call.
    #[serde(alias = "order")]
    pub task: Option<String>,
    /// The runs above it, from the top.
    #[serde(alias = "lineage")]
    pub ancestors: Vec<Ancestor>,
    pub log: Position,
    pub state: State,
    /// The workspace's version.
    pub files: Option<String>,
    pub tally: Tally,
    /// For each model, its provider if that has a rate limit.
    #[serde(alias = "limited")]
    pub rate_limited: Vec<Option<String>>,
    pub ending: Option<Ending>,
    /// The user's messages that the model has not had yet.
    #[serde(alias = "mail")]
    pub steering: VecDeque<String>,
    /// Further tasks and answers, each of which waits until the task before it has ended or paused.
    #[serde(default)]
    pub inputs: VecDeque<Job>,
    /// Why the latest of those was refused, if it was.
    #[serde(default)]
    pub refusal: Option<String>,
    /// The question that a status has last shown.
    #[serde(default)]
    pub shown: Option<String>,
    /// The sub-agents that are at work.
    #[serde(default)]
    pub children: Vec<String>,
}

/// A task as it is stored.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredTask {
    Words(String),
    Whole { prompt: String, answer_schema: Option<Value>, options: Box<Options> },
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
pub enum Job {
    /// With the stored task.
    Open(Option<String>),
    /// With the question that it is for.
    Answer(Answer, String),
    Perform(Effect),
    Rejoin(Returned),
}

/// A sub-agent that has ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Returned {
    /// The call that started it.
    pub call: String,
    pub log: Position,
    /// The versions of the workspace that it began and ended with.
    pub files: [Option<String>; 2],
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActivityInput {
    pub job: Job,
    pub run: String,
    pub area: Option<String>,
    pub context: Option<String>,
    pub ancestors: Vec<Ancestor>,
    pub log: Position,
    pub files: Option<String>,
    pub tally: Tally,
    /// For a check, the user's next message. The workflow keeps it until an event has delivered it.
    pub steering: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ActivityOutput {
    /// The page with its events, and how many came before that.
    pub page: Option<(String, usize)>,
    /// Each event's outline. One that the workflow did not ask for comes with its effect.
    pub events: Vec<(Option<Effect>, Record)>,
    /// The workspace's version, if that may have changed.
    pub files: Option<String>,
    /// The providers that have a rate limit.
    pub rate_limited: Vec<String>,
    /// The call starts a sub-agent with this id.
    pub child: Option<String>,
}

impl RunState {
    pub fn activity_input(&self, job: Job) -> ActivityInput {
        let Self { run, area, context, ancestors, log, files, tally, .. } = self.clone();
        let steering = self.steering.front().filter(|_| matches!(job, Job::Perform(Effect::Check))).cloned();
        ActivityInput { job, run, area, context, ancestors, log, files, tally, steering }
    }

    /// Takes in an event that the workflow made itself.
    pub fn add(&mut self, event: Event, now: u64) {
        let record = Record { event, at: now.max(self.state.now()) };
        self.apply(&record, Entry::Inline(Box::new(record.clone())));
    }

    /// Takes in an activity's events. Those that were not asked for count only if the core still names their effects.
    pub fn apply_output(&mut self, output: ActivityOutput) {
        self.files = output.files.or(self.files.take());
        let Some((page, count)) = output.page else { return };
        self.log.move_to_page(&page, count);
        for (place, (effect, record)) in output.events.iter().enumerate() {
            if effect.as_ref().is_some_and(|effect| !next(&self.state).contains(effect)) {
                break;
            }
            match &record.event {
                // This check missed a message, so it is done again.
                Event::Checked { verdict: Verdict::GoOn, .. } if !self.steering.is_empty() => break,
                Event::Checked { verdict: Verdict::Say { about, .. }, .. } if about == Inbox::FROM_THE_USER => {
                    self.steering.pop_front();
                }
                Event::EpochStarted(epoch) => {
                    let provider =
                        |name: &str| output.rate_limited.iter().find(|known| name.split(':').next() == Some(known));
                    self.rate_limited = epoch.models.iter().map(|model| provider(&model.name).cloned()).collect();
                }
                _ => {}
            }
            self.apply(record, Entry::Stored(page.clone(), place));
        }
    }

    fn apply(&mut self, record: &Record, entry: Entry) {
        self.state.apply(record);
        if self.ancestors.is_empty() && matches!(record.event, Event::TaskStarted { .. } | Event::CallReopened { .. }) {
            self.tally = Tally::default();
        }
        self.log.latest.push(entry);
        self.ending = if let Event::TaskEnded { ending, .. } = &record.event { Some(ending.clone()) } else { None };
    }

    pub fn changes_things(&self, effect: &Effect) -> bool {
        matches!(effect, Effect::Run(call) if self.state.access(call).is_some_and(|access| access.changes_things()))
    }

    pub fn is_waiting(&self) -> bool {
        self.inputs.is_empty() && matches!(self.ending, Some(Ending::Waiting { .. }))
    }
}

/// A provider with a rate limit has a task queue of its own, which the server meters for all workers.
pub fn queue_for(provider: &str, main: &str) -> String {
    format!("{main}/{provider}")
}
