//! Answering a run's questions from outside.

use anyhow::{Result, bail, ensure};
use loopwright::journal::Questions;
use loopwright::replica::{CHILD, question_for};
use loopwright::{Answer, Approval, Error, Event, Pending, Record};

use crate::Runs;
use crate::payloads::{Job, RunState};
use crate::runs::checked_message;

impl Runs {
    /// Agrees to the call that a run, or its sub-agent, waits for. It fails where that could be another than was seen.
    pub async fn approve(&self, run: &str) -> Result<()> {
        self.answer(run, Approval::Yes).await
    }

    /// Refuses it, with a reason for the model.
    pub async fn deny(&self, run: &str, reason: Option<String>) -> Result<()> {
        self.answer(run, Approval::No(reason.map(checked_message).transpose()?)).await
    }

    /// The questions of a run and its sub-agents that wait for an answer.
    pub async fn waiting(&self, run: &str) -> Result<Vec<Pending>> {
        let family = self.family(run).await?;
        Ok(family.iter().flat_map(|(_, records)| Questions::of(records).waiting()).collect())
    }

    /// As [`Conversation::answer`](loopwright::Conversation::answer): the same answer twice does nothing, and one to
    /// a question that no longer waits is an error. It returns once the answer is on its way.
    pub async fn answer(&self, run: &str, answer: impl Into<Answer>) -> Result<()> {
        let (answer, family) = (answer.into(), self.family(run).await?);
        checked_message(serde_json::json!(answer).to_string())?;
        let mut found = Vec::new();
        for (asker, records) in &family {
            match question_for(&answer, records) {
                Ok(None) => return Ok(()),
                Ok(Some(question)) => found.push((asker, question)),
                Err(_) => {}
            }
        }
        let [(asker, question)] = &found[..] else {
            ensure!(
                found.is_empty(),
                Error::Stale(format!("run {run} waits for several calls; name the one that you mean"))
            );
            let waits =
                family.iter().find(|(_, records)| !Questions::of(records).waiting().is_empty()).unwrap_or(&family[0]);
            return question_for(&answer, &waits.1).map(drop).map_err(Into::into);
        };
        let was_answered =
            |record: &Record| matches!(record.event, Event::CallApproved { .. } | Event::CallDeclined { .. });
        let is_the_first = !family.iter().flat_map(|(_, records)| records).any(was_answered);
        let is_yes = matches!(answer.approval, Approval::Yes | Approval::Always);
        if is_yes && answer.call.is_none() && !is_the_first && family[0].0.shown.as_ref() != Some(question) {
            bail!(Error::Stale(format!(
                "run {run} now waits for call {question}, which no status has shown; name the call"
            )));
        }
        // The workflow takes the first of two that are on their way, and drops the other.
        let on_its_way = asker.inputs.iter().find_map(|job| match job {
            Job::Answer(earlier, to) if to == question => Some(earlier),
            _ => None,
        });
        match on_its_way {
            None => self.deliver(&asker.run, Job::Answer(answer, question.clone())).await,
            Some(earlier) if (&earlier.approval, &earlier.arguments) == (&answer.approval, &answer.arguments) => Ok(()),
            Some(_) => {
                bail!(Error::Stale(format!("call {question} of run {run} has had another answer, which stands")))
            }
        }
    }

    /// A run first, and then its sub-agents, those that have ended too, each with its events.
    async fn family(&self, run: &str) -> Result<Vec<(RunState, Vec<Record>)>> {
        let (mut family, mut left) = (Vec::new(), vec![self.run_state(run).await?]);
        while let Some(current) = left.pop() {
            let records = self.records_of(&current).await?;
            let ended = records.iter().filter_map(|record| record.event.memo()?.get(CHILD)?.as_str());
            for child in ended.chain(current.children.iter().map(String::as_str)) {
                // Temporal forgets one that ended long ago.
                left.extend(self.run_state(child).await.ok());
            }
            family.push((current, records));
        }
        Ok(family)
    }
}
