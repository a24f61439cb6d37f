//! Hooks: the user's own code at four moments of a task. They can block, or add context.

mod command;
mod protocol;

use std::ffi::OsString;
use std::sync::Arc;

use async_trait::async_trait;
use loopwright::{Call, ToolResult};
use serde_json::Value;

pub use command::CommandHook;

use loopwright::{Decision, Workspace};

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

/// Asks each hook in turn, until one denies. Each sees the arguments as those before it left them.
pub(crate) async fn ask_all(
    hooks: &[Arc<dyn Hook>],
    place: Place<'_>,
    moment: Moment<'_>,
) -> Result<HookReply, String> {
    let mut all = HookReply::default();
    for hook in hooks {
        let changed = match (moment, &all.arguments) {
            (Moment::BeforeCall(call), Some(arguments)) => Some(Call { arguments: arguments.clone(), ..call.clone() }),
            _ => None,
        };
        let reply = hook.on(place, changed.as_ref().map_or(moment, Moment::BeforeCall)).await?;
        all.context = all.context.into_iter().chain(reply.context).reduce(|earlier, later| earlier + "\n" + &later);
        all.arguments = reply.arguments.or(all.arguments);
        match reply.decision {
            Decision::Allow => {}
            Decision::Ask(_) => all.decision = reply.decision,
            Decision::Deny(_) => return Ok(HookReply { decision: reply.decision, ..all }),
        }
    }
    Ok(all)
}
