//! An answer is held against the journal: a claim that the events contradict never ends as a success.

use loopwright::journal::Calls;
use loopwright::text::{is_among, one_line};
use loopwright::{CallStatus, Check, Event, Record, Scope, ToolResult, Transcript, Verdict, async_trait};

use super::{prose_of, say, stuck};
use crate::features::evidence::{Evidence, LastCheck};

const ABOUT: &str = "a claim that the journal contradicts";

/// A sentence with one of these claims nothing.
const DOUBTS: &str = "not no never cannot unable fail fails failed failing failure but except if once until should would will \
                      could might may can must need needs expected before whether";
const PASSED: &str = "pass passes passed passing succeed succeeds succeeded";
const CHANGED: &str =
    "added changed created deleted edited fixed modified moved removed renamed replaced saved updated written wrote";

/// A check for small models. An answer that says that the tests pass, or that a file was changed, when the journal shows
/// otherwise is sent back once. If the model then says so again, the task stops.
pub struct Claims;

#[async_trait]
impl Check for Claims {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let Some(prose) = transcript.answer().map(|answer| prose_of(&answer)) else { return Verdict::GoOn };
        let sentences = || prose.split(['\n', '。']).flat_map(|line| line.split(". ")).filter(|one| !is_doubtful(one));
        let failed_check = || sentences().any(claims_a_pass).then(|| failed_check(scope)).flatten();
        let no_change = || sentences().any(claims_a_change) && !has_changed_anything(scope);
        let Some(fact) = failed_check().or_else(|| no_change().then(|| "no file has been changed".to_owned())) else {
            return Verdict::GoOn;
        };
        match transcript.times_said(ABOUT) {
            0 => say(
                ABOUT,
                format!("That is not true: {fact}. Do the work with a tool call, or say that it is not done."),
            ),
            _ => stuck(format!("the model claims success, but {fact}")),
        }
    }
}

fn has_any(sentence: &str, words: &str) -> bool {
    sentence.split(|letter: char| !letter.is_alphanumeric()).any(|word| is_among(word, words))
}

fn is_doubtful(sentence: &str) -> bool {
    has_any(sentence, DOUBTS)
        || ["n't", "n’t", "?", "未", "不", "没", "失败"].iter().any(|mark| sentence.contains(mark))
}

fn claims_a_pass(sentence: &str) -> bool {
    (has_any(sentence, "test tests") && has_any(sentence, PASSED))
        || (sentence.contains("测试") && sentence.contains("通过"))
}

fn claims_a_change(sentence: &str) -> bool {
    let is_a_file = |word: &str| {
        let name = word.trim_matches(|mark: char| !mark.is_alphanumeric()).rsplit_once('.');
        name.is_some_and(|(_, kind)| {
            (2..=4).contains(&kind.len()) && kind.bytes().all(|byte| byte.is_ascii_alphabetic())
        })
    };
    let is_its_own_doing = has_any(sentence, "i") || sentence.contains(" been ") || sentence.contains("successfully");
    is_its_own_doing && has_any(sentence, CHANGED) && sentence.split_whitespace().any(is_a_file)
}

fn failed_check(scope: &Scope) -> Option<String> {
    let LastCheck { command, ending, passed, .. } = Evidence::of(scope.journal(), scope.run_id()).ok()?.last_check?;
    (passed == Some(false)).then(|| format!("`{}` last ended with {ending}", one_line(&command, 200)))
}

/// Errs towards yes: any call that could change something counts if it succeeded, in any task of the run.
fn has_changed_anything(scope: &Scope) -> bool {
    let (journal, mut calls) = (scope.journal(), Calls::default());
    let changes = |record: &Record| {
        let call = calls.apply(record).filter(|_| matches!(record.event, Event::CallFinished { .. }));
        let is_ok = |result: &ToolResult| result.status == CallStatus::Ok;
        call.is_some_and(|call| call.access.changes_things() && call.result.as_ref().is_some_and(is_ok))
    };
    let Ok((records, children)) =
        journal.records(scope.run_id()).and_then(|own| Ok((own, journal.children(scope.run_id())?)))
    else {
        return true;
    };
    !children.is_empty()
        || records.iter().any(changes)
        || !journal.changed_files(scope.run_id()).is_ok_and(|files| files.is_empty())
}
