//! The executor: it performs one effect, and says what happened as one event.

mod ask;
mod calls;
mod hooks;
mod snapshots;

use std::sync::Arc;

use loopwright_core::{Access, Effect, Ending, Epoch, Event, Limit, State, Verdict};
use tokio_util::sync::CancellationToken;

pub(crate) use calls::{answer_event, skipped};

use crate::agent::{Seat, Setup};
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::features::checks;
use crate::model::{Deltas, Profile, Scratch};
use crate::records::snapshot::Snapshots;
use crate::records::transcript::Transcript;
use crate::seams::gate::Gate;
use crate::seams::scope::{CallSetting, Scope};

/// All that a task needs of the outside world.
pub(crate) struct Executor {
    pub setup: Arc<Setup>,
    /// One for each of the setup's models.
    pub profiles: Vec<Profile>,
    pub gate: Arc<Gate>,
    pub snapshots: Option<Arc<Snapshots>>,
    pub seat: Arc<Seat>,
    pub clock: Clock,
    pub deltas: Deltas,
    pub scratch: Scratch,
    pub stop: CancellationToken,
    /// Set when the sitting is only for a summary: how the task had ended, and ends again.
    pub ends_as: Option<Ending>,
}

impl Executor {
    /// Fails only when the store does: a model's or a tool's failure is an event like any other.
    pub async fn perform(&self, effect: Effect, state: State, transcript: Arc<Transcript>) -> Result<Event> {
        let event = match effect {
            Effect::Check => self.check(&transcript).await?,
            Effect::Ask { model, purpose, not_before } => {
                self.clock.wait_until(not_before).await;
                self.seat.tree.within_budget(self.seat.agent(), self.ask(model, purpose, &transcript)).await
            }
            Effect::Judge(id) => self.judge(transcript.call(&id), &transcript).await,
            Effect::Approve(id) => self.approve(&id, &transcript).await,
            Effect::Start(id) => self.start(id, &state).await?,
            Effect::Run(id) => self.run(&id, &state, &transcript).await?,
            Effect::Skip(id, why) => skipped(transcript.call(&id), why, self.snapshot_after(&id, &transcript).await),
            Effect::HaltAt(moment) => {
                self.clock.wait_until(moment).await;
                Event::Halted { ending: Ending::Limit { limit: Limit::Seconds } }
            }
            Effect::End(ending) => ended(ending, &transcript),
        };
        Ok(match event {
            Event::TaskEnded { ending, text, .. } if self.seat.agent().is_none() => {
                Event::TaskEnded { ending, text, charges: self.seat.tree.wind_down().await }
            }
            event => event,
        })
    }

    fn scope(&self, call: &str, access: Access, transcript: &Transcript) -> Scope {
        Scope::new(CallSetting {
            seat: self.seat.clone(),
            gate: self.gate.clone(),
            call: (call.to_owned(), transcript.replied_at()),
            access,
            stop: self.stop.clone(),
            deltas: self.deltas.clone(),
            output_limit: transcript.output_limit(),
            budget: self.seat.tree.budget(),
            memo: transcript.memo(),
        })
    }

    /// Asks the running tools to finish early.
    pub fn stop_calls(&self) {
        self.stop.cancel();
        if self.seat.agent().is_none() {
            self.seat.tree.ending.cancel();
        }
    }

    async fn check(&self, transcript: &Transcript) -> Result<Event> {
        if let Some(epoch) = self.with_other_tools(transcript).await {
            return Ok(Event::EpochStarted(epoch));
        }
        if let Some(ending) = self.ends_as.clone() {
            return Ok(Event::Checked {
                verdict: Verdict::Stop { ending },
                by_program: true,
                memo: Default::default(),
            });
        }
        let scope = self.scope("", Access::default(), transcript);
        let (verdict, by_program) = match checks::all(&self.setup.checks, transcript, &scope).await {
            (Verdict::GoOn, _) => {
                self.hooks_at_the_end(transcript).await.map_or((Verdict::GoOn, false), |verdict| (verdict, true))
            }
            judged => judged,
        };
        // The files must be there before the conversation points to them.
        if let Verdict::Compact(compaction) = &verdict {
            for result in transcript.results().filter(|result| compaction.offload.contains_key(&result.call)) {
                self.gate.spill().put(&result.text)?;
            }
        }
        let verdict = match verdict {
            Verdict::Say { about, text } => Verdict::Say { about, text: self.gate.redact(text) },
            verdict => verdict,
        };
        let memo = std::mem::take(&mut scope.outputs().memo);
        Ok(Event::Checked { verdict, by_program, memo })
    }

    /// A new epoch, if a toolbox has changed or a tool was loaded.
    async fn with_other_tools(&self, transcript: &Transcript) -> Option<Epoch> {
        let epoch = transcript.epoch();
        let catalogue = self.gate.refresh_tools(&transcript.memo(), epoch.models.first()?.window).await;
        let differs = transcript.answer().is_none() && !catalogue.specs().eq(&epoch.tools);
        differs.then(|| Epoch { tools: catalogue.specs().cloned().collect(), ..epoch.clone() })
    }
}

fn ended(ending: Ending, transcript: &Transcript) -> Event {
    let text = match ending {
        Ending::Answered => transcript.answer().unwrap_or_default().trim().to_owned(),
        _ => transcript.account(),
    };
    Event::TaskEnded { ending, text, charges: Vec::new() }
}
