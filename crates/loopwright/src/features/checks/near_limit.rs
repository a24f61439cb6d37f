//! A model that knows that its budget is nearly spent can leave its work in a good state.

use loopwright::{Check, Scope, Spawner, Transcript, Verdict, async_trait};

use super::say;

const ABOUT: &str = "a limit is near";

/// A check that tells the model, once, when a tenth is left of its steps, tokens, money or time.
pub struct NearLimit;

#[async_trait]
impl Check for NearLimit {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        if transcript.answer().is_some() || transcript.times_said(ABOUT) > 0 {
            return Verdict::GoOn;
        }
        let (left, all) = (scope.budget(), Spawner::of(scope).limits());
        let is_near = |left: f64, all: f64| left > 0.0 && left <= all / 10.0;
        let count = |left: Option<u64>, all: Option<u64>, unit: &str| {
            left.zip(all)
                .filter(|(left, all)| is_near(*left as f64, *all as f64))
                .map(|(left, _)| format!("{left} {unit}"))
        };
        let money = left.cost_usd.zip(all.cost_usd).filter(|(left, all)| is_near(*left, *all));
        let near = (money.map(|(left, _)| format!("${left:.2}")))
            .or_else(|| count(Some(left.steps), Some(all.steps), "steps"))
            .or_else(|| count(left.tokens, all.tokens, "tokens"))
            .or_else(|| count(left.seconds, all.seconds, "seconds"));
        near.map_or(Verdict::GoOn, |left| {
            say(
                ABOUT,
                format!(
                    "This task stops after {left} more. Leave the work in a sound state, and say what is left to do."
                ),
            )
        })
    }
}
