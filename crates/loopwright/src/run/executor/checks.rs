//! One round of checks between two steps.

use loopwright_core::{Access, Ending, Epoch, Event, Memo, State, ToolSpec, Verdict};

use super::Executor;
use crate::base::error::Result;
use crate::records::transcript::Transcript;
use crate::seams::check::Stage;
use crate::seams::policy::Mode;
use crate::seams::scope::Scope;

const MOST_OVERFLOWS: u32 = 5;

impl Executor {
    pub(super) async fn check(&self, state: &State, transcript: &Transcript) -> Result<Event> {
        drop(self.reservation.lock().take());
        if transcript.epoch().agent != self.invocation.config().name {
            return Ok(Event::EpochStarted(self.epoch(transcript)?));
        }
        if let Some(epoch) = self.with_other_tools(transcript).await {
            return Ok(Event::EpochStarted(epoch));
        }
        if let Some(ending) = self.ends_as.clone() {
            let verdict = Verdict::Stop { ending };
            return Ok(Event::Checked { verdict, by_program: true, shared_budget: None, memo: Memo::new() });
        }
        let access = Access { unlisted: self.permissions.mode() != Mode::Plan, ..Access::default() };
        let scope = self.scope("", access, transcript);
        let answer = transcript.answer().filter(|_| !self.invocation.config().is_direct());
        if answer.is_some() {
            // This is the last chance for a message that another process has just left.
            self.invocation.read_mail().await?;
        }
        let (verdict, stage) = match (self.first_verdict(transcript, &scope).await, answer) {
            ((Verdict::GoOn, stage), Some(answer)) => match self.last_look(answer, transcript, &scope).await {
                Verdict::GoOn => (Verdict::GoOn, stage),
                verdict => (verdict, Stage::Task),
            },
            (verdict, _) => verdict,
        };

        let is_followed_by_a_request = match &verdict {
            Verdict::Compact(compaction) => {
                // The files must be there before the conversation points to them.
                for result in transcript.results().filter(|result| compaction.offload.contains_key(&result.call)) {
                    self.permissions.spill.put(&result.text)?;
                }
                compaction.summarize_before.is_some()
            }
            verdict => *verdict == Verdict::GoOn && transcript.answer().is_none(),
        };
        let mut shared_budget = None;
        if is_followed_by_a_request {
            let (reservation, left) = self.budget.reserve().await;
            *self.reservation.lock() = Some(reservation);
            shared_budget = Some(left).filter(|left| *left != state.budget());
        }
        let by_program = stage == Stage::Task || !self.invocation.config().has_standard_checks;
        Ok(Event::Checked { verdict, by_program, shared_budget, memo: std::mem::take(&mut scope.outputs().memo) })
    }

    /// The first verdict that is not to go on, and the stage that it comes from.
    async fn first_verdict(&self, transcript: &Transcript, scope: &Scope) -> (Verdict, Stage) {
        for stage in [Stage::Reply, Stage::Task, Stage::Request] {
            if let Some(message) = (stage == Stage::Task).then(|| scope.deliver_message()).flatten() {
                return (message, stage);
            }
            for named in self.invocation.config().checks.iter().filter(|named| named.stage == stage) {
                match named.check.check(transcript, scope).await {
                    Verdict::GoOn => {}
                    verdict => return (verdict, stage),
                }
            }
        }
        // A request that overflows is no step, so no limit would end this.
        if transcript.window().overflows > MOST_OVERFLOWS {
            let reason = "the conversation is too long for the context window, and no check makes room".to_owned();
            return (Verdict::Stop { ending: Ending::Failed { reason } }, Stage::Task);
        }
        (Verdict::GoOn, Stage::Request)
    }

    /// A new epoch, if a toolbox has changed or a tool was loaded.
    async fn with_other_tools(&self, transcript: &Transcript) -> Option<Epoch> {
        let epoch = transcript.epoch();
        let tools = self.gate.refresh_tools(&transcript.memo(), epoch.models.first()?.window).await;
        let differs = transcript.answer().is_none() && !tools.iter().map(AsRef::as_ref).eq(&epoch.tools);
        differs.then(|| Epoch { tools: tools.iter().map(|tool| ToolSpec::clone(tool)).collect(), ..epoch.clone() })
    }
}
