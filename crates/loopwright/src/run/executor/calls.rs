//! The stages of one tool call: judge, approve, run, or skip.

use std::time::Duration;

use loopwright_core::{Access, CallStatus, Event, Skip, ToolResult};
use tokio::task::{JoinError, JoinHandle};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Executor;
use super::questions::declined;
use super::recording::end_recording;
use crate::base::error::Result;
use crate::base::tool_error::ToolError;
use crate::model::ToolChoice;
use crate::records::calls::CallRecord;
use crate::records::transcript::Transcript;
use crate::seams::gate::Refusal;
use crate::seams::scope::{CallOutputs, Suspension};

/// How long a tool has to end its work once the task is stopped.
const GRACE: Duration = Duration::from_secs(1);
/// How long an irreversible call is waited for then. It is never ended.
const LONG_GRACE: Duration = Duration::from_secs(300);

const CUT_SHORT: &str = "This call was interrupted while it ran, and may have done part of its work.";
const STILL_RUNNING: &str = "This call was still running when the task was stopped, so its outcome is unknown. \
                             Check its effects before you repeat it.";
const HIDDEN: &str = "The tool failed with an internal error. Try once more, or tell the user.";

impl Executor {
    pub(super) async fn judge(&self, call: &CallRecord, transcript: &Transcript) -> Event {
        if let Some(refusal) = declined(call).or_else(|| self.against_the_tool_choice(call, transcript)) {
            return self.close(call, refusal, transcript);
        }
        let scope = self.scope(&call.requested.id, Access::default(), transcript);
        match scope.unless_stopped(self.gate.judge(call, transcript.grants(), &scope)).await {
            Some(Ok(judged)) => self.named(judged, call, transcript),
            Some(Err(refusal)) => self.close(call, refusal, transcript),
            None => call.skipped(Skip::NeverStarted),
        }
    }

    /// Not every service holds its model to the choice.
    fn against_the_tool_choice(&self, call: &CallRecord, transcript: &Transcript) -> Option<Refusal> {
        let is_first =
            transcript.calls_made() == 0 && transcript.calls().latest().iter().all(|it| it.started.is_none());
        let text = match self.invocation.config().request.tool_choice.as_ref().filter(|_| call.times_deferred == 0)? {
            ToolChoice::None => "No tool can be used for this task. Answer without one.".to_owned(),
            ToolChoice::Tool(name) if is_first && transcript.latest_calls().all(|it| it.name != *name) => {
                format!("Call {name} first.")
            }
            _ => return None,
        };
        Some(Refusal(CallStatus::Failed, text))
    }

    /// Gives a call its result without running it.
    fn close(&self, call: &CallRecord, Refusal(status, text): Refusal, transcript: &Transcript) -> Event {
        call.closed(status, self.permissions.bound(text, transcript.output_limit()))
    }

    pub(super) async fn run(&self, judged: &CallRecord, transcript: &Transcript) -> Result<Event> {
        let (id, stop) = (&judged.requested.id, &self.context.stop);
        if stop.is_cancelled() && !judged.access.irreversible && !judged.access.idempotent {
            return Ok(judged.skipped(Skip::NeverStarted));
        }
        let at_the_gate = self.scope(id, Access::default(), transcript);
        let (tool, call, access) = match self.gate.admit(judged, transcript.grants(), &at_the_gate).await {
            Ok(admitted) => admitted,
            Err(refusal) => return Ok(self.close(judged, refusal, transcript)),
        };
        let recorder = match self.begin_recording(judged, tool.uses_sandbox, transcript).await {
            Ok(recorder) => recorder,
            Err(text) => return Ok(self.close(judged, Refusal(CallStatus::Failed, text), transcript)),
        };
        let scope = self.recorded_scope(id, access.clone(), recorder.clone(), transcript);
        // This process may have been frozen since the call's start was stored.
        if let Some(mailbox) = self.invocation.mailbox.as_ref().filter(|_| access.changes_things()) {
            mailbox.ensure_held().await?;
        }
        // A task of its own, so that a tool that panics or blocks takes nothing else with it.
        let its_scope = scope.clone();
        let running = tokio::spawn(async move { (tool.run)(call.arguments, its_scope).await }.in_current_span());
        let (status, text) = self.outcome_of(running, access.irreversible).await;
        let suspension = scope.outputs().suspension.take();
        match suspension {
            Some(Suspension::Store(error)) => return Err(error),
            Some(Suspension::Question(question)) if !stop.is_cancelled() => {
                let arguments = judged.rewritten.as_ref().map(|call| call.arguments.clone());
                let (call, question, context) = (id.clone(), Some(question), judged.context.clone());
                return Ok(self.named(
                    Event::CallJudged { call, access, question, arguments, context },
                    judged,
                    transcript,
                ));
            }
            _ => {}
        }

        let images = std::mem::take(&mut scope.outputs().images);
        let mut result =
            self.gate.screen_result(judged, ToolResult { images, ..judged.result_of(status, text) }, &scope).await;
        let CallOutputs { memo, charges, .. } = std::mem::take(&mut *scope.outputs());
        self.budget.spend(self.invocation.subagent(), &charges);
        // After the guardrails, because what a formatter in a hook changes is the run's work too.
        let (snapshot, warnings) = end_recording(recorder).await;
        let warnings: Vec<String> =
            warnings.into_iter().map(|warning| self.permissions.secrets.redact(warning)).collect();
        result.text.extend(warnings.iter().map(|warning| format!("\n[{warning}]")));
        Ok(Event::CallFinished { result, memo, charges, snapshot, warnings })
    }

    async fn outcome_of(
        &self,
        running: JoinHandle<Result<String, ToolError>>,
        must_finish: bool,
    ) -> (CallStatus, String) {
        let stop = &self.context.stop;
        let joined = async { if must_finish { running.await } else { AbortOnDropHandle::new(running).await } };
        let out_of_grace = async {
            stop.cancelled().await;
            tokio::time::sleep(if must_finish { LONG_GRACE } else { GRACE }).await;
        };
        let error = tokio::select! {
            biased;
            joined = joined => match joined {
                Ok(Ok(text)) => return (CallStatus::Ok, text),
                Ok(Err(error)) => error,
                Err(error) => crashed(error),
            },
            () = out_of_grace => return match must_finish {
                true => (CallStatus::Unknown, STILL_RUNNING.to_owned()),
                false => (CallStatus::Interrupted, CUT_SHORT.to_owned()),
            },
        };
        if !error.is_for_the_model {
            tracing::warn!(error = self.permissions.secrets.redact(error.message.clone()), "the tool failed");
        }
        let is_hidden = !error.is_for_the_model && self.invocation.config().hides_tool_errors;
        let text = if is_hidden { HIDDEN.to_owned() } else { error.message };
        if stop.is_cancelled() {
            (CallStatus::Interrupted, format!("{CUT_SHORT}\n{text}"))
        } else {
            (CallStatus::Failed, text)
        }
    }
}

fn crashed(error: JoinError) -> ToolError {
    let panic = error.try_into_panic().ok();
    let message = panic
        .as_ref()
        .and_then(|panic| panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str)));
    let reason = message.unwrap_or("no reason given");
    ToolError::unexpected(&format!("The tool crashed: {reason}. Try other arguments or another tool."))
}
