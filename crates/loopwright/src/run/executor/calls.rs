//! The stages of one tool call: judge, approve, run, or skip.

use std::time::Duration;

use loopwright_core::{Asker, Call, CallStatus, Ending, Event, Question, Skip, Snapshot, State, ToolResult};
use tokio::task::{JoinError, JoinSet};

use super::Executor;
use crate::base::error::Result;
use crate::records::transcript::Transcript;
use crate::seams::gate::{Approval, Gate, Refusal};
use crate::seams::scope::{CallOutputs, Suspension};

/// How long a tool has to end its work once the task is stopped.
const GRACE: Duration = Duration::from_secs(1);

impl Executor {
    pub(super) async fn judge(&self, call: &Call, transcript: &Transcript) -> Event {
        let judged = self.gate.judge(call, transcript.approved_hosts()).await;
        judged.unwrap_or_else(|Refusal { status, text }| {
            finished(call, status, self.gate.bound(text, transcript.output_limit()))
        })
    }

    pub(super) async fn approve(&self, id: &str, transcript: &Transcript) -> Event {
        let passage = transcript.passage(id);
        let approval = match &self.setup.approver {
            // A sub-agent's question comes this far only if the approver has put it off already.
            Some(approver) if passage.question.asker.is_none() => {
                let _turn = self.seat.tree.questions.lock().await;
                let call = passage.changed.as_ref().unwrap_or(transcript.call(id));
                approver.approve(call, &self.signed(passage.question)).await
            }
            _ => Approval::Later,
        };
        self.answered(id, approval, transcript)
    }

    fn signed(&self, question: Question) -> Question {
        let own = self.seat.agent().map(|agent| Asker { agent: agent.to_owned(), run: self.seat.run().to_owned() });
        Question { asker: question.asker.or(own), ..question }
    }

    /// The event for the user's answer to the question about a call.
    pub fn answered(&self, id: &str, approval: Approval, transcript: &Transcript) -> Event {
        let (call, question) = (transcript.call(id), self.signed(transcript.passage(id).question));
        if approval == Approval::Always {
            self.gate.allow_from_now_on(&question.rules);
        }
        answer_event(call, &question, approval, &self.gate)
            .unwrap_or_else(|| super::ended(Ending::Waiting { call: call.id.clone(), question }, transcript))
    }

    pub(super) async fn run(&self, id: &str, state: &State, transcript: &Transcript) -> Result<Event> {
        let passage = transcript.passage(id);
        let call = passage.changed.as_ref().unwrap_or(transcript.call(id));
        if self.stop.is_cancelled() {
            return Ok(skipped(call, Skip::NeverStarted, None));
        }
        let limit = transcript.output_limit();
        let (tool, access) = match self.gate.admit(call, state.access(id)) {
            Ok(admitted) => admitted,
            Err(Refusal { status, text }) => return Ok(finished(call, status, self.gate.bound(text, limit))),
        };
        let scope = self.scope(id, access.clone(), transcript);
        // A task of its own, so that a tool that panics or blocks takes nothing else with it.
        let (run, arguments, its_scope, mut running) =
            (tool.run.clone(), call.arguments.clone(), scope.clone(), JoinSet::new());
        running.spawn(async move { run(arguments, its_scope).await.map_err(|error| error.0) });
        let (status, text) = self.outcome_of(running).await;
        let CallOutputs { memo, charges, images, suspension } = std::mem::take(&mut *scope.outputs());
        match suspension {
            Some(Suspension::Store(error)) => return Err(error),
            Some(Suspension::Question(question)) if !self.stop.is_cancelled() => {
                let (call, question) = (id.to_owned(), Some(question));
                return Ok(Event::CallJudged { call, access, question, arguments: None, context: None });
            }
            _ => self.seat.tree.spend(self.seat.agent(), &charges),
        }

        let text = if text.trim().is_empty() { "(no output)".to_owned() } else { self.gate.bound(text, limit) };
        let mut result = ToolResult { images, ..result(call, status, text) };
        for addition in passage.context.iter().chain(&self.hooks_after(call, &result).await) {
            result.text += &format!("\n\n{addition}");
        }
        // After the hooks, because what a formatter changes is the run's work too.
        let snapshot = self.snapshot_after(id, transcript).await;
        Ok(Event::CallFinished { result, memo, charges, snapshot })
    }

    async fn outcome_of(&self, mut running: JoinSet<Result<String, String>>) -> (CallStatus, String) {
        let out_of_grace = async {
            self.stop.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let joined = tokio::select! {
            biased;
            joined = running.join_next() => joined,
            () = out_of_grace => None,
        };
        match joined {
            Some(Ok(Ok(text))) => (CallStatus::Ok, text),
            Some(Ok(Err(text))) if self.stop.is_cancelled() => {
                (CallStatus::Interrupted, format!("{CUT_SHORT}\n{text}"))
            }
            Some(Ok(Err(text))) => (CallStatus::Failed, text),
            Some(Err(error)) => (CallStatus::Failed, crashed(error)),
            None => (CallStatus::Interrupted, CUT_SHORT.to_owned()),
        }
    }
}

const CUT_SHORT: &str = "This call was interrupted while it ran, and may have done part of its work.";

fn crashed(error: JoinError) -> String {
    let panic = error.try_into_panic().ok();
    let message = panic
        .as_ref()
        .and_then(|panic| panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str)));
    format!("The tool crashed: {}. Try other arguments or another tool.", message.unwrap_or("no reason given"))
}

/// `None` for an answer that is put off.
pub(crate) fn answer_event(call: &Call, question: &Question, approval: Approval, gate: &Gate) -> Option<Event> {
    match approval {
        Approval::Later => None,
        Approval::Yes | Approval::Always => Some(Event::CallApproved { call: call.id.clone() }),
        Approval::No(reason) => {
            let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            let causes: String =
                question.reasons.iter().map(|why| format!(" It needed approval because {why}.")).collect();
            let text = format!(
                "Not approved{reason}.{causes} Do not repeat this call; find another way or say what you need."
            );
            Some(finished(call, CallStatus::Denied, gate.redact(text)))
        }
    }
}

pub(crate) fn skipped(call: &Call, why: Skip, snapshot: Option<Snapshot>) -> Event {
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
    let result = result(call, status, text.to_owned());
    Event::CallFinished { result, memo: Default::default(), charges: Vec::new(), snapshot }
}

fn finished(call: &Call, status: CallStatus, text: String) -> Event {
    Event::CallFinished {
        result: result(call, status, text),
        memo: Default::default(),
        charges: Vec::new(),
        snapshot: None,
    }
}

fn result(call: &Call, status: CallStatus, text: String) -> ToolResult {
    ToolResult { call: call.id.clone(), tool: call.name.clone(), status, text, images: Vec::new() }
}
