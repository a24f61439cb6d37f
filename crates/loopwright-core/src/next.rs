//! The loop.

use crate::state::Phase;
use crate::{Effect, Ending, State};

/// The effects that should be under way in `state`; none once the task is over.
///
/// The driver starts those that it has not started yet, drops those that are no longer named, and
/// comes back with the first event that any of them ends in.
pub fn next(state: &State) -> Vec<Effect> {
    let mut effects = match &state.phase {
        Phase::Idle => return Vec::new(),

        // Every call gets its result before anything else happens.
        _ if !state.calls.is_empty() => state.calls.effects(),

        // Between steps the checks may add a message, make room or stop the task.
        Phase::Check => vec![Effect::Check],

        // Ask the model, if the budget allows it. Its reply opens new calls, or is the answer.
        Phase::Ask(purpose) => vec![match state.limit_reached() {
            Some(limit) => Effect::End(Ending::Limit { limit }),
            None => {
                Effect::Ask { model: state.attempts.model, purpose: *purpose, not_before: state.attempts.not_before }
            }
        }],

        Phase::End(ending) => vec![Effect::End(ending.clone())],
    };
    effects.extend(state.deadline().map(Effect::HaltAt));
    effects
}
