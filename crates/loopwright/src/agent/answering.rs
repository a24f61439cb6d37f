//! An answer that comes from outside: finding its question, and recording it where that was asked.

use std::sync::Arc;

use loopwright_core::{Access, Call, Event, Receipt, Record};

use crate::base::error::{Error, Result};
use crate::base::secrets::Secrets;
use crate::records::journal::{Journal, RunLog};
use crate::records::questions::{Asked, Questions};
use crate::run::executor::Executor;
use crate::run::held::Run;
use crate::seams::gate::{Answer, Approval};

impl Journal {
    /// Answers a question that another process has open at its approver, and returns once that has recorded it. `run`
    /// is the one that asks, which can be a sub-agent's.
    ///
    /// False if no process drives the run: [`Conversation::answer`](crate::Conversation::answer) then goes on with it.
    pub async fn pass_answer(&self, run: &str, answer: &Answer) -> Result<bool> {
        let (Some(question), None, false) = (&answer.call, &answer.arguments, answer.approval == Approval::Later)
        else {
            return Err(Error::usage("name the call, and answer yes, no or with words; its arguments must stay"));
        };
        let mut json = serde_json::json!(answer);
        Secrets::in_environment_and("").redact_json(&mut json);
        self.deliver_answer(run, question, answer.approval.is_yes(), json).await
    }
}

/// Lets the conversation go on, and leaves the waiting questions open. A new message itself answers an open question.
pub(super) fn defer_all_but(name: Option<&str>, run: &mut Run) {
    let is_put_aside = |Asked { pending, .. }: &&Asked| {
        !pending.is_deferred && Some(&*pending.call) != name && (name.is_some() || !pending.question.is_open)
    };
    let calls =
        run.transcript.questions().asked().iter().filter(is_put_aside).filter_map(|asked| asked.holds_up.clone());
    calls.collect::<Vec<_>>().into_iter().for_each(|call| _ = run.stage(Event::CallDeferred { call }));
}

/// Takes a deferred call up again, if the answer is for one. From here on, `shown` is the answer's question.
pub(super) fn prepare(answer: &Answer, shown: &mut Option<String>, run: &mut Run) -> Result<()> {
    let Asked { pending, holds_up, .. } = question_for(answer, shown, run.transcript.questions())?.clone();
    if answer.arguments.is_some() && (!answer.approval.is_yes() || pending.question.asker.is_some()) {
        return Err(Error::usage("only a yes can change the arguments, and not those of a sub-agent's call"));
    }
    if let Some(call) = holds_up.filter(|_| pending.is_deferred) {
        defer_all_but(Some(&pending.call), run);
        run.stage(Event::CallReopened { call });
    }
    *shown = Some(pending.call);
    Ok(())
}

pub(crate) fn question_for<'a>(answer: &Answer, shown: &Option<String>, questions: &'a Questions) -> Result<&'a Asked> {
    match &answer.call {
        Some(name) => questions
            .named(name, answer.approval.is_yes(), &answer.arguments)?
            .ok_or_else(|| Error::Stale(format!("call {name} has had this answer already"))),
        None => questions.unnamed(answer.approval.is_yes(), shown.as_deref()),
    }
}

/// The event for the answer to the question `name`. A sub-agent's question is also answered in the sub-agent's own
/// run, where it finds that when its parent takes it up again.
pub(super) async fn event(
    answer: Answer,
    name: &Option<String>,
    executor: &Executor,
    run: &Run,
) -> Result<Option<Event>> {
    let asked = run.transcript.questions().asked().iter().find(|asked| Some(&asked.pending.call) == name.as_ref());
    let Some(Asked { pending, holds_up, .. }) = asked.filter(|_| answer.approval != Approval::Later) else {
        return Ok(None);
    };
    let (call, spec) = (holds_up.as_deref().unwrap_or_default(), &executor.invocation.spec);
    let receipt = Receipt { question: pending.call.clone(), by: answer.by.clone(), is_unnamed: answer.call.is_none() };

    if let Some(asker) = pending.question.asker.as_ref().filter(|asker| asker.run != spec.id) {
        let (mut log, records) = RunLog::open(&spec.agent.journal, &asker.run, None).await?;
        let questions = Questions::of(&records);
        // Before format 3 its question had no id.
        let is_it = |own: &&Asked| own.pending.call == pending.call || own.pending.question.id.is_empty();
        if let Some(Asked { pending: own, holds_up: Some(call), .. }) = questions.asked().iter().find(is_it) {
            let receipt = Receipt { question: own.call.clone(), ..receipt.clone() };
            let event = executor.answered(call, &own.question, answer.clone(), receipt);
            log.append(
                &Vec::from_iter(event.map(|event| Arc::new(Record { event, at: run.clock.now() }))),
                false,
                true,
            )
            .await?;
        }
        log.release().await;
    } else if answer.approval.is_yes() {
        // A yes is given only once, so it must not be spent on a call that cannot run as it is.
        let edited = answer.arguments.clone().map(|arguments| Call::new(call, &pending.tool, arguments));
        let scope = executor.scope(call, Access::default(), &run.transcript);
        if let Some(problem) = edited.and_then(|edited| executor.gate.problem_with(&edited, &scope)) {
            return Err(Error::usage(format!("the changed call cannot run, so it still waits. {problem}")));
        }
        if !executor.gate.knows(&pending.tool) {
            let tool = &pending.tool;
            return Err(Error::usage(format!(
                "this agent has no tool {tool}; approve the call where the run's own agent is"
            )));
        }
    }
    Ok(executor.answered(call, &pending.question, answer, receipt))
}
