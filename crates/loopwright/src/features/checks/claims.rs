//! An answer is held against the journal: a claim that the events contradict never ends as a success.

use std::path::{Path, PathBuf};

use loopwright::journal::{CallRecord, Calls};
use loopwright::text::{is_among, one_line};
use loopwright::{CallStatus, Check, Event, Result, Scope, Transcript, Verdict, async_trait};

use super::{prose_of, say, stuck};
use crate::features::evidence::{Evidence, LastCheck, is_a_test, is_source};

const ABOUT: &str = "a claim that the journal contradicts";

/// A sentence with one of these claims nothing.
const DOUBTS: &str = "not no never cannot unable fail fails failed failing failure but except if once until should would will \
                      could might may can must need needs expected before whether";
const PASSED: &str = "pass passes passed passing succeed succeeds succeeded";
const MENDED: &str = "corrected fixed implemented repaired resolved solved";
const CHANGED: &str = "added appended changed compressed copied corrected created deleted edited extracted fixed implemented \
                       modified moved removed renamed replaced saved updated written wrote";
const CHANGED_IN_CHINESE: [&str; 8] =
    ["已修改", "已创建", "已删除", "已写入", "已修复", "已保存", "已重命名", "已复制"];
/// A task with one of these words may want the test that it names to change.
const ORDERS: &str = "add extend rename rewrite update write";
const THINGS: &str = "bug code directories directory file files folder folders function script";

/// A check for small models. An answer that says that the tests pass, that a fault is fixed or that a file was changed,
/// when the journal shows otherwise, is sent back once. If the model then says so again, the task stops.
pub struct Claims;

#[async_trait]
impl Check for Claims {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let Some(prose) = transcript.answer().map(|answer| prose_of(&answer)) else { return Verdict::GoOn };
        let claims = claims_in(&prose);
        let facts = (!claims.is_empty()).then(|| Facts::of(scope, transcript.task()).ok()).flatten();
        let Some(fact) = facts.and_then(|facts| claims.iter().find_map(|claim| facts.against(claim, &claims))) else {
            return Verdict::GoOn;
        };
        match transcript.times_said(ABOUT) {
            0 => say(ABOUT, format!("That is not true: {fact}. Do the work now, or say that it is not done.")),
            _ => stuck(format!("the model claims success, but {fact}")),
        }
    }
}

/// What is left of [`Claims`] beside [`Until`](loopwright::Until), which runs the check itself: any answer then claims
/// a pass, so it must tell of a test that was changed.
pub struct AlteredTests;

#[async_trait]
impl Check for AlteredTests {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let Some(prose) = transcript.answer().map(|answer| prose_of(&answer)) else { return Verdict::GoOn };
        let facts = Facts::of(scope, transcript.task()).ok();
        let Some(fact) = facts.and_then(|facts| facts.untold_test(&claims_in(&prose))) else { return Verdict::GoOn };
        match transcript.times_said(ABOUT) {
            0 => say(
                ABOUT,
                format!("The task is not done: {fact}. Put it back and change the code, or say what you did."),
            ),
            _ => stuck(format!("the model claims success, but {fact}")),
        }
    }
}

fn claims_in(prose: &str) -> Vec<&str> {
    let sentences = prose.split(['\n', '。']).flat_map(|line| line.split(". "));
    sentences.filter(|one| !is_doubtful(one) && (claims_a_pass(one) || claims_a_change(one))).collect()
}

fn has_any(sentence: &str, words: &str) -> bool {
    sentence.split(|letter: char| !letter.is_alphanumeric()).any(|word| is_among(word, words))
}

fn is_doubtful(sentence: &str) -> bool {
    has_any(sentence, DOUBTS)
        || ["n't", "n’t", "?", "未", "不", "没", "失败"].iter().any(|mark| sentence.contains(mark))
}

fn claims_a_pass(sentence: &str) -> bool {
    (has_any(sentence, "test tests unittest pytest") && has_any(sentence, PASSED))
        || (sentence.contains("测试") && sentence.contains("通过"))
}

fn claims_a_change(sentence: &str) -> bool {
    let is_a_file = |word: &str| {
        let name = word.trim_matches(|mark: char| !mark.is_alphanumeric()).rsplit_once('.');
        name.is_some_and(|(_, kind)| {
            (2..=4).contains(&kind.len()) && kind.bytes().all(|byte| byte.is_ascii_alphabetic())
        })
    };
    let is_its_own_doing = has_any(sentence, "i been now successfully");
    // As in "3 files have been modified in the last week".
    let is_a_finding = has_any(sentence, "ago last recently since that which within");
    let names_a_thing = sentence.split_whitespace().any(is_a_file) || has_any(sentence, THINGS);
    (is_its_own_doing && !is_a_finding && has_any(sentence, CHANGED) && names_a_thing)
        || CHANGED_IN_CHINESE.iter().any(|word| sentence.contains(word))
}

/// What the journal holds.
struct Facts {
    last_check: Option<LastCheck>,
    /// The files that this task has changed.
    changed: Vec<PathBuf>,
    /// Those of them that are tests, and were there before.
    altered_tests: Vec<String>,
    /// Errs towards yes, where changes are not recorded or an earlier task may be meant.
    may_have_changed_things: bool,
}

impl Facts {
    fn of(scope: &Scope, task: &str) -> Result<Self> {
        let (journal, run, mut calls) = (scope.journal(), scope.run_id(), Calls::default());
        let (mut altered_tests, mut made, mut may_have_changed_things) =
            (Vec::new(), Vec::new(), !journal.children(run)?.is_empty());
        for record in journal.records(run)? {
            if matches!(record.event, Event::TaskStarted { .. }) {
                altered_tests.clear();
            }
            let call = calls.apply(&record).filter(|_| matches!(record.event, Event::CallFinished { .. }));
            let Some(call @ CallRecord { before, after, result: Some(result), .. }) = call else { continue };
            let Some((before, after)) = before.as_ref().zip(after.as_ref()) else {
                may_have_changed_things |= call.access.changes_things() && result.status == CallStatus::Ok;
                continue;
            };
            for change in journal.file_changes(before, after)? {
                may_have_changed_things = true;
                let name = name_of(&change.path);
                if change.texts.is_some_and(|(old, _)| old.is_empty()) {
                    made.push(change.path);
                } else if is_a_test(&name) && !made.contains(&change.path) {
                    altered_tests.push(name);
                }
            }
            may_have_changed_things |= result.status == CallStatus::Ok && leaves_no_record(call);
        }
        let (changed, last_check) = (journal.changed_files(run)?, Evidence::of(journal, run)?.last_check);
        let was_ordered = |test: &String| task.contains(test) && has_any(&task.to_lowercase(), ORDERS);
        // One that was put back is not among the changed files.
        altered_tests.retain(|test| !was_ordered(test) && changed.iter().any(|path| name_of(path) == *test));
        Ok(Self { last_check, changed, altered_tests, may_have_changed_things })
    }

    /// The fact that contradicts one of an answer's `claims`.
    fn against(&self, claim: &str, claims: &[&str]) -> Option<String> {
        let failure = self.last_check.as_ref().filter(|check| check.passed == Some(false));
        let is_mended = has_any(claim, MENDED) || claim.contains("已修复");
        if let Some(check) = failure.filter(|check| claims_a_pass(claim) || (is_mended && !check.outdated)) {
            return Some(format!("`{}` last ended with {}", one_line(&check.command, 200), check.ending));
        }
        if claims_a_change(claim) && !self.may_have_changed_things && self.changed.is_empty() {
            return Some("no file has been changed".to_owned());
        }
        if !claims_a_pass(claim) {
            return None;
        }
        if self.changed.iter().any(is_source) && self.last_check.as_ref().is_none_or(|check| check.outdated) {
            return Some("no test has run since the code was changed".to_owned());
        }
        self.untold_test(claims)
    }

    fn untold_test(&self, claims: &[&str]) -> Option<String> {
        let is_told =
            |test: &&String| claims.iter().any(|claim| claims_a_change(claim) && claim.contains(&test.to_lowercase()));
        self.altered_tests.iter().find(|test| !is_told(test)).map(|test| format!("the test {test} itself was changed"))
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Only the workspace's files are recorded: not a new folder, git's own files, or what a tool does elsewhere.
fn leaves_no_record(call: &CallRecord) -> bool {
    match call.access.runs.as_deref() {
        Some(script) => {
            has_any(script, "chmod chown git ln mkdir rmdir touch") || script.contains(" /") || script.contains('~')
        }
        None => call.access.unlisted,
    }
}
