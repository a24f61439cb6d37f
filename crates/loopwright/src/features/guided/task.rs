//! The task in hand, as read from a request. The wrapper keeps nothing between steps, so a run can resume anywhere.

use loopwright::model::Request;
use loopwright::{Call, CallStatus, Message, Part, ToolResult};

use super::files::Files;
use super::intent::Intent;
use super::step::{Exchange, Step};
use super::toolset::Toolset;
use crate::features::prompt::GOAL;

const NOTICE: &str = "<loopwright>";

pub(super) struct Task<'a> {
    pub request: &'a Request,
    pub tools: Toolset<'a>,
    /// The conversation before this task.
    pub earlier: Vec<Exchange<'a>>,
    pub now: Exchange<'a>,
    pub intent: Intent,
    pub files: Files,
    /// The command that tells whether the work is right.
    pub check: Option<String>,
}

impl<'a> Task<'a> {
    pub fn of(request: &'a Request) -> Self {
        let (mut earlier, mut now, mut reply) = (Vec::new(), None::<Exchange>, None::<&[Part]>);
        for message in &request.messages {
            match &**message {
                Message::Assistant { parts, .. } => reply = Some(parts),
                Message::User { results, text, .. } => {
                    // Words that come with results steer the task in hand.
                    let is_new = now.is_none() || (results.is_empty() && !own_words(text).is_empty());
                    if let Some((exchange, parts)) = now.as_mut().zip(reply.take()) {
                        let result_of =
                            |call: &'a Call| Some((call, results.iter().find(|result| result.call == call.id)?));
                        let calls = parts.iter().filter_map(Part::as_call).filter_map(result_of).collect();
                        exchange.steps.push(Step { parts, calls, said: if is_new { "" } else { text } });
                    }
                    if is_new {
                        earlier.extend(now.replace(Exchange { text, steps: Vec::new() }));
                    }
                }
            }
        }
        let (now, tools) = (now.unwrap_or(Exchange { text: "", steps: Vec::new() }), Toolset(&request.tools));
        let files = Files::after(&now.steps, tools);
        let mut task = Self { request, tools, earlier, now, intent: Intent::Unclear, files, check: None };
        if task.goal().is_some() {
            task.intent = Intent::Repair;
        } else if !task.was_steered() {
            task.intent = Intent::of(&task.words());
        }
        task
    }

    /// The task in the user's words, without attachments and notices.
    pub fn words(&self) -> String {
        own_words(self.now.text.split("\n\n<attachment ").next().unwrap_or_default())
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = (&'a Call, &'a ToolResult)> {
        self.now.steps.iter().flat_map(|step| step.calls.iter().copied())
    }

    fn results_of(&self, command: &str) -> impl DoubleEndedIterator<Item = &'a ToolResult> {
        self.now.steps.iter().filter_map(move |step| step.result_of(command))
    }

    /// The check's latest result.
    pub fn checked(&self) -> Option<&'a ToolResult> {
        self.results_of(self.check.as_ref()?).next_back()
    }

    pub fn is_failing(&self) -> bool {
        self.checked().is_some_and(|result| result.status == CallStatus::Failed)
    }

    /// Whether the check failed after the edit of this step.
    pub fn is_a_failed_attempt(&self, step: &Step) -> bool {
        let result = self.check.as_ref().and_then(|check| step.result_of(check));
        step.has_written() && result.is_some_and(|result| result.status == CallStatus::Failed)
    }

    pub fn failed_attempts(&self) -> usize {
        self.now.steps.iter().filter(|step| self.is_a_failed_attempt(step)).count()
    }

    /// The command that the user has made the task's goal.
    pub fn goal(&self) -> Option<&'a str> {
        Some(self.request.surroundings.split_once(GOAL)?.1.trim_start().split("\n\n").next()?.trim())
    }

    /// Whether the task is to get code working.
    pub fn wants_a_repair(&self) -> bool {
        self.intent == Intent::Repair
    }

    /// Whether the task only asks, so that no file may be written.
    pub fn only_asks(&self) -> bool {
        self.intent == Intent::Question
    }

    /// A check that was refused, or whose program is missing, says nothing about the work.
    pub fn could_run(&self, check: &str) -> bool {
        let is_missing = |text: &str| text.starts_with("exit code 127") || text.contains(": No module named pytest");
        self.results_of(check)
            .all(|result| matches!(result.status, CallStatus::Ok | CallStatus::Failed) && !is_missing(&result.text))
    }

    /// Whether the user has spoken since the task began. The wrapper then leaves all choices to the model.
    pub fn was_steered(&self) -> bool {
        self.now.steps.iter().any(|step| !own_words(step.said).is_empty())
    }
}

fn own_words(text: &str) -> String {
    let mut pieces = text.split(NOTICE);
    let first = pieces.next();
    let rest = pieces.filter_map(|piece| Some(piece.split_once("</loopwright>")?.1));
    first.into_iter().chain(rest).collect::<String>().trim().to_owned()
}
