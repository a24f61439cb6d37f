//! A run in the Agent Trajectory Interchange Format, which Harbor and its leaderboards read.

use jiff::Timestamp;
use loopwright_core::{Bill, Charge, Event, Part, Record, ToolResult, Verdict};
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::records::journal::Journal;

/// The first version that can hold a sub-agent's trajectory inside its parent's.
const VERSION: &str = "ATIF-v1.7";

/// The trajectory of a stored run, with those of its sub-agents inside it. Images are left out.
pub fn trajectory(journal: &Journal, run: &str) -> Result<Value> {
    let (mut children, mut callers) = (Vec::new(), Vec::new());
    for child in journal.children(run)? {
        if let Some(Event::RunStarted { parent: Some(parent), .. }) =
            journal.records(&child.id)?.first().map(|first| &first.event)
        {
            callers.push((parent.call.clone(), child.id.clone()));
        }
        children.push(trajectory(journal, &child.id)?);
    }
    let mut walk =
        Walk { agent: json!({"name": "loopwright", "version": env!("CARGO_PKG_VERSION")}), callers, ..Walk::default() };
    journal.records(run)?.iter().for_each(|record| walk.apply(record));

    let (tokens, steps) = (walk.bill.tokens(), walk.steps);
    let totals = json!({
        "total_prompt_tokens": tokens.input,
        "total_completion_tokens": tokens.output,
        "total_cached_tokens": tokens.cache_read,
        "total_cost_usd": walk.bill.cost_usd(),
        "total_steps": steps.len(),
    });
    Ok(json!({
        "schema_version": VERSION,
        "session_id": run,
        "trajectory_id": run,
        "agent": walk.agent,
        "steps": steps,
        "final_metrics": totals,
        "subagent_trajectories": children,
        "extra": {"status": journal.run(run)?.status},
    }))
}

#[derive(Default)]
struct Walk {
    agent: Value,
    steps: Vec<Value>,
    bill: Bill,
    system: String,
    /// Each call that started a sub-agent, with that one's run.
    callers: Vec<(String, String)>,
}

impl Walk {
    fn apply(&mut self, Record { event, at }: &Record) {
        event.charges().iter().for_each(|charge| self.bill.add(charge));
        let mut step = match event {
            Event::EpochStarted(epoch) => {
                self.agent["model_name"] = json!(epoch.models.first().map(|model| &model.name));
                self.agent["tool_definitions"] =
                    epoch.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
                let system = format!("{}\n\n{}", epoch.system, epoch.surroundings).trim().to_owned();
                if std::mem::replace(&mut self.system, system) == self.system {
                    return;
                }
                json!({"source": "system", "message": self.system})
            }
            Event::TaskStarted { text, .. } => json!({"source": "user", "message": text}),
            Event::Checked { verdict: Verdict::Say { about, text }, .. } => {
                let source = if text.starts_with("<loopwright>") { "system" } else { "user" };
                json!({"source": source, "message": text, "extra": {"about": about}})
            }
            Event::Summarized { summary: Some(summary), .. } => {
                json!({"source": "system", "message": summary, "extra": {"about": "summary"}})
            }
            Event::ModelReplied { parts, charge, .. } => reply(parts, charge),
            Event::CallFinished { result, .. } => return self.observe(result),
            _ => return,
        };
        step["step_id"] = json!(self.steps.len() + 1);
        step["timestamp"] = json!(Timestamp::from_millisecond(*at as i64).ok().map(|time| time.to_string()));
        self.steps.push(step);
    }

    /// A result belongs to the step that made its call.
    fn observe(&mut self, result: &ToolResult) {
        let started = self.callers.iter().filter(|(call, _)| *call == result.call);
        let children: Vec<Value> = started.map(|(_, run)| json!({"trajectory_id": run})).collect();
        let mut seen =
            json!({"source_call_id": result.call, "content": result.text, "extra": {"status": result.status}});
        if !children.is_empty() {
            seen["subagent_trajectory_ref"] = children.into();
        }
        let made_it = |step: &&mut Value| {
            step["tool_calls"]
                .as_array()
                .is_some_and(|calls| calls.iter().any(|call| call["tool_call_id"] == result.call))
        };
        let step = self.steps.iter_mut().rev().find(made_it);
        step.and_then(|step| step["observation"]["results"].as_array_mut())
            .into_iter()
            .for_each(|results| results.push(seen.clone()));
    }
}

fn reply(parts: &[Part], Charge { model, tokens, cost_usd, .. }: &Charge) -> Value {
    let mut step = json!({"source": "agent", "message": Part::text_of(parts)});
    let thoughts = parts.iter().filter_map(|part| match part {
        Part::Thought { text, .. } if !text.is_empty() => Some(text.as_str()),
        _ => None,
    });
    if tokens.total() == 0 {
        // A wrapper took this step without the model.
        step["llm_call_count"] = json!(0);
    } else {
        step["model_name"] = json!(model);
        step["reasoning_content"] = json!(Some(thoughts.collect::<Vec<_>>().join("\n")).filter(|all| !all.is_empty()));
        step["metrics"] = json!({
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "cached_tokens": tokens.cache_read,
            "cost_usd": cost_usd,
        });
    }
    let calls = parts.iter().filter_map(Part::as_call);
    let calls: Vec<Value> = calls
        .map(|call| json!({"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}))
        .collect();
    if !calls.is_empty() {
        (step["tool_calls"], step["observation"]) = (calls.into(), json!({"results": []}));
    }
    step
}
