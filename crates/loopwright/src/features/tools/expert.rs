//! `ask_cloud_expert`: one question to a second model, which sees nothing else of the run.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use loopwright::model::Model;
use loopwright::{Limits, Scope, Spawner, Tool, ToolError};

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

/// The expert is a sub-agent with no tools, so its requests are retried, stored and counted like any others.
async fn ask(expert: Arc<dyn Model>, question: String, scope: Scope) -> Result<String, ToolError> {
    let builder = standard(expert).workspace(scope.workspace().root()).journal(scope.journal().clone());
    let agent = builder.limits(Limits { steps: 3, ..Limits::default() }).build()?;
    let answer = Spawner::of(&scope).delegate(&agent, "expert", question).await;
    answer.map_err(|error| ToolError::new(format!("The expert gave no answer. Go on without it, and say so. {error}")))
}
