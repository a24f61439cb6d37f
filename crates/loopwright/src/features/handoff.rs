//! Handing a conversation to another agent, which goes on with its whole history.

use loopwright::{Scope, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

/// The tool `transfer_to_AGENT`.
pub(crate) fn transfer_to(agent: &str, description: &str) -> Tool {
    let name = agent.to_owned();
    let run = async move |Nothing {}, scope: Scope| {
        scope.hand_off(&name);
        Ok(format!("The conversation is now with {name}, which is you. Go on with what the user wants."))
    };
    Tool::scoped(&format!("transfer_to_{agent}"), description, run).in_order()
}
