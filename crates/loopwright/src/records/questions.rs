//! The questions of a run: which of them wait, and which one an answer is for.

use std::collections::HashMap;

use loopwright_core::{CallStatus, Ending, Event, Millis, Question, Receipt, Record};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::Calls;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;

/// A question that waits for its answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// The run to answer.
    pub run: String,
    /// What the answer must name.
    pub call: String,
    /// The tool. For a sub-agent's question it is the one that started the sub-agent, and for a teammate's empty.
    pub tool: String,
    /// Its arguments.
    pub arguments: Value,
    /// What is asked.
    pub question: Question,
    /// Since when.
    pub since: Millis,
    /// The conversation has gone on without it.
    pub is_deferred: bool,
}

/// A waiting question, and what only the loop needs of it.
#[derive(Debug, Clone)]
pub(crate) struct Asked {
    pub pending: Pending,
    /// The call of this run that it holds up. A teammate's question holds up none.
    pub holds_up: Option<String>,
    /// A task has ended on it, so anybody may have seen it.
    has_paused: bool,
}

/// The fold of a run's questions and answers.
#[derive(Debug, Clone, Default)]
pub struct Questions {
    run: String,
    waiting: Vec<Asked>,
    /// For each answered question: whether it was a yes, and with which arguments.
    answered: HashMap<String, (bool, Option<Value>)>,
    /// A question that has paused the run is no longer waiting.
    has_earlier_pauses: bool,
    /// One has been deferred, dropped or answered by name. An answer to it that names none could still be on its way.
    needs_names: bool,
}

impl Questions {
    /// The questions among a run's events.
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let (mut questions, mut calls) = (Self::default(), Calls::default());
        for record in records {
            calls.apply(record);
            questions.apply(record, &calls);
        }
        questions
    }

    /// Those that wait, the oldest first.
    pub fn waiting(&self) -> Vec<Pending> {
        self.waiting.iter().map(|asked| asked.pending.clone()).collect()
    }

    pub(crate) fn asked(&self) -> &[Asked] {
        &self.waiting
    }

    pub(crate) fn any_waits(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// `calls` has taken the event in already.
    pub(crate) fn apply(&mut self, Record { event, at }: &Record, calls: &Calls) {
        let is_of = |call: &String, asked: &Asked| asked.holds_up.as_ref() == Some(call);
        match event {
            Event::RunStarted { run, .. } => {
                // What a fork's source has put aside is for the source to settle.
                self.settle(|asked| asked.pending.is_deferred, false);
                self.run.clone_from(run);
            }
            Event::CallJudged { call, .. } => {
                let record = calls.get(call);
                let open = record.and_then(|record| record.open_question());
                self.settle(|asked| is_of(call, asked) && open.is_none_or(|(id, _)| id != asked.pending.call), false);
                if let Some((record, (id, question))) = record.zip(open) {
                    let asked = self.ask(id, question, *at);
                    (asked.pending.tool, asked.holds_up) = (record.requested.name.clone(), Some(call.clone()));
                    (asked.pending.arguments, asked.pending.is_deferred) = (record.call().arguments.clone(), false);
                }
            }
            Event::TaskEnded { ending: Ending::Waiting { call, question }, .. } => {
                self.settle(|asked| asked.holds_up.is_none() && asked.pending.call != *call, false);
                self.ask(call, question, *at).has_paused = true;
            }
            Event::TaskEnded { .. } => self.settle(|asked| asked.holds_up.is_none(), false),
            Event::CallDeferred { call } | Event::CallReopened { call } => {
                self.needs_names = true;
                for asked in self.waiting.iter_mut().filter(|asked| is_of(call, asked)) {
                    (asked.pending.is_deferred, asked.has_paused) = (matches!(event, Event::CallDeferred { .. }), true);
                }
            }
            Event::CallApproved { receipt: Some(receipt), arguments, .. } => self.answer(receipt, true, arguments),
            Event::CallDeclined { receipt, .. } => self.answer(receipt, false, &None),
            // Before format 3 no answer had a name, and a no was nothing but the call's result.
            Event::CallApproved { call, .. } => self.settle(|asked| is_of(call, asked), true),
            Event::CallFinished { result, .. } => {
                self.settle(|asked| is_of(&result.call, asked), result.status != CallStatus::Interrupted);
            }
            _ => {}
        }
    }

    fn ask(&mut self, id: &str, question: &Question, since: Millis) -> &mut Asked {
        let place = self.waiting.iter().position(|asked| asked.pending.call == id).unwrap_or_else(|| {
            let (run, call, question) = (self.run.clone(), id.to_owned(), question.clone());
            let (tool, arguments, is_deferred) = Default::default();
            let pending = Pending { run, call, tool, arguments, question, since, is_deferred };
            self.waiting.push(Asked { pending, holds_up: None, has_paused: false });
            self.waiting.len() - 1
        });
        &mut self.waiting[place]
    }

    fn answer(&mut self, receipt: &Receipt, is_yes: bool, arguments: &Option<Value>) {
        self.settle(|asked| asked.pending.call == receipt.question, receipt.is_unnamed);
        self.answered.insert(receipt.question.clone(), (is_yes, arguments.clone()));
    }

    fn settle(&mut self, is_it: impl Fn(&Asked) -> bool, is_unnamed: bool) {
        for _ in self.waiting.extract_if(.., |asked| is_it(asked)).filter(|asked| asked.has_paused) {
            self.has_earlier_pauses = true;
            self.needs_names |= !is_unnamed;
        }
    }

    /// The question that an answer names, or `None` if the same answer has been given before.
    pub(crate) fn named(&self, name: &str, is_yes: bool, arguments: &Option<Value>) -> Result<Option<&Asked>> {
        let (run, shown) = (&self.run, one_line(name, 100));
        match (self.waiting.iter().find(|asked| asked.pending.call == name), self.answered.get(name)) {
            (Some(asked), _) => Ok(Some(asked)),
            (_, Some((was_yes, given))) if (*was_yes, given) == (is_yes, arguments) => Ok(None),
            (_, Some(_)) => {
                Err(Error::Stale(format!("call {shown} of run {run} has had another answer, which stands")))
            }
            _ => Err(Error::Stale(format!("run {run} does not wait for call {shown}; {}", self.choices()))),
        }
    }

    /// The question for an answer that names none. A yes counts only where it cannot have been meant for another:
    /// the run has paused on no other, or the answerer was `shown` this one and has answered each in its turn.
    pub(crate) fn unnamed(&self, is_yes: bool, shown: Option<&str>) -> Result<&Asked> {
        let run = &self.run;
        let is_plain =
            |only: &Asked| !self.has_earlier_pauses || (!self.needs_names && shown == Some(&only.pending.call));
        match &self.waiting[..] {
            [] => return Err(Error::usage(format!("run {run} is not waiting for an approval; resume it instead"))),
            [only] => Some(only).filter(|only| !is_yes || is_plain(only)),
            several => several
                .iter()
                .find(|asked| asked.has_paused && !asked.pending.is_deferred)
                .filter(|_| !is_yes || several.iter().filter(|asked| asked.has_paused).map(is_plain).eq([true])),
        }
        .ok_or_else(|| {
            Error::Stale(format!(
                "run {run} has asked about several calls, so name the one that you mean; {}",
                self.choices()
            ))
        })
    }

    fn choices(&self) -> String {
        let describe =
            |asked: &Asked| format!("{} ({})", asked.pending.call, one_line(&asked.pending.question.action, 200));
        match self.waiting.iter().map(describe).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => "it waits for none".to_owned(),
            some => format!("it waits for {some}"),
        }
    }
}
