//! What a task is after, by its words. These are guesses from English and Chinese, so each only narrows a model's
//! choices where it is sure, and a task in another language is left to the model.

use loopwright::text::is_among;

const REPAIRS: &str = "fix fixes repair correct debug implement complete solve pass passes bug bugs buggy";
const REPAIRS_IN_CHINESE: [&str; 5] = ["修复", "修好", "改正", "实现", "通过"];
const CHANGES: &str = "add append archive change chmod commit compress convert copy create decompress delete edit extract \
                       generate insert install make move put remove rename replace save set store uncompress unpack unzip \
                       update write";
const QUESTIONS: &str = "answer are count counts did does explain how is tell was were what where which who why";
/// With one of these, what is found out may have to be written down.
const DESTINATIONS: &str = "append create into put record save store write";
const FILLERS: &str = "also can could finally first now please recursively then you";
const PROHIBITIONS: [&str; 6] = ["not change any", "n't change any", "not fix", "n't fix", "不要改", "别改"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    /// To get code working.
    Repair,
    /// To have something changed.
    Change,
    /// To find something out, with no file changed.
    Question,
    Unclear,
}

pub(super) fn has_any(text: &str, words: &str) -> bool {
    text.to_lowercase()
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .any(|word| is_among(word, words))
}

impl Intent {
    pub fn of(task: &str) -> Self {
        // An order or a question shows in the first word of a clause.
        let clauses = task
            .split(['\n', '?', ',', ':', ';'])
            .flat_map(|part| part.split(". "))
            .flat_map(|part| part.split(" and "));
        let firsts: Vec<&str> =
            clauses.filter_map(|clause| clause.split_whitespace().find(|word| !has_any(word, FILLERS))).collect();
        let opens_with = |words: &str| firsts.iter().any(|first| has_any(first, words));
        let is_an_order = opens_with(CHANGES) || opens_with(REPAIRS);
        match () {
            () if PROHIBITIONS.iter().any(|words| task.contains(words)) => Self::Question,
            () if opens_with(QUESTIONS) && !is_an_order && !has_any(task, DESTINATIONS) => Self::Question,
            () if has_any(task, REPAIRS) || REPAIRS_IN_CHINESE.iter().any(|word| task.contains(word)) => Self::Repair,
            () if opens_with(CHANGES) && !opens_with(QUESTIONS) && !has_any(task, "answer") => Self::Change,
            () => Self::Unclear,
        }
    }
}

/// Whether only a look at the machine can answer `task`.
pub(super) fn is_about_this_machine(task: &str) -> bool {
    let things = "branch branches commit commits directory disk files folder machine processes repo repository";
    has_any(task, things) && has_any(task, "current here last latest my this")
}

/// Whether a task that is a repair orders some other change as well.
pub(super) fn orders_more(task: &str) -> bool {
    let mut orders = CHANGES.split_whitespace().filter(|verb| !is_among(verb, "change edit make"));
    !task.is_ascii() || has_any(task, "afterwards also then") || orders.any(|verb| has_any(task, verb))
}
