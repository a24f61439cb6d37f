//! Checks between steps. Each looks at the transcript, and may add a message, make room or stop the task.

mod answer_schema;
mod compaction;
mod goal;
mod idle_talk;
mod repetition;
mod unfinished;

use std::sync::Arc;

use async_trait::async_trait;
use loopwright::{Ending, Verdict};

pub(crate) use compaction::too_big;
pub use goal::Until;

use crate::records::spill::SpillStore;
use loopwright::{Scope, Transcript};

/// A check between steps: before each request to the model, and before an answer is accepted.
///
/// After any verdict but [`Verdict::GoOn`] the checks run again, so one that says something must not
/// say it for ever: see [`Transcript::times_said`].
#[async_trait]
pub trait Check: Send + Sync + 'static {
    /// The verdict on the run so far. What it notes in `scope` is committed with the verdict.
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict;
}

#[async_trait]
impl<F: Fn(&Transcript) -> Verdict + Send + Sync + 'static> Check for F {
    async fn check(&self, transcript: &Transcript, _: &Scope) -> Verdict {
        self(transcript)
    }
}

/// The first verdict that is not to go on, and whether one of the `added` checks gave it.
pub(crate) async fn all(added: &[Arc<dyn Check>], transcript: &Transcript, scope: &Scope) -> (Verdict, bool) {
    let is_plain = scope.seat().setup().is_plain;
    if let Some(verdict) = of_the_step(transcript).filter(|_| !is_plain) {
        return (verdict, false);
    }
    for check in std::iter::once(scope.inbox() as &dyn Check).chain(added.iter().map(Arc::as_ref)) {
        match check.check(transcript, scope).await {
            Verdict::GoOn => {}
            verdict => return (verdict, true),
        }
    }
    // Room is made last, when nothing more will be added.
    (compaction::check(transcript, scope.gate().spill()), is_plain)
}

/// The verdict of the loop's own checks, which depends on nothing but the transcript.
pub(crate) fn own(transcript: &Transcript, spill: &SpillStore) -> Verdict {
    of_the_step(transcript).unwrap_or_else(|| compaction::check(transcript, spill))
}

fn of_the_step(transcript: &Transcript) -> Option<Verdict> {
    let checks = [unfinished::check, answer_schema::check, idle_talk::check, repetition::check];
    checks.into_iter().map(|check| check(transcript)).find(|verdict| *verdict != Verdict::GoOn)
}

pub(crate) fn say(about: &str, text: impl Into<String>) -> Verdict {
    Verdict::Say { about: about.to_owned(), text: text.into() }
}

pub(crate) fn stuck(reason: impl Into<String>) -> Verdict {
    Verdict::Stop { ending: Ending::Stuck { reason: reason.into() } }
}

pub(crate) fn failed(reason: impl Into<String>) -> Verdict {
    Verdict::Stop { ending: Ending::Failed { reason: reason.into() } }
}
