//! What comes of the hooks' say at the start of a task, after a call and at the end. The gate asks them before a call.

use loopwright_core::{Call, Ending, ToolResult, Verdict};

use super::Executor;
use crate::base::error::{Error, Result};
use crate::features::hook::{HookReply, Moment};
use crate::records::transcript::Transcript;
use crate::seams::gate::{Decision, LONGEST_CONTEXT};

const ABOUT: &str = "a hook sent the answer back";
const MOST_DENIALS: usize = 8;

impl Executor {
    /// The task's text, with what the hooks add.
    pub async fn hooks_at_the_start(&self, prompt: String, is_first: bool) -> Result<String> {
        let refused = |why: String| Err(Error::usage(self.gate.redact(why)));
        match self.gate.hooks(Moment::TaskStart { prompt: &prompt, is_first }).await {
            Err(problem) => refused(format!("the hook {problem}; fix it or remove it")),
            Ok(HookReply { decision: Decision::Deny(why), .. }) => refused(format!("the task was not started. {why}")),
            Ok(HookReply { context: Some(context), .. }) => {
                Ok(format!("{prompt}\n\n{}", self.gate.bound(context, LONGEST_CONTEXT)))
            }
            Ok(_) => Ok(prompt),
        }
    }

    /// What the hooks add to a result.
    pub(super) async fn hooks_after(&self, call: &Call, result: &ToolResult) -> Option<String> {
        let said = match self.stop.run_until_cancelled(self.gate.hooks(Moment::AfterCall(call, result))).await? {
            Err(problem) => format!("After this call, the hook {problem}"),
            Ok(HookReply { decision: Decision::Deny(why), context, .. }) => {
                format!("{why}\n{}", context.unwrap_or_default())
            }
            Ok(reply) => reply.context?,
        };
        Some(self.gate.bound(said.trim_end().to_owned(), LONGEST_CONTEXT))
    }

    /// The hooks' objection to the answer, if there is both.
    pub(super) async fn hooks_at_the_end(&self, transcript: &Transcript) -> Option<Verdict> {
        let (answer, denials) = (transcript.answer()?, transcript.times_said(ABOUT));
        let ending = match self
            .gate
            .hooks(Moment::TaskEnd { answer: &answer, was_denied: denials > 0 })
            .await
            .map(|reply| reply.decision)
        {
            Ok(Decision::Allow | Decision::Ask(_)) => return None,
            Ok(Decision::Deny(why)) if denials < MOST_DENIALS => {
                return Some(Verdict::Say { about: ABOUT.to_owned(), text: self.gate.bound(why, LONGEST_CONTEXT) });
            }
            Ok(Decision::Deny(why)) => {
                Ending::Stuck { reason: self.gate.bound(format!("the answer keeps being sent back. {why}"), 1_000) }
            }
            Err(problem) => {
                Ending::Failed { reason: self.gate.redact(format!("the hook {problem}; fix it, then resume the run")) }
            }
        };
        Some(Verdict::Stop { ending })
    }
}
