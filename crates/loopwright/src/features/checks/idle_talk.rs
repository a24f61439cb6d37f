//! A reply that only talks of using a tool is sent back. The test is a guess, so it never ends a task:
//! a model that insists has its reply taken as the answer.

use loopwright::Verdict;

use super::{consent, say};
use loopwright::Transcript;

const ABOUT: &str = "talk without a call";
const MOST_REMINDERS: usize = 2;

/// A longer reply has more in it than an announcement.
const LONGEST_TALK: usize = 1_200;

const INTENTS: &str = "i will |i'll |let me |let's |i am going to |i'm going to |i need to |i should |we need to |\
                        我将|我会|让我|我来|我需要";
const ACTIONS: &str = "use|call|run|read|check|look|list|create|write|edit|search|open|execute|fetch|find|calculate|\
                        count|start|try|update|使用|调用|运行|读取|查看|检查|列出|创建|写入|搜索|\
                        执行|计算";
/// These make an announcement an offer or a promise, which is a fine way to end an answer.
const CONDITIONS: &str = "if |once |when |let me know|?|next time|from now|in future|in the future|如果|？|以后";
const DENIALS: &str = "i don't have access|i do not have access|i don't have the ability|i cannot access|\
                        i can't access|i cannot run|i can't run|我无法访问|我无法直接";

/// A check for small models: a reply that only talks of using a tool is sent back, unless it asks for consent.
pub fn idle_talk(transcript: &Transcript) -> Verdict {
    let Some(answer) = transcript.answer().filter(|answer| answer.len() <= LONGEST_TALK) else { return Verdict::GoOn };
    let is_typed = transcript.answer_schema().is_some();
    if is_typed || transcript.epoch().tools.is_empty() || transcript.times_said_in_a_row(ABOUT) >= MOST_REMINDERS {
        return Verdict::GoOn;
    }
    if consent::is_asked_for(&answer) {
        return Verdict::GoOn;
    }
    let prose = super::prose_of(&answer).replace('’', "'");
    if transcript.calls_made() == 0 && DENIALS.split('|').any(|denial| prose.contains(denial)) {
        return say(
            ABOUT,
            "You do have tools here. If one can do this, call it now. Otherwise give your final answer.",
        );
    }
    if ends_in_an_announcement(&prose) {
        return say(
            ABOUT,
            "You said what you would do, but called no tool. Make the call now, or give your final answer.",
        );
    }
    Verdict::GoOn
}

fn ends_in_an_announcement(prose: &str) -> bool {
    let prose = prose.trim_end_matches(|letter: char| letter.is_whitespace() || ".!:…。！：".contains(letter));
    let sentence =
        [". ", "! ", "\n", "。", "！"].iter().fold(prose, |rest, end| rest.rsplit(end).next().unwrap_or(rest));
    let is_action =
        |word: &str| ACTIONS.split('|').any(|action| word == action || (!action.is_ascii() && word.contains(action)));
    let announces = |intent: &str| {
        sentence.split_once(intent).is_some_and(|(_, rest)| {
            rest.split_whitespace().take(3).take_while(|word| !["not", "never"].contains(word)).any(is_action)
        })
    };
    INTENTS.split('|').any(announces) && !CONDITIONS.split('|').any(|condition| sentence.contains(condition))
}
