//! A conversation as steps: each reply with its calls and their results.

use loopwright::sandbox::only_reads;
use loopwright::{Call, CallStatus, Part, ToolResult};

use super::moves::Move;

/// A reply, and what came of it.
pub(super) struct Step<'a> {
    pub parts: &'a [Part],
    pub calls: Vec<(&'a Call, &'a ToolResult)>,
    /// What the user or a check then said.
    pub said: &'a str,
}

impl<'a> Step<'a> {
    /// The model's last thought. In a guided step, that is all that it wrote.
    pub fn thought(&self) -> &'a str {
        let thought = self.parts.iter().rev().find_map(|part| match part {
            Part::Thought { text, .. } => Some(text.as_str()),
            _ => None,
        });
        thought.unwrap_or_default()
    }

    pub fn words(&self) -> String {
        Part::text_of(self.parts)
    }

    pub fn found(&self) -> Option<Move> {
        Some(Move::find(self.thought())?.0)
    }

    /// Whether the wrapper took this step for itself.
    pub fn is_a_chore(&self) -> bool {
        self.parts.iter().all(|part| part.as_call().is_some())
    }

    pub fn has_written(&self) -> bool {
        self.calls.iter().any(|(call, result)| is_a_write(call) && result.status == CallStatus::Ok)
    }

    /// The result of `command`, if this step ran it.
    pub fn result_of(&self, command: &str) -> Option<&'a ToolResult> {
        self.calls.iter().rev().find(|(call, _)| command_of(call) == Some(command)).map(|(_, result)| *result)
    }
}

pub(super) fn is_a_write(call: &Call) -> bool {
    ["edit_file", "write_file"].contains(&call.name.as_str())
}

/// Whether the call may have changed something.
pub(super) fn has_effect(call: &Call, result: &ToolResult) -> bool {
    result.status == CallStatus::Ok
        && (is_a_write(call) || command_of(call).is_some_and(|command| !only_reads(command)))
}

pub(super) fn command_of(call: &Call) -> Option<&str> {
    call.arguments["command"].as_str().filter(|_| call.name == "bash")
}

/// What the user said, and the steps that followed.
pub(super) struct Exchange<'a> {
    pub text: &'a str,
    pub steps: Vec<Step<'a>>,
}

impl<'a> Exchange<'a> {
    /// The chores with which it began, and the steps after those.
    pub fn split(&self) -> (&[Step<'a>], &[Step<'a>]) {
        self.steps.split_at(self.steps.iter().take_while(|step| step.is_a_chore()).count())
    }
}
