//! The gate that every call passes. On the way in: schema, guardrails, schema again, rules, policy and approval. On
//! the way out: guardrails, redaction and a bound on size.

mod approval;
mod guardrail;
mod question;

use std::sync::Arc;

use loopwright_core::{Access, Call, CallStatus, Event, Memo, Question, ToolResult, ToolSpec};
use parking_lot::RwLock;

pub use approval::{Answer, Approval, Approver, Decision, Rule};
pub use guardrail::Guardrail;

use super::permissions::Permissions;
use super::policy::by_name::Concern;
use super::policy::{Mode, Policy};
use super::scope::Scope;
use super::tool::toolbox::Catalogue;
use super::tool::{Tool, Toolbox};
use crate::base::context::AnyContext;
use crate::base::secrets::{MARK, Secrets};
use crate::base::text::notice;
use crate::records::calls::CallRecord;
use crate::records::transcript::Transcript;

/// An agent's tools, and all that has a say on their calls.
#[derive(Clone, Default)]
pub(crate) struct GateConfig {
    pub tools: Vec<Tool>,
    pub toolboxes: Vec<Arc<dyn Toolbox>>,
    pub guardrails: Vec<Arc<dyn Guardrail>>,
    pub rules: Vec<Arc<dyn Rule>>,
    pub policy: Policy,
    pub secrets: Secrets,
}

impl GateConfig {
    /// The agent's own tools, but for those that are denied whole.
    pub fn offered(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|tool| tool.is_listed && self.policy.rule_against(tool.name()).is_none())
    }

    /// Whether a tool runs commands, in the sandbox unless the mode is full.
    pub fn runs_commands(&self) -> bool {
        self.offered().any(|tool| tool.uses_sandbox)
    }

    pub async fn catalogue(&self, memo: &Memo, window: u64, context: &AnyContext) -> Catalogue {
        let mut boxed = Vec::new();
        for toolbox in &self.toolboxes {
            boxed.extend(toolbox.tools_for(context).await);
        }
        Catalogue::gather(&self.tools, boxed, &self.policy, memo, window)
    }
}

pub(crate) struct Gate {
    config: GateConfig,
    permissions: Arc<Permissions>,
    context: AnyContext,
    catalogue: RwLock<Arc<Catalogue>>,
}

/// The result of a call that does not get through.
pub(crate) struct Refusal(pub CallStatus, pub String);

fn malformed(text: impl Into<String>) -> Refusal {
    Refusal(CallStatus::Failed, text.into())
}

fn denied(text: String) -> Refusal {
    Refusal(CallStatus::Denied, text)
}

impl Gate {
    pub fn new(config: GateConfig, permissions: Arc<Permissions>, context: AnyContext) -> Self {
        Self { config, permissions, context, catalogue: RwLock::default() }
    }

    /// The tools of this step.
    pub fn catalogue(&self) -> Arc<Catalogue> {
        self.catalogue.read().clone()
    }

    /// Asks the toolboxes again, and gives the tools to list.
    pub async fn refresh_tools(&self, memo: &Memo, window: u64) -> Vec<Arc<ToolSpec>> {
        let catalogue = Arc::new(self.config.catalogue(memo, window, &self.context).await);
        *self.catalogue.write() = catalogue.clone();
        catalogue.listed.clone()
    }

    /// A task's text as the guardrails leave it, or why they refuse it.
    pub async fn screen_prompt(&self, mut text: String, earlier: &Transcript, scope: &Scope) -> Result<String, String> {
        let secrets = &self.permissions.secrets;
        for guardrail in &self.config.guardrails {
            guardrail.on_prompt(&mut text, earlier, scope).await.map_err(|why| secrets.redact(why))?;
        }
        Ok(scope.take_context().map(|context| notice(&context)).into_iter().fold(secrets.redact(text), paragraph))
    }

    /// The event that lets a call through, or that has a question about it. `granted` is what the user has granted in
    /// this run.
    pub async fn judge(&self, record: &CallRecord, granted: &[String], scope: &Scope) -> Result<Event, Refusal> {
        let (proposed, mut doubts) = (record.proposed(), Vec::new());
        let declared = self.declared(&proposed, scope)?;
        let call = &self.guarded(&proposed, &mut doubts, scope).await?;
        let (tool, access) = if *call == proposed { declared } else { self.declared(call, scope)? };

        let by_guardrail = !doubts.is_empty();
        let mut concerns = self.permissions.ruling(call, &access, granted).map_err(denied)?;
        for rule in &self.config.rules {
            heed(rule.decide_for(call, &access, &self.context).await, &mut doubts)?;
        }
        concerns.extend(doubts);
        let gates = (!concerns.is_empty())
            .then(|| Question { by_guardrail, ..question::about(call, &access, &tool, scope, concerns) });
        let own = tool.question.as_ref().and_then(|ask| ask(&call.arguments, scope));
        let question =
            question::first_unanswered(gates, own, call, record, &self.permissions.secrets).map_err(denied)?;
        let arguments = (*call != record.requested).then(|| call.arguments.clone());
        Ok(Event::CallJudged { call: call.id.clone(), access, question, arguments, context: scope.take_context() })
    }

    /// The tool and the call to run, unless things have changed since it was judged, which may be days ago.
    pub async fn admit(
        &self,
        judged: &CallRecord,
        granted: &[String],
        scope: &Scope,
    ) -> Result<(Tool, Call, Access), Refusal> {
        let (mut call, secrets) = (judged.call().clone(), &self.permissions.secrets);
        // The journal has only a mark where a guardrail put a key.
        if judged.rewritten.is_some() && call.arguments.to_string().contains(MARK) {
            call = self.guarded(&judged.proposed(), &mut Vec::new(), scope).await?;
            if secrets.redact_data(call.clone()) != *judged.call() {
                let why = "Not run: a hook or guardrail now rewrites this call differently. Tell the user.";
                return Err(denied(why.to_owned()));
            }
        }
        let (tool, access) = self.declared(&call, scope)?;
        let was_switched = scope.run().mode_switch.get().is_some();
        if self.config.policy.restricts() || self.config.policy.mode == Mode::Plan || was_switched {
            let concerns = self.permissions.ruling(&call, &access, granted).map_err(denied)?;
            if was_switched && !concerns.is_empty() && judged.approved.is_empty() {
                return Err(malformed(
                    "Not run: the user changed the mode after this call was checked. Call it again.",
                ));
            }
        }
        if secrets.redact_data(access.clone()) != judged.access {
            return Err(malformed("What this call touches changed after it was checked. Call it again."));
        }
        Ok((tool, call, access))
    }

    /// A result as the model gets it.
    pub async fn screen_result(&self, judged: &CallRecord, mut result: ToolResult, scope: &Scope) -> ToolResult {
        result.text = self.permissions.secrets.redact(result.text);
        for guardrail in &self.config.guardrails {
            let screened = scope.unless_stopped(guardrail.on_result(judged.call(), &mut result, scope)).await;
            if let Err(why) =
                screened.unwrap_or(Err("The call ran, and was interrupted before its result was checked.".into()))
            {
                (result.text, result.images) = (format!("The result was withheld. {why}"), Vec::new());
                break;
            }
        }
        let text = if result.text.trim().is_empty() { "(no output)".to_owned() } else { result.text };
        let edit = judged
            .edited
            .as_ref()
            .map(|arguments| notice(&format!("The approver changed the arguments to {arguments}.")));
        let context = edit.into_iter().chain(judged.context.clone()).chain(scope.take_context());
        let text = context.fold(scope.bound(text, scope.output_limit()), paragraph);
        ToolResult { images: result.images, ..judged.result_of(result.status, text) }
    }

    /// An answer as the guardrails leave it, or why they refuse it.
    pub async fn screen_answer(
        &self,
        mut text: String,
        transcript: &Transcript,
        scope: &Scope,
    ) -> Result<String, String> {
        for guardrail in &self.config.guardrails {
            guardrail.on_answer(&mut text, transcript, scope).await?;
        }
        Ok(text)
    }

    /// Whether it has a tool of this name, if only to deny it.
    pub fn knows(&self, tool: &str) -> bool {
        self.catalogue().all.iter().any(|known| known.name() == tool) || self.config.policy.rule_against(tool).is_some()
    }

    /// What is wrong with a call before anybody has a say on it, if anything.
    pub fn problem_with(&self, call: &Call, scope: &Scope) -> Option<String> {
        self.declared(call, scope).err().filter(|refusal| refusal.0 == CallStatus::Failed).map(|refusal| refusal.1)
    }

    async fn guarded(&self, requested: &Call, doubts: &mut Vec<Concern>, scope: &Scope) -> Result<Call, Refusal> {
        let mut call = requested.clone();
        for guardrail in &self.config.guardrails {
            heed(guardrail.on_call(&mut call, scope).await, doubts)?;
        }
        Ok(Call { arguments: call.arguments, ..requested.clone() })
    }

    /// The call's tool, and what that says the call touches.
    fn declared(&self, call: &Call, scope: &Scope) -> Result<(Tool, Access), Refusal> {
        if let Some(problem) = &call.problem {
            return Err(malformed(problem));
        }
        let catalogue = self.catalogue();
        let found = catalogue.all.iter().find(|tool| tool.name() == call.name);
        let tool = found.ok_or_else(|| unknown(&call.name, &catalogue, &self.config.policy))?;
        if let Some(problems) = tool.schema.problems(&call.arguments) {
            let schema = tool.schema.json();
            return Err(malformed(format!("Bad arguments: {problems}. Call again with this schema: {schema}")));
        }
        let access = (tool.declare)(&call.arguments, scope).map_err(|error| malformed(error.message))?;
        let access = Access { idempotent: access.idempotent || tool.is_idempotent, ..access };
        Ok((tool.clone(), if tool.uses_sandbox { self.permissions.in_the_sandbox(access) } else { access }))
    }
}

fn heed(decision: Decision, doubts: &mut Vec<Concern>) -> Result<(), Refusal> {
    match decision {
        Decision::Allow => {}
        Decision::Ask(why) => doubts.push(Concern { why, rule: None }),
        Decision::Deny(text) => return Err(denied(text)),
    }
    Ok(())
}

fn paragraph(text: String, more: String) -> String {
    text + "\n\n" + &more
}

fn unknown(name: &str, catalogue: &Catalogue, policy: &Policy) -> Refusal {
    if let Some(rule) = policy.rule_against(name) {
        return denied(format!("The user's rule denies this: {rule}. Find another way or say what you need."));
    }
    let names: Vec<&str> = catalogue.listed.iter().map(|tool| tool.name.as_str()).collect();
    malformed(match names.as_slice() {
        [] => format!("There is no tool named {name}, nor any other. Answer without tools."),
        names => format!("There is no tool named {name}. Use one of: {}.", names.join(", ")),
    })
}
