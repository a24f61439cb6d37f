//! A question about a call: its name, the asking, and what each answer comes to.

use loopwright_core::{Asker, CallStatus, Ending, Event, Question, Receipt};

use super::Executor;
use crate::base::text::fingerprint;
use crate::records::calls::CallRecord;
use crate::records::transcript::Transcript;
use crate::run::posted::PostedAnswers;
use crate::seams::gate::{Answer, Approval, Refusal};

impl Executor {
    /// Gives the event's question its id. One that is asked again, word for word, keeps the id that it has.
    pub(super) fn named(&self, event: Event, record: &CallRecord, transcript: &Transcript) -> Event {
        let mut event = self.redacted(event);
        let Event::CallJudged { question: Some(question @ Question { asker: None, .. }), arguments, .. } = &mut event
        else {
            return event;
        };
        let (call, arguments) = (&record.requested, arguments.as_ref().unwrap_or(&record.requested.arguments));
        let deferred =
            transcript.calls().latest().iter().chain(transcript.calls().deferred()).filter(|it| it.is_deferred);
        let same = std::iter::once(record).chain(deferred).find_map(|earlier| {
            let is_same_call = (&earlier.requested.name, &earlier.call().arguments) == (&call.name, arguments);
            earlier.open_question().filter(|(_, asked)| is_same_call && asked.action == question.action)
        });
        // Models in other runs, and on other branches, can give their calls the same ids.
        let is_unique = record.times_asked == 0 && self.invocation.subagent().is_none() && !transcript.was_rewound();
        question.id = match same {
            Some((id, _)) => id.to_owned(),
            None if is_unique => call.id.clone(),
            None => {
                let place = format!("{} {} {}", self.invocation.spec.id, record.made_at, record.times_asked);
                format!("{}-{}", call.id, &fingerprint(place.as_bytes())[..8])
            }
        };
        event
    }

    pub(super) async fn approve(&self, call: &CallRecord, transcript: &Transcript) -> Event {
        let (id, asked) = call.open_question().map(|(id, asked)| (id.to_owned(), asked.clone())).unwrap_or_default();
        let (spec, is_own_question) = (&self.invocation.spec, asked.asker.is_none());
        let own = self.invocation.subagent().map(|agent| Asker { agent: agent.to_owned(), run: spec.id.clone() });
        let question = Question { id: id.clone(), asker: asked.asker.or(own), ..asked };
        let answer = match &self.invocation.config().approver {
            // A sub-agent's question comes this far only if the approver has put it off already.
            Some(approver) if is_own_question => {
                let asked = async {
                    let _turn = self.invocation.tree.questions.lock().await;
                    approver.approve_for(call.call(), &question, &spec.session.context).await
                };
                let posted = self.invocation.tree.state.get::<PostedAnswers>();
                tokio::select! {
                    biased;
                    answer = asked => answer,
                    answer = posted.wait_for(&id) => answer,
                }
            }
            _ => Approval::Later.into(),
        };
        let receipt = Receipt { question: id.clone(), by: answer.by.clone(), is_unnamed: false };
        let answered = self.answered(&call.requested.id, &question, answer, receipt);
        answered.unwrap_or_else(|| self.ended(Ending::Waiting { call: id, question }, transcript))
    }

    /// The event for an answer, unless that puts the question off.
    pub fn answered(&self, call: &str, question: &Question, answer: Answer, receipt: Receipt) -> Option<Event> {
        let call = call.to_owned();
        if answer.approval == Approval::Always {
            self.permissions.allow_from_now_on(&question.rules);
        }
        Some(self.redacted(match answer.approval {
            Approval::Yes | Approval::Always => {
                Event::CallApproved { call, receipt: Some(receipt), arguments: answer.arguments }
            }
            Approval::No(words) => Event::CallDeclined { call, receipt, words, is_reply: false },
            Approval::Reply(words) => Event::CallDeclined { call, receipt, words: Some(words), is_reply: true },
            Approval::Later => return None,
        }))
    }
}

/// The result of a call whose question got another answer than a yes.
pub(super) fn declined(call: &CallRecord) -> Option<Refusal> {
    let ((words, is_reply), question) = (call.declined.as_ref()?, call.question.as_ref()?);
    Some(match words {
        Some(words) if *is_reply && question.is_open => {
            let by_number = words.trim().parse::<usize>().ok().and_then(|it| question.options.get(it.checked_sub(1)?));
            let words =
                by_number.filter(|_| !question.options.iter().any(|option| option == words.trim())).unwrap_or(words);
            Refusal(CallStatus::Ok, format!("The user answered: {words}"))
        }
        _ if question.is_open => {
            let reason = words.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            Refusal(CallStatus::Denied, format!("No answer{reason}. Take the safest course, and say what you assumed."))
        }
        _ => {
            let reason = words.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let causes: String =
                question.reasons.iter().map(|why| format!(" It needed approval because {why}.")).collect();
            let advice = "Do not repeat this call; find another way or say what you need.";
            Refusal(CallStatus::Denied, format!("Not approved{reason}.{causes} {advice}"))
        }
    })
}
