//! Hooks: the user's own code at the moments of a task. They can block, or add context.

#[cfg(feature = "files")]
mod command;
#[cfg(feature = "files")]
mod protocol;
#[cfg(feature = "files")]
mod settings;

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;

use loopwright::{
    Call, Check, Decision, Ending, Guardrail, Scope, ToolResult, Transcript, Verdict, Workspace, async_trait,
};
use parking_lot::Mutex;
use serde_json::Value;

#[cfg(feature = "files")]
pub use command::CommandHook;
#[cfg(feature = "files")]
pub use protocol::Dialect;

use super::checks::say;

const SENT_BACK: &str = "a hook sent the answer back";
const MOST_DENIALS: usize = 8;
const LONGEST_REASON: usize = 10_000;

/// Code that is told of each [`Moment`].
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Its say on one moment. An error blocks whatever was about to happen: a broken guard must not be an open door.
    async fn on(&self, place: Place<'_>, moment: Moment<'_>) -> Result<HookReply, String>;
}

/// The run that a hook is called for.
#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    /// Its id.
    pub run: &'a str,
    /// Where its tools work.
    pub workspace: &'a Workspace,
    /// The variables for a child process, without keys.
    pub environment: &'a [(OsString, OsString)],
    /// The rest of its surroundings.
    pub scope: &'a Scope,
}

/// When a hook is called, and what [`Decision::Deny`] does then.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Moment<'a> {
    /// A task is given. Denied, it does not start.
    TaskStart {
        /// The user's words.
        prompt: &'a str,
        /// It is the run's first.
        is_first: bool,
    },
    /// A call is about to be judged. Denied, it does not run.
    BeforeCall(&'a Call),
    /// A call has run. The reason for a denial is added to its result.
    AfterCall(&'a Call, &'a ToolResult),
    /// The model has answered. Denied, it gets the reason and goes on, at most eight times.
    TaskEnd {
        /// Its answer.
        answer: &'a str,
        /// A hook has sent it back before.
        was_denied: bool,
    },
    /// A sub-agent has answered. It is denied as the main agent is.
    SubagentEnd {
        /// Its answer.
        answer: &'a str,
        /// A hook has sent it back before.
        was_denied: bool,
    },
    /// A summary has taken the place of earlier messages. Only the reply's context counts.
    Summarized,
}

/// What a hook says. The default is nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HookReply {
    /// Whether to go on. [`Decision::Ask`] counts only before a call.
    pub decision: Decision,
    /// Text for the model, added to the task or to the call's result.
    pub context: Option<String>,
    /// Arguments to use in place of the call's own. They are checked like any others.
    pub arguments: Option<Value>,
}

/// A hook is a guardrail for its first three moments, and a check for the others.
#[derive(Clone)]
pub(crate) struct Hooked(pub Arc<dyn Hook>);

/// For each hook, by its address, how many summaries of a run it has been told of.
#[derive(Default)]
struct Told(Mutex<HashMap<(usize, String), u64>>);

impl Hooked {
    async fn tell(&self, moment: Moment<'_>, scope: &Scope) -> Result<HookReply, String> {
        let environment = &scope.environment();
        self.0.on(Place { run: scope.run_id(), workspace: scope.workspace(), environment, scope }, moment).await
    }

    /// What it has for the model after a summary, if there has been one since it last looked.
    async fn after_a_summary(&self, transcript: &Transcript, scope: &Scope) -> Option<String> {
        let key = (Arc::as_ptr(&self.0).addr(), scope.run_id().to_owned());
        let before = scope.conversation_state::<Told>().0.lock().insert(key, transcript.summaries())?;
        let is_news = before < transcript.summaries() && scope.parent().is_none();
        if is_news { self.tell(Moment::Summarized, scope).await.ok()?.context } else { None }
    }

    /// Its decision, and the arguments that it gives. What it adds for the model goes to `scope`.
    async fn ask(&self, moment: Moment<'_>, scope: &Scope) -> Result<(Decision, Option<Value>), String> {
        let reply = self.tell(moment, scope).await?;
        reply.context.into_iter().for_each(|context| scope.add_context(context));
        Ok((reply.decision, reply.arguments))
    }
}

#[async_trait]
impl Guardrail for Hooked {
    async fn on_prompt(&self, prompt: &mut String, earlier: &Transcript, scope: &Scope) -> Result<(), String> {
        // A sub-agent's task is not the user's.
        if scope.parent().is_some() {
            return Ok(());
        }
        match self.ask(Moment::TaskStart { prompt, is_first: earlier.task().is_empty() }, scope).await {
            Err(problem) => Err(format!("the hook {problem}; fix it or remove it")),
            Ok((Decision::Deny(why), _)) => Err(format!("the task was not started. {why}")),
            Ok(_) => Ok(()),
        }
    }

    async fn on_call(&self, call: &mut Call, scope: &Scope) -> Decision {
        match self.ask(Moment::BeforeCall(call), scope).await {
            Err(problem) => {
                Decision::Deny(format!("Not run, because a hook that guards it failed: {problem}. Tell the user."))
            }
            Ok((decision, arguments)) => {
                arguments.into_iter().for_each(|arguments| call.arguments = arguments);
                decision
            }
        }
    }

    async fn on_result(&self, call: &Call, result: &mut ToolResult, scope: &Scope) -> Result<(), String> {
        match self.ask(Moment::AfterCall(call, result), scope).await {
            Err(problem) => scope.add_context(format!("After this call, the hook {problem}")),
            Ok((Decision::Deny(why), _)) => scope.add_context(why),
            Ok(_) => {}
        }
        Ok(())
    }
}

#[async_trait]
impl Check for Hooked {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let Some(answer) = &transcript.answer() else {
            let context = self.after_a_summary(transcript, scope).await;
            return context.map_or(Verdict::GoOn, |text| say("a hook's context", scope.bound(text, LONGEST_REASON)));
        };
        let denials = transcript.times_said(SENT_BACK);
        let moment = match scope.parent() {
            None => Moment::TaskEnd { answer, was_denied: denials > 0 },
            Some(_) => Moment::SubagentEnd { answer, was_denied: denials > 0 },
        };
        let ending = match self.ask(moment, scope).await {
            Ok((Decision::Deny(why), _)) if denials < MOST_DENIALS => {
                return say(SENT_BACK, scope.bound(why, LONGEST_REASON));
            }
            Ok((Decision::Deny(why), _)) => {
                Ending::Stuck { reason: scope.bound(format!("the answer keeps being sent back. {why}"), 1_000) }
            }
            Ok(_) => return Verdict::GoOn,
            Err(problem) => Ending::Failed { reason: format!("the hook {problem}; fix it, then resume the run") },
        };
        Verdict::Stop { ending }
    }

    fn is_inherited(&self) -> bool {
        true
    }
}
