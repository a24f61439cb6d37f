//! The stages of one tool call: judge, approve, run, or skip.

use std::time::Duration;

use loopwright_core::{Access, Asker, CallStatus, Ending, Event, Question, Skip, ToolResult};
use tokio::task::{JoinError, JoinSet};

use super::Executor;
use super::recording::end_recording;
use crate::base::error::Result;
use crate::records::calls::CallRecord;
use crate::records::transcript::Transcript;
use crate::seams::gate::{Approval, Refusal};
use crate::seams::scope::{CallOutputs, Suspension};

/// How long a tool has to end its work once the task is stopped.
const GRACE: Duration = Duration::from_secs(1);

impl Executor {
    pub(super) async fn judge(&self, call: &CallRecord, transcript: &Transcript) -> Event {
        let scope = self.scope(&call.requested.id, Access::default(), transcript);
        let judged = self.gate.judge(&call.requested, transcript.grants(), &scope).await;
        judged.unwrap_or_else(|refusal| self.close(call, refusal, transcript))
    }

    pub(super) async fn approve(&self, call: &CallRecord, transcript: &Transcript) -> Event {
        let is_own_question = call.question.as_ref().is_none_or(|question| question.asker.is_none());
        let approval = match &self.invocation.config().approver {
            // A sub-agent's question comes this far only if the approver has put it off already.
            Some(approver) if is_own_question => {
                let _turn = self.invocation.tree.questions.lock().await;
                approver.approve(call.call(), &self.question_about(call)).await
            }
            _ => Approval::Later,
        };
        self.answered(call, approval, transcript)
    }

    /// The gate's question, with the name of the sub-agent that it comes from.
    fn question_about(&self, call: &CallRecord) -> Question {
        let (question, run) = (call.question.clone().unwrap_or_default(), self.invocation.spec.id.clone());
        let own = self.invocation.subagent().map(|agent| Asker { agent: agent.to_owned(), run });
        Question { asker: question.asker.or(own), ..question }
    }

    /// The event for the user's answer to the question about a call.
    pub fn answered(&self, call: &CallRecord, approval: Approval, transcript: &Transcript) -> Event {
        let (id, question) = (call.requested.id.clone(), self.question_about(call));
        match approval {
            Approval::Yes => Event::CallApproved { call: id },
            Approval::Always => {
                self.permissions.allow_from_now_on(&question.rules);
                Event::CallApproved { call: id }
            }
            Approval::Reply(words) if question.is_open => {
                let by_number =
                    words.trim().parse::<usize>().ok().and_then(|number| question.options.get(number.checked_sub(1)?));
                let words = by_number
                    .filter(|_| !question.options.iter().any(|option| option == words.trim()))
                    .unwrap_or(&words);
                self.close(call, Refusal(CallStatus::Ok, format!("The user answered: {words}")), transcript)
            }
            Approval::Reply(words) => self.answered(call, Approval::No(Some(words)), transcript),
            Approval::No(reason) if question.is_open => {
                let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
                let text = format!("No answer{reason}. Take the safest course, and say what you assumed.");
                self.close(call, Refusal(CallStatus::Denied, text), transcript)
            }
            Approval::No(reason) => {
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                let causes: String =
                    question.reasons.iter().map(|why| format!(" It needed approval because {why}.")).collect();
                let text = format!(
                    "Not approved{reason}.{causes} Do not repeat this call; find another way or say what you need."
                );
                self.close(call, Refusal(CallStatus::Denied, text), transcript)
            }
            Approval::Later => super::ended(Ending::Waiting { call: id, question }, transcript),
        }
    }

    /// Gives a call its result without running it.
    fn close(&self, call: &CallRecord, Refusal(status, text): Refusal, transcript: &Transcript) -> Event {
        call.closed(status, self.permissions.bound(text, transcript.output_limit()))
    }

    pub(super) async fn run(&self, judged: &CallRecord, transcript: &Transcript) -> Result<Event> {
        let (id, stop) = (&judged.requested.id, &self.context.stop);
        if stop.is_cancelled() {
            return Ok(judged.skipped(Skip::NeverStarted));
        }
        let (tool, call, access) = match self.gate.admit(judged, &self.scope(id, Access::default(), transcript)).await {
            Ok(admitted) => admitted,
            Err(refusal) => return Ok(self.close(judged, refusal, transcript)),
        };
        let recorder = match self.begin_recording(judged, tool.uses_sandbox, transcript).await {
            Ok(recorder) => recorder,
            Err(text) => return Ok(self.close(judged, Refusal(CallStatus::Failed, text), transcript)),
        };
        let scope = self.recorded_scope(id, access.clone(), recorder.clone(), transcript);
        // A task of its own, so that a tool that panics or blocks takes nothing else with it.
        let (its_scope, mut running) = (scope.clone(), JoinSet::new());
        running.spawn(async move { (tool.run)(call.arguments, its_scope).await.map_err(|error| error.0) });
        let (status, text) = self.outcome_of(running).await;
        let suspension = scope.outputs().suspension.take();
        match suspension {
            Some(Suspension::Store(error)) => return Err(error),
            Some(Suspension::Question(question)) if !stop.is_cancelled() => {
                let arguments = judged.rewritten.as_ref().map(|call| call.arguments.clone());
                return Ok(Event::CallJudged {
                    call: id.clone(),
                    access,
                    question: Some(question),
                    arguments,
                    context: judged.context.clone(),
                });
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

    async fn outcome_of(&self, mut running: JoinSet<Result<String, String>>) -> (CallStatus, String) {
        let out_of_grace = async {
            self.context.stop.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let joined = tokio::select! {
            biased;
            joined = running.join_next() => joined,
            () = out_of_grace => None,
        };
        match joined {
            Some(Ok(Ok(text))) => (CallStatus::Ok, text),
            Some(Ok(Err(text))) if self.context.stop.is_cancelled() => {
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
