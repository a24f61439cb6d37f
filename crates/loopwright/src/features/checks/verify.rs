//! Done means checked: an answer that follows a change of code, with nothing run since, is sent back once.

use loopwright::text::one_line;
use loopwright::{Check, Scope, Transcript, Verdict, async_trait};

use super::{consent, say};
use crate::features::evidence::Evidence;

const ABOUT: &str = "code changed, and nothing has run since";

/// A check that asks the model, once in a task, to verify code that it has changed and not run.
pub struct Verify;

#[async_trait]
impl Check for Verify {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let can_run = transcript.calls_made() > 0 && transcript.epoch().tools.iter().any(|tool| tool.name == "bash");
        if !can_run || transcript.answer().is_none_or(|answer| consent::is_asked_for(&answer)) {
            return Verdict::GoOn;
        }
        // A long task that only read need not have its journal loaded.
        if !transcript.may_have_changed_things()
            && scope.journal().children(scope.run_id()).is_ok_and(|all| all.is_empty())
        {
            return Verdict::GoOn;
        }
        let Ok(evidence) = Evidence::of(scope.journal(), scope.run_id()) else { return Verdict::GoOn };
        if evidence.unchecked.is_empty() || scope.recall(ABOUT).is_some_and(|task| task == evidence.task) {
            return Verdict::GoOn;
        }
        scope.note(ABOUT, evidence.task);
        let files: Vec<String> = evidence.unchecked.iter().map(|path| scope.workspace().show(path)).collect();
        say(
            ABOUT,
            format!(
                "Nothing has run since you changed {}. Run the tests or the code that bear on the change, if that is safe \
                 and the user has not ruled it out. Then give your whole answer again, and say what was not verified.",
                one_line(&files.join(", "), 400)
            ),
        )
    }
}
