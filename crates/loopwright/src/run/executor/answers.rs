//! The last look at an answer that every check has accepted, and the end of a task.

use loopwright_core::{Ending, Event, Verdict};

use super::Executor;
use crate::base::text::notice;
use crate::model::ToolChoice;
use crate::records::transcript::Transcript;
use crate::seams::scope::Scope;

const MOST_REMINDERS: usize = 3;

impl Executor {
    /// Holds an answer to what the program has asked of this task, and then shows it to the guardrails.
    pub(super) async fn last_look(&self, answer: String, transcript: &Transcript, scope: &Scope) -> Verdict {
        if let Some((about, advice)) = self.objection_to(&answer, transcript) {
            return match transcript.times_said(about) {
                ..MOST_REMINDERS => Verdict::Say { about: about.to_owned(), text: notice(&advice) },
                _ => Verdict::Stop { ending: Ending::Stuck { reason: format!("{about}, again and again. {advice}") } },
            };
        }
        match self.gate.screen_answer(answer.clone(), transcript, scope).await {
            Ok(text) if text == answer => Verdict::GoOn,
            Ok(text) => Verdict::Rewrite { text },
            Err(reason) => Verdict::Stop { ending: Ending::Refused { reason } },
        }
    }

    fn objection_to(&self, answer: &str, transcript: &Transcript) -> Option<(&'static str, String)> {
        const NO_CALL: &str = "answer without the required call";
        let config = self.invocation.config();
        match &config.request.tool_choice {
            Some(ToolChoice::Required) if transcript.calls_made() == 0 => {
                Some((NO_CALL, "Call a tool first.".to_owned()))
            }
            Some(ToolChoice::Tool(name)) if transcript.calls_made() == 0 => {
                Some((NO_CALL, format!("Call {name} first.")))
            }
            _ => {
                let parser = config.answer_parser?;
                let problem =
                    serde_json::from_str(answer).map_or_else(|error| Some(error.to_string()), |json| parser(&json))?;
                Some((
                    "answer cannot be read",
                    format!("That answer cannot be read: {problem}. Reply with nothing but the JSON."),
                ))
            }
        }
    }

    pub(super) fn ended(&self, ending: Ending, transcript: &Transcript) -> Event {
        let is_held = self.invocation.config().holds_answers();
        let text = match ending {
            Ending::Answered => transcript.final_answer().unwrap_or_default().trim().to_owned(),
            _ => transcript.account(!is_held),
        };
        if is_held && ending == Ending::Answered && self.ends_as.is_none() {
            self.context.deltas.text(&text);
        }
        Event::TaskEnded { ending, text, charges: Vec::new() }
    }
}
