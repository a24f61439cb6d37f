//! Where a run stands: the fold of its events.

use serde::{Deserialize, Serialize};

use crate::attempts::Attempts;
use crate::calls::{OpenCalls, Stage};
use crate::{Access, Bill, Ending, Event, Failure, FailureKind, Limit, Limits, Millis, Part, Purpose, Record, Verdict};

/// Where a run stands. It holds none of the conversation, so it does not grow with the run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(crate) phase: Phase,
    pub(crate) calls: OpenCalls,
    pub(crate) attempts: Attempts,
    task: Task,
    steps: u64,
    now: Millis,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Idle,
    Check,
    Ask(Purpose),
    End(Ending),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Task {
    limits: Limits,
    steps: u64,
    bill: Bill,
    shared_budget: Option<Limits>,
    worked: Millis,
    /// The last reply had no calls, and no check has objected to it.
    has_answer: bool,
}

impl State {
    /// The state after `records`.
    pub fn fold<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut state = Self::default();
        records.into_iter().for_each(|record| state.apply(record));
        state
    }

    /// Moves on by one event.
    pub fn apply(&mut self, Record { event, at }: &Record) {
        self.tick(event, *at);
        event.charges().iter().for_each(|charge| self.task.bill.add(charge));
        match event {
            Event::RunStarted { .. } | Event::SettingsSaved { .. } | Event::Rewound { .. } => {}
            Event::HistoryGiven { .. } => {}
            Event::EpochStarted(epoch) => {
                self.attempts.set_models(&Vec::from_iter(epoch.models.iter().map(|model| &model.name)))
            }
            Event::TaskStarted { limits, .. } => {
                self.task = Task::default();
                self.start_task(limits);
                self.calls.drop_unstarted();
            }
            Event::TaskResumed { limits } => self.start_task(limits),
            Event::Checked { verdict, shared_budget, .. } => {
                self.task.shared_budget = *shared_budget;
                self.follow(verdict);
            }
            Event::ModelReplied { parts, .. } => {
                self.calls = OpenCalls::new(parts.iter().filter_map(Part::as_call).map(|call| call.id.clone()));
                self.task.has_answer = self.calls.is_empty();
                self.task.steps += 1;
                self.steps += 1;
                self.model_replied();
            }
            Event::Summarized { .. } => self.model_replied(),
            Event::ModelFailed { failure, jitter, .. } => self.model_failed(failure, *jitter),
            Event::CallJudged { call, access, question, .. } => {
                self.calls.judged(call, access, if question.is_some() { Stage::Asking } else { Stage::Cleared });
                if self.is_ending() {
                    self.calls.drop_unstarted();
                }
            }
            Event::CallApproved { call, receipt: None, .. } => self.calls.advance(call, Stage::Approved),
            Event::CallApproved { call, .. } | Event::CallDeclined { call, .. } => self.calls.answered(call),
            Event::CallDeferred { call } => self.calls.close(call),
            Event::CallReopened { call } => {
                self.task = Task::default();
                self.calls.recover();
                self.calls.drop_unstarted();
                self.calls.open(call.clone(), Stage::Asking);
            }
            Event::CallStarted { call, .. } => self.calls.advance(call, Stage::Running),
            Event::CallFinished { result, .. } => self.calls.close(&result.call),
            Event::Halted { ending } => {
                self.calls.drop_unstarted();
                self.phase = Phase::End(ending.clone());
            }
            Event::TaskEnded { .. } => self.phase = Phase::Idle,
        }
    }

    /// Counts the time since the last event as work, unless the task was paused or its process dead.
    fn tick(&mut self, event: &Event, at: Millis) {
        let follows_a_pause = matches!(
            event,
            Event::RunStarted { .. }
                | Event::SettingsSaved { .. }
                | Event::EpochStarted(_)
                | Event::TaskResumed { .. }
                | Event::CallApproved { .. }
                | Event::CallDeclined { .. }
                | Event::CallDeferred { .. }
                | Event::Rewound { .. }
        );
        if self.clock_runs() && !follows_a_pause {
            self.task.worked = self.task.worked.saturating_add(at.saturating_sub(self.now));
        }
        self.now = at;
    }

    fn clock_runs(&self) -> bool {
        self.phase != Phase::Idle && self.asking().is_none()
    }

    fn start_task(&mut self, limits: &Limits) {
        self.task.limits = *limits;
        self.calls.recover();
        self.attempts.restart(self.now);
        self.phase = Phase::Check;
    }

    fn follow(&mut self, verdict: &Verdict) {
        self.phase = match verdict {
            Verdict::GoOn if self.task.has_answer => Phase::End(Ending::Answered),
            Verdict::Rewrite { .. } if self.task.has_answer => Phase::End(Ending::Answered),
            Verdict::GoOn | Verdict::Rewrite { .. } => Phase::Ask(Purpose::Step),
            Verdict::Say { .. } => {
                self.task.has_answer = false;
                Phase::Check
            }
            Verdict::Compact(compaction) if compaction.summarize_before.is_some() => Phase::Ask(Purpose::Summary),
            Verdict::Compact(_) => Phase::Check,
            Verdict::Stop { ending } => Phase::End(ending.clone()),
        };
    }

    fn model_replied(&mut self) {
        self.attempts.replied(self.now);
        self.phase = Phase::Check;
    }

    fn model_failed(&mut self, failure: &Failure, jitter: u8) {
        let model = self.attempts.model;
        // The same request would fail again, so the checks get the chance to shrink it.
        if failure.kind == FailureKind::Overflow {
            self.phase = Phase::Check;
        } else if !self.attempts.failed(failure, jitter, self.task.limits.retries, self.now) {
            self.phase = Phase::End(Ending::Failed { reason: failure.message.clone() });
        } else if self.attempts.model != model {
            // The fallback's window may be smaller.
            self.phase = Phase::Check;
        }
    }

    /// The one budget check. Every request to a model passes it, those of sub-agents too.
    pub(crate) fn limit_reached(&self) -> Option<Limit> {
        let mut budgets = [self.budget()].into_iter().chain(self.task.shared_budget);
        budgets.find_map(|left| left.used_up()).or((self.time_left() == Some(0)).then_some(Limit::Seconds))
    }

    fn time_left(&self) -> Option<Millis> {
        Some(self.task.limits.seconds?.saturating_mul(1000).saturating_sub(self.task.worked))
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        let left = self.time_left().filter(|_| self.clock_runs() && !self.is_ending())?;
        Some(self.now.saturating_add(left))
    }

    /// Whether the task's end is decided, so that running calls should stop.
    pub fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::End(_))
    }

    /// The time of the latest event.
    pub fn now(&self) -> Millis {
        self.now
    }

    /// The steps of the whole run.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The steps of the latest task.
    pub fn task_steps(&self) -> u64 {
        self.task.steps
    }

    /// What the latest task has spent.
    pub fn bill(&self) -> &Bill {
        &self.task.bill
    }

    /// How long the latest task has worked.
    pub fn worked(&self) -> Millis {
        self.task.worked
    }

    /// What the latest task may spend.
    pub fn limits(&self) -> Limits {
        self.task.limits
    }

    /// The latest task's limits, less the steps, tokens and money that it has spent.
    pub fn budget(&self) -> Limits {
        self.task.limits.less(self.task.steps, &self.task.bill)
    }

    /// The place, among the epoch's models, of the one that will be asked next.
    pub fn model(&self) -> usize {
        self.attempts.model
    }

    /// What a model is about to be asked for, if one is.
    pub fn purpose(&self) -> Option<Purpose> {
        if let Phase::Ask(purpose) = self.phase { Some(purpose) } else { None }
    }

    /// What an open call was judged to touch.
    pub fn access(&self, call: &str) -> Option<&Access> {
        self.calls.access(call)
    }

    /// The call that waits for the user's approval, if one does.
    pub fn asking(&self) -> Option<&str> {
        self.calls.asking()
    }

    /// Whether some call of the latest step has no result yet.
    pub fn has_open_calls(&self) -> bool {
        !self.calls.is_empty()
    }
}
