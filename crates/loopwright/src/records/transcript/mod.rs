//! The conversation as the model will see it: the second fold of a run's events, beside the core's state.

mod history;
mod outcome;
mod pins;
mod progress;
mod summary;
mod window;

use std::collections::HashSet;
use std::sync::Arc;

use loopwright_core::{
    Bill, Call, Cause, Ending, Epoch, Event, FailureKind, Finish, Memo, Message, Millis, Part, Purpose, Record, State,
    ToolResult, Verdict,
};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use history::calls_in;
pub use history::{History, MASK, is_worth_masking};
pub(crate) use pins::PINNED;
pub use pins::Pin;
use pins::Pins;
use progress::Progress;
pub use window::Window;
pub(crate) use window::too_big;

use crate::model::Request;
pub(crate) use crate::model::estimate;
use crate::records::calls::{CallRecord, Calls};
use crate::records::questions::Questions;

/// The key of the note with what the user wants of the summary that the same event asks for.
pub(crate) const SUMMARY_WISHES: &str = "summary wishes";
/// The key of the note with the images of the message that the same event delivers.
pub(crate) const IMAGES_SAID: &str = "images said";

const WITHHELD: &str = "(This answer was withheld.)";

/// What has been said in a run, and what a [`Check`](crate::Check) may need to know about it.
#[derive(Debug, Clone, Default)]
pub struct Transcript {
    epoch: Arc<Epoch>,
    history: History,
    window: Window,
    task: Arc<TaskText>,
    progress: Progress,
    ending: Option<(Ending, String)>,
    call_ids: HashSet<String>,
    calls: Calls,
    questions: Questions,
    pins: Pins,
    /// What the user has agreed to for the whole run.
    grants: Vec<String>,
    memo: Arc<Memo>,
    /// Models that have refused a request because it had tools.
    toolless: HashSet<String>,
    /// Each model with a field that it has refused.
    refused_fields: Vec<(String, String)>,
    steps: u64,
    summaries: u64,
    summary_wishes: Option<String>,
    started_at: Option<Millis>,
    replied_at: Millis,
    /// What the whole run has spent, and its steps and bill when the current task began.
    bill: Bill,
    before_the_task: (u64, Bill),
    was_rewound: bool,
    worked: Millis,
}

#[derive(Debug, Default)]
struct TaskText {
    /// As the model reads it.
    text: String,
    answer_schema: Option<Value>,
}

impl Transcript {
    /// That of a run with these events.
    pub fn of(records: &[Record]) -> Self {
        Self::fold(records).1
    }

    /// Both folds of a run's events.
    pub(crate) fn fold<'a>(records: impl IntoIterator<Item = &'a Record>) -> (State, Self) {
        let (mut state, mut transcript) = (State::default(), Self::default());
        for record in records {
            state.apply(record);
            transcript.apply(record, &state);
        }
        (state, transcript)
    }

    /// Goes through a run's events, and shows `look` the transcript from which each request was made, with the place
    /// of the event that tells what came of it: a reply, a summary or a failure.
    pub fn before_each_request<'a>(
        records: impl IntoIterator<Item = &'a Record>,
        mut look: impl FnMut(usize, Purpose, &Self),
    ) {
        let (mut state, mut transcript) = (State::default(), Self::default());
        for (place, record) in records.into_iter().enumerate() {
            if matches!(record.event, Event::ModelReplied { .. } | Event::Summarized { .. } | Event::ModelFailed { .. })
            {
                look(place, state.purpose().unwrap_or(Purpose::Step), &transcript);
            }
            state.apply(record);
            transcript.apply(record, &state);
        }
    }

    /// Takes in an event that has just been applied to `state`.
    pub(crate) fn apply(&mut self, record: &Record, state: &State) {
        let event = &record.event;
        self.calls.apply(record);
        self.questions.apply(record, &self.calls);
        self.pins.apply(event);
        self.progress.apply(event, &self.calls);
        event.charges().iter().for_each(|charge| self.bill.add(charge));
        if matches!(event, Event::TaskStarted { .. } | Event::CallReopened { .. }) {
            self.before_the_task = (self.steps, self.bill.clone());
        }
        match event {
            Event::Rewound { .. } => self.was_rewound = true,
            Event::HistoryGiven { messages } => {
                self.call_ids.extend(messages.iter().flat_map(history::calls_in).map(|call| call.id.clone()));
                messages.iter().for_each(|message| self.history.push(message.clone()));
            }
            Event::EpochStarted(epoch) => {
                self.history.set_head(epoch);
                self.epoch = Arc::new(epoch.clone());
            }
            Event::TaskStarted { text, answer_schema, images, .. } => {
                self.task =
                    Arc::new(TaskText { text: task_text(text, answer_schema), answer_schema: answer_schema.clone() });
                self.history.start_task(&self.task.text, images);
                self.ending = None;
            }
            Event::TaskResumed { .. } => self.ending = None,
            Event::Checked { verdict: Verdict::Say { text, .. }, memo, .. } => {
                let images = memo.get(IMAGES_SAID).and_then(|images| Vec::deserialize(images).ok());
                self.history.say_and_show(text, &images.unwrap_or_default());
            }
            Event::Checked { verdict: Verdict::Compact(compaction), memo, .. } => {
                self.summary_wishes = memo.get(SUMMARY_WISHES).and_then(Value::as_str).map(str::to_owned);
                self.history.compact(compaction);
            }
            Event::Checked { verdict: Verdict::Rewrite { text }, .. } => self.history.reword_reply(text),
            Event::Checked { verdict: Verdict::Stop { ending: Ending::Refused { .. } }, .. } => {
                self.history.reword_reply(WITHHELD);
            }
            Event::Summarized { summary: Some(notes), is_marked, .. } => {
                self.summaries += 1;
                let (pinned, plan) = (self.carried_over(), self.memo.get("plan").and_then(Value::as_str));
                self.history.replace_by_summary(|has_task| {
                    let task = has_task.then_some(&*self.task.text);
                    if *is_marked {
                        summary::message(notes, pinned, task)
                    } else {
                        summary::in_format_1(notes, plan, task)
                    }
                });
            }
            Event::ModelReplied { parts, charge, .. } => {
                self.window.measured(charge.tokens, &self.history);
                self.call_ids.extend(parts.iter().filter_map(Part::as_call).map(|call| call.id.clone()));
                self.history.push_reply(&charge.model, parts);
                self.started_at.get_or_insert(record.at);
                self.replied_at = record.at;
            }
            Event::ModelFailed { model, failure, .. } if failure.kind == FailureKind::NoTools => {
                self.toolless.insert(model.clone());
            }
            Event::ModelFailed { failure, .. } if failure.kind == FailureKind::NoImages => {
                self.history.drop_images(failure.images_kept as usize)
            }
            Event::ModelFailed { failure, .. } if failure.kind == FailureKind::StaleReasoning => {
                self.history.drop_reasoning()
            }
            Event::ModelFailed { model, failure, .. } => {
                self.refused_fields.extend(failure.field.clone().map(|field| (model.clone(), field)))
            }
            Event::CallApproved { call, arguments: None, .. } => {
                let approved = self.calls.get(call).filter(|call| !call.approved.is_empty() && call.result.is_none());
                self.grants.extend(approved.into_iter().flat_map(|call| call.access.grants()).map(str::to_owned));
            }
            Event::CallDeferred { call } => self.history.defer(call, &self.calls),
            Event::CallFinished { result, .. } => self.history.add_result(result, &self.calls),
            Event::TaskEnded { ending, text, .. } => self.ending = Some((ending.clone(), text.clone())),
            _ => {}
        }
        if let Some(memo) = event.memo().filter(|memo| !memo.is_empty()) {
            let lasting = memo.iter().filter(|(key, _)| *key != IMAGES_SAID);
            Arc::make_mut(&mut self.memo).extend(lasting.map(|(key, value)| (key.clone(), value.clone())));
        }
        self.window.apply(event, self.epoch.models.get(state.model()), &self.history);
        (self.steps, self.worked) = (state.steps(), state.worked());
    }

    /// The messages of the next request.
    pub fn messages(&self) -> &[Arc<Message>] {
        self.history.messages()
    }

    /// The current task, as the model was given it.
    pub fn task(&self) -> &str {
        &self.task.text
    }

    /// The models, system text and tools in force.
    pub fn epoch(&self) -> &Epoch {
        &self.epoch
    }

    /// What the model offers as its answer: the words of the last message, if that is a reply.
    pub fn answer(&self) -> Option<String> {
        self.history.ends_in_a_reply().then(|| self.progress.last_words.clone())
    }

    /// How often a summary has taken the place of earlier messages.
    pub fn summaries(&self) -> u64 {
        self.summaries
    }

    /// The calls of the latest reply, as guardrails left them.
    pub fn latest_calls(&self) -> impl Iterator<Item = &Call> {
        self.calls.latest().iter().map(CallRecord::call)
    }

    /// The pinned texts that compaction keeps: as many as fit in a quarter of the window, the latest preferred.
    pub fn pins(&self) -> Vec<&Pin> {
        self.pins.within(self.window.weight(self.window.room() / 4)).0
    }

    /// The text that is pinned under this name, whether or not it fits.
    pub fn pinned(&self, name: &str) -> Option<&str> {
        self.pins.get(name).map(|pin| &*pin.text)
    }

    /// Whether any of the task's own calls could change something.
    pub fn may_have_changed_things(&self) -> bool {
        self.progress.may_have_changed_things
    }

    /// How often a check has said something under this label since the task was started or resumed.
    pub fn times_said(&self, about: &str) -> usize {
        self.progress.said.iter().filter(|label| *label == about).count()
    }

    /// As [`times_said`](Self::times_said), since the model last called a tool.
    pub fn times_said_in_a_row(&self, about: &str) -> usize {
        self.progress.said[self.progress.said_before_last_call..].iter().filter(|label| *label == about).count()
    }

    /// The request for the next step.
    pub fn request(&self) -> Request {
        Request {
            system: self.epoch.system.clone(),
            surroundings: history::surroundings(&self.epoch),
            tools: self.epoch.tools.clone(),
            messages: self.messages().to_vec(),
            epoch_start: self.history.epoch_start(),
            window: self.window.configured(),
            max_output_tokens: self.window.output_cap(&self.history),
            answer_schema: self.task.answer_schema.clone(),
            refuses_tools: self.toolless.contains(self.window.model()),
            refused_fields: self.refused_fields(),
            ..Request::default()
        }
    }

    /// The request for the next step, or for the summary that a compaction has asked for.
    pub fn request_for(&self, purpose: Purpose) -> Request {
        match purpose {
            Purpose::Step => self.request(),
            Purpose::Summary => self.summary_request(),
        }
    }

    fn refused_fields(&self) -> Vec<String> {
        let its_own = self.refused_fields.iter().filter(|(model, _)| model == self.window.model());
        its_own.map(|(_, field)| field.clone()).collect()
    }

    /// The request for the summary that the latest compaction asked for.
    pub(crate) fn summary_request(&self) -> Request {
        let request = summary::request(&self.history, &self.window, self.summary_wishes.as_deref());
        Request { refused_fields: self.refused_fields(), ..request }
    }

    /// Identifies the content of the next request.
    pub(crate) fn fingerprint(&self) -> String {
        self.history.fingerprint()
    }

    /// A call of the latest reply. The core names no others.
    pub(crate) fn call(&self, id: &str) -> &CallRecord {
        self.calls.get(id).expect("an open call is in the latest reply")
    }

    pub(crate) fn shared_epoch(&self) -> Arc<Epoch> {
        self.epoch.clone()
    }

    pub(crate) fn grants(&self) -> &[String] {
        &self.grants
    }

    pub(crate) fn has_call_id(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.history.results(0..self.messages().len())
    }

    /// The most bytes that one result may hold.
    pub(crate) fn output_limit(&self) -> usize {
        self.window.output_limit(&self.history)
    }

    /// What the task has done so far, for the user of a task that has no answer.
    pub(crate) fn account(&self, may_quote: bool) -> String {
        self.progress.account(may_quote)
    }

    /// The answer as the guardrails left it.
    pub(crate) fn final_answer(&self) -> Option<String> {
        self.progress.rewritten.clone().or_else(|| self.answer())
    }

    pub(crate) fn cause(&self) -> Option<Cause> {
        match self.ending.as_ref()?.0 {
            Ending::Failed { .. } => self.progress.cause,
            Ending::Refused { .. } => Some(Cause::Guardrail),
            _ => None,
        }
    }

    /// The run's questions.
    pub fn questions(&self) -> &Questions {
        &self.questions
    }

    pub(crate) fn calls(&self) -> &Calls {
        &self.calls
    }

    /// The run's steps and bill before a task that is about to begin, or else before the current one.
    pub(crate) fn spent_before(&self, is_new_task: bool) -> (u64, &Bill) {
        if is_new_task { (self.steps, &self.bill) } else { (self.before_the_task.0, &self.before_the_task.1) }
    }

    /// Whether another branch of the run may have had calls with the same ids.
    pub(crate) fn was_rewound(&self) -> bool {
        self.was_rewound
    }

    /// Every message among a run's events, with those that a compaction has taken out of the requests.
    pub fn all_messages(records: &[Record]) -> Vec<Message> {
        let shortens = |record: &&Record| {
            matches!(record.event, Event::Summarized { .. } | Event::Checked { verdict: Verdict::Compact(_), .. })
        };
        let (_, transcript) = Self::fold(records.iter().filter(|record| !shortens(record)));
        transcript.messages().iter().map(|message| Message::clone(message)).collect()
    }

    /// What follows a summary, word for word.
    fn carried_over(&self) -> Vec<String> {
        let (kept, dropped) = self.pins.within(self.window.weight(self.window.room() / 4));
        let lost = dropped
            .iter()
            .take(20)
            .map(|pin| format!("There was no room for {}. Read it again if you need it.", pin.name));
        kept.iter().map(|pin| format!("Still in force, {}:\n{}", pin.name, pin.text)).chain(lost).collect()
    }

    pub(crate) fn memo(&self) -> Arc<Memo> {
        self.memo.clone()
    }

    /// How the latest task ended, and its text, unless it is still going.
    pub(crate) fn ending(&self) -> Option<&(Ending, String)> {
        self.ending.as_ref()
    }

    /// The schema that the task's answer must fit.
    pub fn answer_schema(&self) -> Option<&Value> {
        self.task.answer_schema.as_ref()
    }

    /// Why the latest reply ended.
    pub fn last_finish(&self) -> Finish {
        self.progress.last_finish
    }

    /// How many steps in a row have repeated a recent one, results included.
    pub fn repeated_steps(&self) -> u32 {
        self.progress.repeated_steps
    }

    /// How many of the task's calls have their result.
    pub fn calls_made(&self) -> usize {
        self.progress.calls_made
    }

    pub(crate) fn denied(&self) -> &[Call] {
        &self.progress.denied
    }

    /// The steps of the whole run.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// When the first reply came, before which the run had changed nothing.
    pub(crate) fn started_at(&self) -> Millis {
        self.started_at.unwrap_or_default()
    }

    /// How long the task has worked.
    pub(crate) fn worked(&self) -> Millis {
        self.worked
    }

    /// When the latest reply came.
    pub(crate) fn replied_at(&self) -> Millis {
        self.replied_at
    }

    /// The messages, with their sizes.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// How full the model's context window is.
    pub fn window(&self) -> &Window {
        &self.window
    }
}

/// The schema goes in the task's message, not the system prompt, so that each task can have its own.
pub(crate) fn task_text(text: &str, answer_schema: &Option<Value>) -> String {
    match answer_schema {
        Some(schema) => format!("{text}\n\nGive your final answer as nothing but JSON that fits this schema: {schema}"),
        None => text.to_owned(),
    }
}
