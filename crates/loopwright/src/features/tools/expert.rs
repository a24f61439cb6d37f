//! `ask_cloud_expert`: one question to a second model, which sees nothing else of the run.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use loopwright::model::Model;
use loopwright::{Limits, Scope, Tool, ToolError};

use crate::features::defaults::standard;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The whole question: the expert sees nothing else.
    question: String,
}

/// Lets a small model put a hard question to a strong one. Only the question is sent, and the cost goes on
/// the task's bill.
pub fn ask_cloud_expert(expert: impl Model) -> Tool {
    let keys = expert.secrets();
    let expert: Arc<dyn Model> = Arc::new(expert);
    let tool = Tool::scoped(
        "ask_cloud_expert",
        "Ask a much stronger model. Use it for explanations, deep knowledge and hard reasoning.",
        move |Arguments { question }, scope| ask(expert.clone(), question, scope),
    );
    keys.into_iter().fold(tool.read_only(), Tool::secret)
}

/// The expert is an agent with no tools, so it gets the same retries and the same budget check.
async fn ask(expert: Arc<dyn Model>, question: String, scope: Scope) -> Result<String, ToolError> {
    let limits = Limits { steps: 3, seconds: None, ..scope.budget() };
    let agent = standard(expert).workspace(scope.workspace().root()).limits(limits).build()?;
    let task = agent.run(scope.secrets().redact(question)).into_future();
    let outcome =
        scope.stop().run_until_cancelled(task).await.ok_or(ToolError::new("The expert had not answered."))??;
    outcome.bill.lines().iter().for_each(|charge| scope.charge(charge.clone()));
    match outcome.problem() {
        None => Ok(outcome.text),
        Some(problem) => {
            Err(ToolError::new(format!("The expert gave no answer: {problem}. Go on without it, and say so.")))
        }
    }
}
