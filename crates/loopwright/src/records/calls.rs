//! Each call, paired with all that happened to it: its way through the gate, its start and its result.

use loopwright_core::{
    Access, Call, CallStatus, Event, Memo, Millis, Part, Question, Record, Skip, Snapshot, ToolResult,
};

/// What is known of one call so far.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CallRecord {
    /// The step that made it, counted from 1.
    pub step: u64,
    /// The call as the model made it.
    pub requested: Call,
    /// The call as a guardrail changed it, if one did.
    pub rewritten: Option<Call>,
    /// What it was judged to touch.
    pub access: Access,
    /// What the user was asked about it.
    pub question: Option<Question>,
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
}

impl CallRecord {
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
}

impl Calls {
    /// The calls of all the steps in `records`, in the order in which they were made.
    pub fn all<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<CallRecord> {
        let (mut calls, mut all) = (Self::default(), Vec::new());
        for record in records {
            if matches!(record.event, Event::ModelReplied { .. }) {
                all.append(&mut calls.latest);
            }
            calls.apply(record);
        }
        all.extend(calls.latest);
        all
    }

    /// Takes in the next event, and gives the call that it is about, if any.
    pub fn apply(&mut self, Record { event, at }: &Record) -> Option<&CallRecord> {
        let id = match event {
            Event::ModelReplied { parts, .. } => {
                self.step += 1;
                let new = |call: &Call| CallRecord { step: self.step, requested: call.clone(), ..Default::default() };
                self.latest = parts.iter().filter_map(Part::as_call).map(new).collect();
                return None;
            }
            Event::CallJudged { call, .. } | Event::CallApproved { call } | Event::CallStarted { call, .. } => call,
            Event::CallFinished { result, .. } => &result.call,
            _ => return None,
        };
        let known = self.latest.iter_mut().find(|known| known.requested.id == *id)?;
        match event {
            Event::CallJudged { access, question, arguments, context, .. } => {
                known.rewritten = arguments.clone().map(|arguments| Call { arguments, ..known.requested.clone() });
                (known.access, known.question, known.context) = (access.clone(), question.clone(), context.clone());
            }
            Event::CallStarted { snapshot, .. } => (known.started, known.before) = (Some(*at), snapshot.clone()),
            Event::CallFinished { result, snapshot, .. } => {
                (known.result, known.after) = (Some(result.clone()), snapshot.clone());
            }
            _ => {}
        }
        Some(known)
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
