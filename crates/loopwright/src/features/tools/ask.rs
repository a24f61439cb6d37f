//! `ask_user` and `propose_plan`. Both are questions at the gate, so a run can wait days for the answer.

use loopwright::{Mode, Question, Scope, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Ask {
    question: String,
    options: Option<Vec<String>>,
}

/// Lets the model ask the user something. The answer is an [`Approval::Reply`](loopwright::Approval::Reply).
pub fn ask_user() -> Tool {
    let description = "Ask the user for a decision or a fact that you cannot find out, and wait for the answer.";
    Tool::new("ask_user", description, async |_: Ask| Ok("The user answered: yes")).in_order().asks(
        |Ask { question, options }, _| Question {
            action: question,
            is_open: true,
            options: options.unwrap_or_default(),
            ..Question::default()
        },
    )
}

#[derive(Deserialize, JsonSchema)]
struct Plan {
    plan: String,
}

/// Lets the model offer a plan. If the user accepts it, plan mode gives way to `then`.
pub fn propose_plan(then: Mode) -> Tool {
    let is_planning = |scope: &Scope| scope.policy().mode() == Mode::Plan && scope.parent().is_none();
    let accept = move |_: Plan, scope: Scope| async move {
        if is_planning(&scope) {
            scope.switch_mode(then);
        }
        Ok("The user accepts the plan. Carry it out.")
    };
    let description = "In plan mode, offer your finished plan. If the user accepts, you may carry it out.";
    Tool::scoped("propose_plan", description, accept).in_order().asks(move |Plan { plan }, scope| {
        let switch = if is_planning(scope) { format!("switch to mode {then} and ") } else { String::new() };
        Question { action: format!("{switch}carry out this plan:\n{plan}"), ..Question::default() }
    })
}
