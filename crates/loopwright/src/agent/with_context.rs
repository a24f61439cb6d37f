//! The parts of an agent that look at the conversation's context.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use loopwright_core::{Access, Call, Question};

use super::AgentBuilder;
use crate::base::context::AnyContext;
use crate::seams::gate::{Answer, Approval, Approver, Decision, Rule};
use crate::seams::tool::{ContextTool, Tool, Toolbox};

impl<C: Send + Sync + 'static> AgentBuilder<C> {
    /// Adds to the system prompt what depends on the context. It is worked out whenever a task starts or goes on.
    pub fn instructions(self, write: impl Fn(&C) -> String + Send + Sync + 'static) -> Self {
        self.with(|config| config.instructions.push(Arc::new(move |context| Some(write(&*context.get::<C>()?)))))
    }

    /// As [`rule`](Self::rule), with the context.
    pub fn context_rule<F>(self, decide: impl FnOnce(Call, Arc<C>) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        self.rule(WithContext(decide, PhantomData)).with(|config| config.gate_needs_context = true)
    }

    /// As [`approver`](Self::approver), with the context. It gives an [`Approval`] or a whole [`Answer`].
    pub fn context_approver<F>(
        self,
        approve: impl FnOnce(Call, Question, Arc<C>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<Answer>> + Send + 'static,
    {
        self.approver(WithContext(approve, PhantomData))
    }

    /// Offers the tools that `choose` gives for the context. It is asked before each step, and no other can be called.
    pub fn context_tools<F>(self, choose: impl FnOnce(Arc<C>) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<ContextTool<C>>> + Send + 'static,
    {
        self.toolbox(WithContext(choose, PhantomData)).with(|config| config.gate_needs_context = true)
    }
}

/// In a conversation with a context of another type, each of these allows nothing.
struct WithContext<C, W>(W, PhantomData<fn(C)>);

#[async_trait]
impl<C, W, F> Rule for WithContext<C, W>
where
    C: Send + Sync + 'static,
    W: FnOnce(Call, Arc<C>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Decision> + Send,
{
    async fn decide(&self, _: &Call, _: &Access) -> Decision {
        Decision::Deny(
            "Not run: a rule needs a context that this conversation does not have. Tell the user.".to_owned(),
        )
    }

    async fn decide_for(&self, call: &Call, access: &Access, context: &AnyContext) -> Decision {
        match context.get() {
            Some(context) => self.0.clone()(call.clone(), context).await,
            None => self.decide(call, access).await,
        }
    }
}

#[async_trait]
impl<C, W, F> Approver for WithContext<C, W>
where
    C: Send + Sync + 'static,
    W: FnOnce(Call, Question, Arc<C>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output: Into<Answer>> + Send,
{
    async fn approve(&self, _: &Call, _: &Question) -> Approval {
        Approval::Later
    }

    async fn approve_for(&self, call: &Call, question: &Question, context: &AnyContext) -> Answer {
        match context.get() {
            Some(context) => self.0.clone()(call.clone(), question.clone(), context).await.into(),
            None => Approval::Later.into(),
        }
    }
}

#[async_trait]
impl<C, W, F> Toolbox for WithContext<C, W>
where
    C: Send + Sync + 'static,
    W: FnOnce(Arc<C>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Vec<ContextTool<C>>> + Send,
{
    async fn tools(&self) -> Vec<Tool> {
        Vec::new()
    }

    async fn tools_for(&self, context: &AnyContext) -> Vec<Tool> {
        let Some(context) = context.get() else { return Vec::new() };
        self.0.clone()(context).await.into_iter().map(|tool| tool.0).collect()
    }
}
