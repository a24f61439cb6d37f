//! The stages of one tool call: judge, approve, run, or skip.

use std::time::Duration;

use loopwright_core::{Call, CallStatus, Ending, Event, Skip, Snapshot, State, ToolResult};
use tokio::task::{JoinError, JoinSet};

use super::Executor;
use crate::gate::{Approval, Refusal};
use crate::tool::{CallSetting, Leavings};
use crate::{Scope, Transcript};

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
            Some(approver) => {
                approver.approve(passage.changed.as_ref().unwrap_or(transcript.call(id)), &passage.question).await
            }
            None => Approval::Later,
        };
        self.answered(id, approval, transcript)
    }

    /// The event for the user's answer to the question about a call.
    pub fn answered(&self, id: &str, approval: Approval, transcript: &Transcript) -> Event {
        let (call, question) = (transcript.call(id), transcript.passage(id).question);
        match approval {
            Approval::Later => super::ended(Ending::Waiting { call: call.id.clone(), question }, transcript),
            Approval::Yes => Event::CallApproved { call: call.id.clone() },
            Approval::Always => {
                self.gate.allow_from_now_on(&question.rules);
                Event::CallApproved { call: call.id.clone() }
            }
            Approval::No(reason) => {
                let reason = reason.map(|reason| format!(": {}", self.gate.redact(reason))).unwrap_or_default();
                let text =
                    format!("Not approved{reason}. Do not repeat this call; find another way or say what you need.");
                finished(call, CallStatus::Denied, text)
            }
        }
    }

    pub(super) async fn run(&self, id: &str, state: &State, transcript: &Transcript) -> Event {
        let passage = transcript.passage(id);
        let call = passage.changed.as_ref().unwrap_or(transcript.call(id));
        if self.stop.is_cancelled() {
            return skipped(call, Skip::NeverStarted, None);
        }
        let limit = transcript.output_limit();
        let (tool, access) = match self.gate.admit(call, state.access(id)) {
            Ok(admitted) => admitted,
            Err(Refusal { status, text }) => return finished(call, status, self.gate.bound(text, limit)),
        };
        let scope = Scope::new(CallSetting {
            gate: self.gate.clone(),
            access,
            context: self.context.clone(),
            stop: self.stop.clone(),
            output_limit: limit,
            budget: state.budget(),
            memo: transcript.memo(),
        });
        // A task of its own, so that a tool that panics or blocks takes nothing else with it.
        let (run, arguments, its_scope, mut running) =
            (tool.run.clone(), call.arguments.clone(), scope.clone(), JoinSet::new());
        running.spawn(async move { run(arguments, its_scope).await.map_err(|error| error.0) });
        let (status, text) = self.outcome_of(running).await;

        let text = if text.trim().is_empty() { "(no output)".to_owned() } else { self.gate.bound(text, limit) };
        let mut result = result(call, status, text);
        for addition in passage.context.iter().chain(&self.hooks_after(call, &result).await) {
            result.text += &format!("\n\n{addition}");
        }
        // After the hooks, because what a formatter changes is the run's work too.
        let snapshot = self.snapshot_after(id, transcript).await;
        let Leavings { memo, charges } = std::mem::take(&mut *scope.leavings());
        Event::CallFinished { result, memo, charges, snapshot }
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
    ToolResult { call: call.id.clone(), tool: call.name.clone(), status, text }
}
