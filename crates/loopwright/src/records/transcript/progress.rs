//! What the current task has done, and whether it is getting anywhere.

use std::collections::VecDeque;

use loopwright_core::{Call, CallStatus, Cause, Ending, Event, Finish, Part, ToolResult, Verdict};

use crate::base::text::{fingerprint, one_line};
use crate::records::calls::{CallRecord, Calls};

/// A cycle of up to this many steps is noticed.
const LONGEST_CYCLE: usize = 6;
/// How many of the latest calls an account lists.
const CALLS_LISTED: usize = 20;

#[derive(Debug, Clone, Default)]
pub(super) struct Progress {
    pub last_words: String,
    /// What a guardrail has made of them.
    pub rewritten: Option<String>,
    /// A check or a guardrail has stopped them.
    is_withheld: bool,
    pub last_finish: Finish,
    /// Why the latest attempt on a model gave no answer.
    pub cause: Option<Cause>,
    /// The labels of what checks have said.
    pub said: Vec<String>,
    pub said_before_last_call: usize,
    pub repeated_steps: u32,
    pub calls_made: usize,
    pub may_have_changed_things: bool,
    pub denied: Vec<Call>,
    latest_calls: VecDeque<String>,
    /// Fingerprints of calls with their results: those of the step under way, and of whole recent steps.
    this_step: Vec<String>,
    recent_steps: VecDeque<String>,
}

impl Progress {
    pub fn apply(&mut self, event: &Event, calls: &Calls) {
        match event {
            Event::TaskStarted { .. } | Event::CallReopened { .. } => *self = Self::default(),
            // The user asked to go on, so the model gets its warnings afresh.
            Event::TaskEnded { .. } => {
                (self.said, self.said_before_last_call, self.repeated_steps) = (Vec::new(), 0, 0)
            }
            Event::Checked { verdict: Verdict::Say { about, .. }, .. } => self.said.push(about.clone()),
            Event::Checked { verdict: Verdict::Rewrite { text }, .. } => self.rewritten = Some(text.clone()),
            Event::Checked { verdict: Verdict::Stop { ending }, by_program: true, .. } => {
                self.is_withheld =
                    matches!(ending, Ending::Failed { .. } | Ending::Refused { .. } | Ending::Stuck { .. });
            }
            Event::ModelFailed { failure, .. } => self.cause = Some(failure.likely_cause()),
            Event::ModelReplied { parts, finish, .. } => {
                (self.rewritten, self.is_withheld) = (None, false);
                self.cause = (*finish == Finish::Refused).then_some(Cause::Refusal);
                (self.last_words, self.last_finish) = (Part::answer_in(parts), *finish);
                self.this_step.clear();
                if parts.iter().any(|part| part.as_call().is_some()) {
                    self.said_before_last_call = self.said.len();
                }
            }
            Event::CallFinished { result, .. } => {
                if let Some(call) = calls.get(&result.call) {
                    self.call_finished(call, result);
                }
                if self.this_step.len() == calls.latest().len() {
                    self.step_finished();
                }
            }
            _ => {}
        }
    }

    fn call_finished(&mut self, record: &CallRecord, result: &ToolResult) {
        let (call, requested) = (record.call(), record.requested.arguments.to_string());
        self.this_step.push(fingerprint([call.name.as_str(), &requested, &result.text].join("\0").as_bytes()));
        let arguments = record.rewritten.as_ref().map_or(requested, |call| call.arguments.to_string());
        self.calls_made += 1;
        self.may_have_changed_things |= record.access.changes_things();
        if result.status == CallStatus::Denied {
            self.denied.push(call.clone());
        }
        let mark = if result.status == CallStatus::Ok { "" } else { "not done: " };
        let line = format!("- {} {} -> {mark}{}", call.name, one_line(&arguments, 120), one_line(&result.text, 120));
        keep_latest(&mut self.latest_calls, line, CALLS_LISTED);
    }

    /// A step is progress if anything in it is new: a call, or the result of an old one.
    fn step_finished(&mut self) {
        self.this_step.sort();
        let step = self.this_step.concat();
        self.repeated_steps = if self.recent_steps.contains(&step) { self.repeated_steps + 1 } else { 0 };
        keep_latest(&mut self.recent_steps, step, LONGEST_CYCLE);
    }

    pub fn account(&self, may_quote: bool) -> String {
        let mut lines = Vec::new();
        if self.calls_made > 0 {
            lines.push("Unfinished. Calls so far:".to_owned());
            let earlier = self.calls_made - self.latest_calls.len();
            lines.extend((earlier > 0).then(|| format!("- ({earlier} earlier calls)")));
            lines.extend(self.latest_calls.iter().cloned());
        }
        if may_quote && !self.is_withheld && !self.last_words.trim().is_empty() {
            lines.push(format!("The model last said: {}", self.last_words.trim()));
        }
        lines.join("\n")
    }
}

fn keep_latest(items: &mut VecDeque<String>, item: String, most: usize) {
    items.push_back(item);
    if items.len() > most {
        items.pop_front();
    }
}
