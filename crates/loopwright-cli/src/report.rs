//! What is said when a task is over.

use loopwright::{Ending, Limit, Outcome, Status};
use loopwright_config::{Exit, Result};
use serde_json::json;

use crate::terminal;
use crate::trace::figures;
use crate::work::Work;

pub fn conclude(outcome: &Outcome, is_typed: bool, work: &Work, json: bool) -> Result<Exit> {
    work.lines().iter().for_each(|line| terminal::note(line));
    to_stderr(outcome);
    to_stdout(outcome, is_typed, work, json)?;
    Ok(outcome.status().into())
}

/// The answer and nothing else; at a limit, what was done so far.
pub fn to_stdout(outcome: &Outcome, is_typed: bool, work: &Work, json: bool) -> Result<()> {
    match outcome.status() {
        _ if json => terminal::print_json(&result_line(outcome, work)),
        Status::Answered if is_typed => terminal::print(&terminal::escape_json(&outcome.text)),
        Status::Answered => terminal::print_escaped(&outcome.text),
        Status::Limit if !is_typed && !outcome.text.is_empty() => terminal::print_escaped(&outcome.text),
        _ => Ok(()),
    }
}

fn result_line(outcome: &Outcome, work: &Work) -> serde_json::Value {
    let tokens = outcome.bill.tokens();
    let by_model = outcome.bill.lines().iter().map(|line| {
        json!({
            "model": line.model,
            "agent": line.agent,
            "input_tokens": line.tokens.input,
            "output_tokens": line.tokens.output,
            "cost_usd": line.cost_usd,
        })
    });
    let denied = outcome.denied.iter().map(|call| json!({"tool": call.name, "arguments": call.arguments}));
    json!({
        "type": "result",
        "run": outcome.run,
        "status": outcome.status(),
        "text": outcome.text,
        "steps": outcome.steps,
        "usage": {"input_tokens": tokens.input, "output_tokens": tokens.output, "cost_usd": outcome.bill.cost_usd()},
        "models": by_model.collect::<Vec<_>>(),
        "seconds": outcome.millis as f64 / 1000.0,
        "denied": denied.collect::<Vec<_>>(),
        "problem": outcome.problem(),
        "cause": outcome.cause,
        "call": if let Ending::Waiting { call, .. } = &outcome.ending { Some(call) } else { None },
        "changed_files": work.changed,
        "last_check": work.last_check,
    })
}

/// The bill, the calls that were denied and, short of an answer, the cause and the command that goes on.
fn to_stderr(outcome: &Outcome) {
    let totals = figures::totals(outcome.steps, &outcome.bill, outcome.millis);
    terminal::note(&format!("{} · run {} · {totals}", figures::status(outcome.status()), outcome.run));
    for call in &outcome.denied {
        terminal::warning(&format!("denied: {} {}", call.name, terminal::one_line(&call.arguments.to_string(), 300)));
    }
    let Some(problem) = outcome.problem() else { return };
    match outcome.status() {
        Status::Failed => terminal::error(&problem),
        Status::Interrupted => {}
        _ => terminal::warning(&problem),
    }
    terminal::to_stderr(&format!("To go on: {}\n", terminal::escape(&resume_command(outcome))));
}

pub fn resume_command(Outcome { run, ending, limits, bill, steps, millis, .. }: &Outcome) -> String {
    // The new limit adds to what is spent, because one reply can overshoot a limit by far.
    let more = match ending {
        Ending::Waiting { question, .. } if question.is_open => " 'your answer'".to_owned(),
        Ending::Waiting { call, .. } => return crate::question::commands_for(run, call),
        Ending::Stuck { .. } => " 'a hint for the model'".to_owned(),
        Ending::Limit { limit: Limit::Steps } => format!(" --max-steps {}", steps.max(&limits.steps) + limits.steps),
        Ending::Limit { limit: Limit::Seconds } => {
            format!(" --max-seconds {}", millis / 1000 + limits.seconds.unwrap_or_default())
        }
        Ending::Limit { limit: Limit::Tokens } => format!(" --max-tokens {}", bill.tokens().total().saturating_mul(2)),
        Ending::Limit { limit: Limit::Cost } => match bill.cost_usd() {
            Some(spent) => format!(" --max-cost {:.2}", (spent * 200.0).ceil().max(1.0) / 100.0),
            None if limits.skips_unpriced => " 'go on'".to_owned(),
            None => " 'the task again' --price MODEL=IN,OUT".to_owned(),
        },
        _ => String::new(),
    };
    format!("loopwright resume {run}{more}")
}
