//! Each call, paired with all that happened to it: its way through the gate, its start and its result.

use loopwright_core::{
    Access, Call, CallStatus, Event, Memo, Millis, Part, Question, Receipt, Record, Skip, Snapshot, ToolResult,
};
use serde_json::Value;

/// The key of the note that names the agent to which the conversation was handed.
pub(crate) const HANDOFF: &str = "handed to";

/// What is known of one call so far.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CallRecord {
    /// The step that made it, counted from 1.
    pub step: u64,
    /// The call as the model made it.
    pub requested: Call,
    /// The call as a guardrail or its approver changed it, if one did.
    pub rewritten: Option<Call>,
    /// What it was judged to touch.
    pub access: Access,
    /// What the user was last asked about it.
    pub question: Option<Question>,
    /// Who answered that, once somebody has.
    pub receipt: Option<Receipt>,
    /// What guardrails add to its result.
    pub context: Option<String>,
    /// When it began to run, if it did.
    pub started: Option<Millis>,
    /// The snapshot that its start names.
    pub before: Option<Snapshot>,
    /// The one that its result names. [`Journal::file_changes`](crate::Journal::file_changes) takes both.
    pub after: Option<Snapshot>,
    /// Its result, once it has one.
    pub result: Option<ToolResult>,
    /// The conversation has gone on without it, and it still waits for its answer.
    pub is_deferred: bool,
    /// After the first time, the model has had a result that says so, and gets the real one as news.
    pub(crate) times_deferred: u32,
    pub(crate) times_asked: u32,
    /// The time of the reply that made it.
    pub(crate) made_at: Millis,
    /// The agent to which the conversation had been handed by then.
    pub(crate) agent: String,
    /// Each question that the user has said yes to, with the arguments that the yes was for.
    pub(crate) approved: Vec<(Question, Value)>,
    /// The approver's own arguments.
    pub(crate) edited: Option<Value>,
    /// The user's words if the answer was not a yes, and whether they are a reply.
    pub(crate) declined: Option<(Option<String>, bool)>,
}

impl CallRecord {
    /// The question that has no answer yet, and its id.
    pub(crate) fn open_question(&self) -> Option<(&str, &Question)> {
        let question = self.question.as_ref().filter(|_| self.receipt.is_none() && self.result.is_none())?;
        // Before format 3, a question had no id of its own.
        Some((if question.id.is_empty() { &self.requested.id } else { &question.id }, question))
    }

    /// The call that guardrails start from.
    pub(crate) fn proposed(&self) -> Call {
        let arguments = self.edited.as_ref().unwrap_or(&self.requested.arguments).clone();
        Call { arguments, ..self.requested.clone() }
    }

    fn apply(&mut self, event: &Event, at: Millis) {
        // The answer to a sub-agent's question only passes through the call that started the sub-agent.
        let own_question = || self.question.clone().filter(|question| question.asker.is_none());
        match event {
            Event::CallJudged { access, question, arguments, context, .. } => {
                self.rewritten = arguments.clone().map(|arguments| Call { arguments, ..self.requested.clone() });
                (self.access, self.context) = (access.clone(), context.clone());
                if question.is_some() || self.receipt.is_none() {
                    (self.question, self.receipt) = (question.clone(), None);
                    self.times_asked += u32::from(question.is_some());
                }
            }
            Event::CallApproved { receipt, arguments, .. } => {
                if let Some(question) = own_question() {
                    self.approved.push((question, arguments.as_ref().unwrap_or(&self.call().arguments).clone()));
                    self.edited = arguments.clone().or(self.edited.take());
                }
                self.receipt = Some(receipt.clone().unwrap_or_default());
            }
            Event::CallDeclined { receipt, words, is_reply, .. } => {
                self.declined = own_question().map(|_| (words.clone(), *is_reply));
                self.receipt = Some(receipt.clone());
            }
            Event::CallDeferred { .. } => (self.is_deferred, self.times_deferred) = (true, self.times_deferred + 1),
            Event::CallReopened { .. } => self.is_deferred = false,
            Event::CallStarted { snapshot, .. } => (self.started, self.before) = (Some(at), snapshot.clone()),
            Event::CallFinished { result, snapshot, .. } => {
                (self.result, self.after) = (Some(result.clone()), snapshot.clone());
            }
            _ => {}
        }
    }

    /// The event that closes it without running it.
    pub(crate) fn skipped(&self, why: Skip) -> Event {
        let (status, text) = match why {
            Skip::NeverStarted => {
                (CallStatus::Interrupted, "This call was interrupted before it started, and did not run.")
            }
            Skip::MayHaveRun => (
                CallStatus::Unknown,
                "This call was interrupted by a crash, so its outcome is unknown: it may have run. \
                 Check its effects before you repeat it.",
            ),
        };
        self.closed(status, text.to_owned())
    }

    /// The event that closes it with the word of the gate or the user.
    pub(crate) fn closed(&self, status: CallStatus, text: String) -> Event {
        Event::CallFinished {
            result: self.result_of(status, text),
            memo: Memo::new(),
            charges: Vec::new(),
            snapshot: None,
            warnings: Vec::new(),
        }
    }

    pub(crate) fn result_of(&self, status: CallStatus, text: String) -> ToolResult {
        let Call { id, name, .. } = &self.requested;
        ToolResult { call: id.clone(), tool: name.clone(), status, text, images: Vec::new() }
    }

    /// The call that is judged and run.
    pub fn call(&self) -> &Call {
        self.rewritten.as_ref().unwrap_or(&self.requested)
    }
}

/// The calls of a run's latest step. Give it the run's events in order.
#[derive(Debug, Clone, Default)]
pub struct Calls {
    step: u64,
    latest: Vec<CallRecord>,
    /// Those of earlier steps that still wait.
    deferred: Vec<CallRecord>,
    agent: String,
}

impl Calls {
    /// The calls of all the steps in `records`, in the order in which they were made.
    pub fn all<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<CallRecord> {
        let (mut calls, mut all) = (Self::default(), Vec::<CallRecord>::new());
        for record in records {
            match calls.apply(record) {
                Some(call) => all
                    .iter_mut()
                    .rfind(|known| known.requested.id == call.requested.id)
                    .into_iter()
                    .for_each(|known| known.clone_from(call)),
                None if matches!(record.event, Event::ModelReplied { .. }) => all.extend(calls.latest.iter().cloned()),
                None => {}
            }
        }
        all
    }

    /// Takes in the next event, and gives the call that it is about, if any.
    pub fn apply(&mut self, Record { event, at }: &Record) -> Option<&CallRecord> {
        if let Some(agent) = event.memo().and_then(|memo| memo.get(HANDOFF)?.as_str()) {
            agent.clone_into(&mut self.agent);
        }
        let id = match event {
            Event::ModelReplied { parts, .. } => {
                self.step += 1;
                self.deferred.extend(self.latest.drain(..).filter(|call| call.is_deferred));
                self.latest.extend(parts.iter().filter_map(Part::as_call).map(|call| CallRecord {
                    step: self.step,
                    requested: call.clone(),
                    made_at: *at,
                    agent: self.agent.clone(),
                    ..CallRecord::default()
                }));
                return None;
            }
            Event::CallReopened { call } => {
                self.latest.extend(self.deferred.extract_if(.., |known| known.requested.id == *call));
                call
            }
            Event::CallJudged { call, question, .. } => {
                // A call that repeats a deferred one takes its question over.
                let id = question.as_ref().map(|question| question.id.as_str());
                self.deferred.retain(|known| known.open_question().map(|(id, _)| id) != id);
                call
            }
            Event::CallApproved { call, .. }
            | Event::CallDeclined { call, .. }
            | Event::CallDeferred { call }
            | Event::CallStarted { call, .. } => call,
            Event::CallFinished { result, .. } => &result.call,
            _ => return None,
        };
        let known = self.latest.iter_mut().find(|known| known.requested.id == *id && known.result.is_none())?;
        known.apply(event, *at);
        Some(known)
    }

    /// The calls of earlier steps that still wait for their answer.
    pub(crate) fn deferred(&self) -> &[CallRecord] {
        &self.deferred
    }

    /// The agent whose turn it is: the one that made the open calls, or else the one that was last handed the run.
    pub(crate) fn agent(&self) -> &str {
        let open = self.latest.iter().rfind(|call| call.result.is_none() && !call.is_deferred);
        open.map_or(&self.agent, |call| &call.agent)
    }

    /// The latest step's call with this id.
    pub fn get(&self, id: &str) -> Option<&CallRecord> {
        self.latest.iter().find(|known| known.requested.id == id)
    }

    /// The latest step's calls, in the model's order.
    pub fn latest(&self) -> &[CallRecord] {
        &self.latest
    }
}
