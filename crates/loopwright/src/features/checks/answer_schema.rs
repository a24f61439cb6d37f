//! A typed answer must fit its schema.

use loopwright::Verdict;

use super::{MOST_REMINDERS, say, stuck};
use loopwright::{Schema, Transcript};

const ABOUT: &str = "answer does not fit the schema";

pub(super) fn check(transcript: &Transcript) -> Verdict {
    // The loop itself reads the answer as its type.
    if cfg!(not(feature = "schema")) {
        return Verdict::GoOn;
    }
    let Some((schema, answer)) = transcript.answer_schema().zip(transcript.answer()) else { return Verdict::GoOn };
    let problems = match (Schema::new(schema.clone()), serde_json::from_str(&answer)) {
        (Ok(schema), Ok(value)) => schema.problems(&value),
        (Err(error), _) => Some(error.to_string()),
        (_, Err(error)) => Some(format!("it is not JSON ({error})")),
    };
    match problems {
        None => Verdict::GoOn,
        Some(problems) if transcript.times_said(ABOUT) < MOST_REMINDERS => {
            say(ABOUT, format!("That answer does not fit the schema: {problems}. Reply with nothing but the JSON."))
        }
        Some(problems) => stuck(format!("the model's answers do not fit the schema: {problems}")),
    }
}
