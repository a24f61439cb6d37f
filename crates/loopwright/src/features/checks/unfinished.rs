//! A reply that is empty, cut off or refused is not an answer.

use loopwright::Verdict;
use loopwright::core::Finish;

use super::{failed, say, stuck};
use loopwright::Transcript;
use loopwright::text::one_line;

const MOST_REMINDERS: usize = 3;

pub(super) fn check(transcript: &Transcript) -> Verdict {
    let Some(answer) = transcript.answer() else { return Verdict::GoOn };
    let (about, reminder, reason) = match transcript.last_finish() {
        Finish::Refused => {
            let words = if answer.trim().is_empty() { "no reason given".to_owned() } else { one_line(&answer, 300) };
            return failed(format!("the model or its content filter refused ({words}); rephrase the task"));
        }
        Finish::CutOff => (
            "reply cut off",
            "Your reply was cut off at its length limit and does not count. Give it again, shorter.",
            "the model's replies keep running into the length limit; raise --max-output-tokens or ask for less",
        ),
        Finish::Complete if answer.trim().is_empty() => (
            "empty reply",
            "Your reply was empty. Call a tool to go on with the task, or give your final answer.",
            "the model keeps sending empty replies; rephrase the task or try another model",
        ),
        Finish::Complete => return Verdict::GoOn,
    };
    if transcript.times_said_in_a_row(about) < MOST_REMINDERS { say(about, reminder) } else { stuck(reason) }
}
