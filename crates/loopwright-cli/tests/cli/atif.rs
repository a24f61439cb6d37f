//! Runs as trajectories, and the adapter for Harbor.

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

fn delegating() -> Desk {
    Desk::new([bash("echo plover"), call("delegate", json!({"task": "Look"})), say("Seen."), say("Done.")])
}

#[cfg(unix)]
#[test]
fn a_trajectory_has_each_step_with_its_results_and_its_sub_agents() {
    let desk = delegating();
    let result = desk.run(&["run", "Go", "--id", "one", "--json"]).exits(0).result();
    let trajectory = &desk.run(&["show", "one", "--atif"]).exits(0).lines()[0];

    let steps = trajectory["steps"].as_array().unwrap();
    let sources: Vec<&Value> = steps.iter().map(|step| &step["source"]).collect();
    assert_eq!(sources, ["system", "user", "agent", "agent", "agent"]);
    let (call, seen) = (&steps[2]["tool_calls"][0], &steps[2]["observation"]["results"][0]);
    assert_eq!(
        (&call["arguments"]["command"], &call["tool_call_id"]),
        (&json!("echo plover"), &seen["source_call_id"])
    );
    assert!(seen["content"].as_str().unwrap().contains("plover"));

    let child = &trajectory["subagent_trajectories"][0];
    assert_eq!(
        steps[3]["observation"]["results"][0]["subagent_trajectory_ref"][0]["trajectory_id"],
        child["trajectory_id"]
    );
    assert_eq!(child["steps"].as_array().unwrap().last().unwrap()["message"], "Seen.");
    assert_eq!(trajectory["final_metrics"]["total_prompt_tokens"], result["usage"]["input_tokens"]);
}

#[test]
#[ignore = "needs the harbor package"]
fn harbor_loads_the_adapter_and_takes_its_trajectory() {
    let desk = delegating();
    let scratch = desk.beside("logs");
    std::fs::create_dir(&scratch).unwrap();
    let mut trial = desk.program("harbor-python");
    trial.args([&script("harbor_trial.py"), env!("CARGO_BIN_EXE_loopwright"), scratch.to_str().unwrap()]);
    let totals =
        &trial.env("OPENAI_BASE_URL", desk.server.url()).env("OPENAI_API_KEY", "none").done().exits(0).lines()[0];
    assert!(totals["n_input_tokens"].as_u64().unwrap() > 0);
    assert_eq!(desk.server.requests()[0].said_by("user"), ["--it's a task"]);
}
