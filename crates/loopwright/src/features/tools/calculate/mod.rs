//! `calculate`: exact arithmetic.
//!
//! fend does the sums, but its own syntax reads some common forms in surprising ways: `7 // 2` is 14,
//! `1,5` is 15 and `floor(2.5)^2` is 6. So we read the expression, and hand fend one with a single meaning.

mod engine;
mod syntax;
mod tokens;

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::blocking::{on_deep_stack, within};
use engine::Engine;
use loopwright::{Scope, Tool, ToolError};

const TIME_LIMIT: Duration = Duration::from_secs(3);
const MOST_BYTES: usize = 2000;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    expression: String,
}

/// Works out an arithmetic expression: exactly where that is possible, and otherwise marked `approx.`.
pub fn calculate() -> Tool {
    Tool::scoped("calculate", "Exact arithmetic, like (2+3)^2/7, sqrt(2) or 12% of 50.", run).read_only()
}

async fn run(Arguments { expression }: Arguments, scope: Scope) -> Result<String, ToolError> {
    if expression.len() > MOST_BYTES {
        return Err(ToolError::new("The expression is too long. Work it out in parts."));
    }
    let abandoned = scope.stop().child_token();
    let _interrupt_on_return = abandoned.clone().drop_guard();
    let work = on_deep_stack(move || {
        let engine = Engine::new(abandoned);
        let answer = syntax::translate(&expression, &engine).and_then(|source| engine.answer(&source));
        answer.map_err(|reason| ToolError::new(format!("Cannot calculate that: {reason}.")))
    });
    within(&scope, TIME_LIMIT, "That takes too long to calculate. Use smaller numbers.", work).await
}
