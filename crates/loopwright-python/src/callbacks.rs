//! Python functions on the library's seams. One that fails lets nothing through, and its host stops the task.

use loopwright::checks::send_back;
use loopwright::{
    AgentBuilder, Answer, Approval, Call, Check, Decision, Guardrail, Scope, ToolResult, Transcript, Verdict,
    async_trait,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::host::{Function, Host, Reply};

const FAILED: &str = "The program could not check this.";

/// A function, and the seam that it is for.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Callback {
    Instructions(Function),
    Rule(Function),
    Approver(Function),
    OnPrompt(Function),
    OnCall(Function),
    OnResult(Function),
    OnAnswer(Function),
    Check(Function),
    /// Reads a typed answer as its Python type, which can refuse what the schema lets through.
    OutputType(Function),
}

/// What a rule or a guardrail has returned.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ruling<T> {
    Allow,
    Rewrite(T),
    Ask(String),
    Deny(String),
}

impl Callback {
    pub fn add_to(self, builder: AgentBuilder<Host>) -> AgentBuilder<Host> {
        match self {
            Self::Instructions(function) => {
                builder.instructions(move |host| host.call_and_wait(function, json!([]), None).unwrap_or_default())
            }
            Self::Rule(function) => builder.context_rule(move |mut call, host| async move {
                heed(host.call(function, json!([call]), None).await, &mut call.arguments)
            }),
            Self::Approver(function) => builder.context_approver(move |call, question, host| async move {
                let answer = host.call::<Answer>(function, json!([call, question]), None).await;
                answer.returned().unwrap_or(Approval::Later.into())
            }),
            Self::OnPrompt(_) | Self::OnCall(_) | Self::OnResult(_) | Self::OnAnswer(_) => builder.guardrail(self),
            Self::Check(_) | Self::OutputType(_) => builder.check(self),
        }
    }
}

fn heed<T>(reply: Reply<Ruling<T>>, subject: &mut T) -> Decision {
    match reply.returned().unwrap_or_else(|| Ruling::Deny(FAILED.to_owned())) {
        Ruling::Allow => {}
        Ruling::Rewrite(other) => *subject = other,
        Ruling::Ask(why) => return Decision::Ask(why),
        Ruling::Deny(why) => return Decision::Deny(why),
    }
    Decision::Allow
}

async fn screen(function: Function, arguments: Value, text: &mut String, scope: &Scope) -> Result<(), String> {
    match heed(Host::of(scope).call(function, arguments, Some(scope)).await, text) {
        Decision::Allow => Ok(()),
        Decision::Ask(why) | Decision::Deny(why) => Err(why),
    }
}

#[async_trait]
impl Guardrail for Callback {
    async fn on_prompt(&self, prompt: &mut String, _: &Transcript, scope: &Scope) -> Result<(), String> {
        let Self::OnPrompt(function) = *self else { return Ok(()) };
        screen(function, json!([prompt]), prompt, scope).await
    }

    async fn on_call(&self, call: &mut Call, scope: &Scope) -> Decision {
        let Self::OnCall(function) = *self else { return Decision::Allow };
        let arguments = json!([call]);
        heed(Host::of(scope).call(function, arguments, Some(scope)).await, &mut call.arguments)
    }

    async fn on_result(&self, call: &Call, result: &mut ToolResult, scope: &Scope) -> Result<(), String> {
        let Self::OnResult(function) = *self else { return Ok(()) };
        screen(function, json!([call, result]), &mut result.text, scope).await
    }

    async fn on_answer(&self, answer: &mut String, _: &Transcript, scope: &Scope) -> Result<(), String> {
        let Self::OnAnswer(function) = *self else { return Ok(()) };
        screen(function, json!([answer]), answer, scope).await
    }
}

#[async_trait]
impl Check for Callback {
    async fn check(&self, transcript: &Transcript, scope: &Scope) -> Verdict {
        let is_typed = transcript.answer_schema().is_some();
        let (function, about) = match *self {
            Self::Check(function) => (function, "answer does not pass a check"),
            Self::OutputType(function) if is_typed => (function, "answer cannot be read"),
            _ => return Verdict::GoOn,
        };
        let Some(answer) = transcript.answer() else { return Verdict::GoOn };
        match Host::of(scope).call(function, json!([answer.trim(), is_typed]), Some(scope)).await {
            Reply::Returned(()) => Verdict::GoOn,
            Reply::Retry(advice) => send_back(transcript, about, &scope.secrets().redact(advice)),
            Reply::Failed(_) | Reply::Aborted => Verdict::Stop { ending: loopwright::Ending::Interrupted },
        }
    }

    fn holds_stream(&self) -> bool {
        matches!(self, Self::Check(_))
    }
}
