//! Answering a question that another process has put to its own approver, such as the user at a terminal.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Journal, Mail};
use crate::base::error::{Error, Result};
use crate::records::questions::Questions;

/// Many times as long as a process takes to find its mail.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(50);

impl Journal {
    /// Posts `answer` for `question` of `run`, and waits until it is recorded. False if no process drives the run.
    pub(crate) async fn deliver_answer(&self, run: &str, question: &str, is_yes: bool, answer: Value) -> Result<bool> {
        let (deadline, mut answer, mut events) = (Instant::now() + PATIENCE, Some(answer), Vec::new());
        loop {
            // Asked first: a process that has let go since then has written all that it will.
            let is_live = self.store().is_leased(run).await?;
            events = self.chain_after(events, self.row(run).await?.head).await?;
            let questions = Questions::of(events.iter().map(|(_, record)| record));
            let Some(asked) = questions.named(question, is_yes, &None)? else { return Ok(true) };
            if !is_live {
                return Ok(false);
            }
            if asked.pending.is_deferred {
                return Err(Error::Busy(run.to_owned()));
            }
            if let Some(answer) = answer.take() {
                self.post(&self.main_run(run).await?, &Mail::Answer { question: question.to_owned(), answer }).await?;
            }
            if Instant::now() > deadline {
                return Err(Error::Unfinished(format!(
                    "the process that drives run {run} has not taken the answer yet; if it is suspended, let it go on"
                )));
            }
            sleep(PAUSE).await;
        }
    }

    /// The id of the run that the user talks to: this one, or for a sub-agent the one at the top of its tree.
    pub async fn main_run(&self, run: &str) -> Result<String> {
        let mut row = self.row(run).await?;
        while let Some(parent) = &row.info.parent {
            row = self.row(parent).await?;
        }
        Ok(row.info.id)
    }
}
