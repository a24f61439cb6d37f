//! The executor: it performs one effect, and says what happened as one event.

mod ask;
mod calls;
mod hooks;
mod snapshots;

use std::sync::Arc;

use loopwright_core::{Effect, Ending, Event, Limit, State, Verdict};
use tokio_util::sync::CancellationToken;

pub(crate) use calls::skipped;

use crate::agent::Setup;
use crate::check;
use crate::clock::Clock;
use crate::gate::Gate;
use crate::model::{Deltas, Profile, Scratch};
use crate::snapshot::Snapshots;
use crate::tool::Context;
use crate::{Result, Transcript};

/// All that a task needs of the outside world.
pub(crate) struct Executor {
    pub setup: Arc<Setup>,
    /// One for each of the setup's models.
    pub profiles: Vec<Profile>,
    pub gate: Arc<Gate>,
    pub snapshots: Option<Arc<Snapshots>>,
    pub context: Context,
    pub clock: Clock,
    pub deltas: Deltas,
    pub scratch: Scratch,
    pub stop: CancellationToken,
}

impl Executor {
    /// Fails only when the store does: a model's or a tool's failure is an event like any other.
    pub async fn perform(&self, effect: Effect, state: State, transcript: Arc<Transcript>) -> Result<Event> {
        Ok(match effect {
            Effect::Check => self.check(&transcript).await?,
            Effect::Ask { model, purpose, not_before } => {
                self.clock.wait_until(not_before).await;
                self.ask(model, purpose, &transcript).await
            }
            Effect::Judge(id) => self.judge(transcript.call(&id), &transcript).await,
            Effect::Approve(id) => self.approve(&id, &transcript).await,
            Effect::Start(id) => self.start(id, &state).await?,
            Effect::Run(id) => self.run(&id, &state, &transcript).await,
            Effect::Skip(id, why) => skipped(transcript.call(&id), why, self.snapshot_after(&id, &transcript).await),
            Effect::HaltAt(moment) => {
                self.clock.wait_until(moment).await;
                Event::Halted { ending: Ending::Limit { limit: Limit::Seconds } }
            }
            Effect::End(ending) => ended(ending, &transcript),
        })
    }

    /// Asks the running tools to finish early.
    pub fn stop_calls(&self) {
        self.stop.cancel();
    }

    async fn check(&self, transcript: &Transcript) -> Result<Event> {
        let (verdict, by_program) = match check::all(&self.setup.checks, transcript, self.gate.shelf()).await {
            (Verdict::GoOn, _) => {
                self.hooks_at_the_end(transcript).await.map_or((Verdict::GoOn, false), |verdict| (verdict, true))
            }
            judged => judged,
        };
        // The files must be there before the conversation points to them.
        if let Verdict::Compact(compaction) = &verdict {
            for result in transcript.results().filter(|result| compaction.shelve.contains_key(&result.call)) {
                self.gate.shelf().put(&result.text)?;
            }
        }
        let verdict = match verdict {
            Verdict::Say { about, text } => Verdict::Say { about, text: self.gate.redact(text) },
            verdict => verdict,
        };
        Ok(Event::Checked { verdict, by_program })
    }
}

fn ended(ending: Ending, transcript: &Transcript) -> Event {
    let text = match ending {
        Ending::Answered => transcript.answer().unwrap_or_default().trim().to_owned(),
        _ => transcript.account(),
    };
    Event::TaskEnded { ending, text }
}
