//! A wrapper with which a small model gets work done.
//!
//! Such a model cannot escape a command for JSON, reads the same file in circles, and digs in after a bad edit. So it
//! writes one [move](moves) a step as plain text, the wrapper does the [chores] that need no judgement, and an edit
//! that fails the task's check is [tried again](attempts) from a clean start. The loop sees only ordinary calls.

mod attempts;
mod chores;
mod definitions;
mod examples;
mod excerpt;
mod files;
mod intent;
mod language;
mod looks;
mod moves;
mod named;
mod prompt;
mod repair;
mod review;
mod splice;
mod step;
mod stream;
mod task;
mod toolset;
mod turn;

use std::sync::Arc;

use loopwright::core::Tokens;
use loopwright::model::{Deltas, Model, Profile, Reply, Request, ToolChoice};
use loopwright::{Failure, Part, async_trait};

use review::Verdict;
use task::Task;
use turn::Turn;

/// How often the model is asked in one step, if what it writes could lead nowhere.
const MOST_DRAFTS: usize = 3;
/// Its likeliest reply was of no use, so the next must be another.
const TEMPERATURE_AFTER_A_REJECTION: f64 = 0.9;

/// Guides a model of a few billion parameters through a task. It works best with [`tools::small`](loopwright::tools::small).
///
/// A request without tools passes through unchanged.
pub struct Guided<M> {
    model: M,
    temperature: f64,
}

impl<M> Guided<M> {
    /// Wraps `model`. It takes the likeliest token, except where it must try something else.
    pub fn new(model: M) -> Self {
        Self { model, temperature: 0.0 }
    }

    /// Never samples at a lower temperature than this.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature, ..self }
    }
}

pub(super) fn if_local(model: Arc<dyn Model>) -> Arc<dyn Model> {
    if model.name().starts_with("local:") { Arc::new(Guided::new(model)) } else { model }
}

#[async_trait]
impl<M: Model> Model for Guided<M> {
    fn name(&self) -> &str {
        self.model.name()
    }

    async fn profile(&self) -> Profile {
        self.model.profile().await
    }

    async fn reply(&self, request: &Request, deltas: &Deltas) -> Result<Reply, Failure> {
        if request.tools.is_empty() || request.options.tool_choice == Some(ToolChoice::None) {
            return self.model.reply(request, deltas).await;
        }
        let mut task = Task::of(request);
        task.check = named::check(&task).filter(|check| task.could_run(check));
        if let Some(parts) = chores::due(&task) {
            return Ok(Reply { parts, tokens: Some(Tokens::default()), cost_usd: Some(0.0), ..Reply::default() });
        }

        let (mut turn, mut plan) = (Turn::new(&self.model, deltas), attempts::plan(&task));
        for draft in 1.. {
            plan.temperature = plan.temperature.max(self.temperature);
            let asked = match plan.attempt {
                Some(attempt) => repair::request(&task, &plan, attempt),
                None => prompt::request(&task, &plan),
            };
            let written = turn.write(&asked, plan.frame.may_answer).await?;
            match review::of(&task, &plan, &written, draft < MOST_DRAFTS) {
                Verdict::Calls(calls) => return Ok(turn.end(written.thoughts(), calls.into_iter().map(Part::Call))),
                Verdict::Answer(_) if request.answer_schema.is_some() => {
                    let typed = turn.write(&prompt::for_json(&task, &plan, &written.text), false).await?;
                    return Ok(turn.end(written.thoughts(), [Part::text(typed.text)]));
                }
                Verdict::Answer(words) => return Ok(turn.answer(written, words)),
                Verdict::Again(other) if plan.looks_again && !other.looks_again => plan = other,
                Verdict::Again(other) => plan = attempts::Plan { temperature: TEMPERATURE_AFTER_A_REJECTION, ..other },
            }
        }
        unreachable!("after the last draft only another look is rejected, and only once")
    }

    fn secrets(&self) -> Vec<String> {
        self.model.secrets()
    }
}
