use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

/// A model that runs its prompt as a command.
fn desk() -> Desk {
    Desk::at(Server::answering(|request| match (request.said_by("user")[0], request.said_by("tool").pop()) {
        ("hang", _) => Reply::Silence,
        (_, Some(result)) => say(result),
        (command, None) => bash(command),
    }))
}

fn task(desk: &Desk, name: &str, prompt: &str, rest: &str) {
    desk.put(&format!("suite/{name}/task.toml"), format!("\u{feff}prompt = {}\r\n{rest}\r\n", json!(prompt)));
}

fn verdicts(report: &Value) -> Vec<String> {
    report["trials"]
        .as_array()
        .unwrap()
        .iter()
        .map(|trial| format!("{} {}", trial["task"].as_str().unwrap(), trial["passed"]))
        .collect()
}

#[test]
fn trials_are_fresh_stored_runs_and_broken_tasks_are_told_apart() {
    let desk = desk();
    task(&desk, "good", "cat seed >> out", "check = 'cmp seed out'\ntags = ['files']");
    desk.put("suite/good/files/seed", "x");
    task(&desk, "bad", "true", "check = 'test -e out'");
    task(
        &desk,
        "peek",
        &format!("cat {}", desk.path("suite/peek/task.toml").display()),
        "check = '[[ $ANSWER == *hidden* ]]'",
    );
    task(&desk, "trivial", "true", "check = 'true'");
    task(&desk, "typo", "true", "chek = 'true'");
    task(&desk, "unsolvable", "true", "check = 'test -e a'\nsolution = 'touch b'");
    let report = desk.run(&["eval", "suite", "--trials", "2", "--json"]).exits(1).result();
    assert_eq!(verdicts(&report), ["bad false", "bad false", "good true", "good true", "peek false", "peek false"]);
    let broken: Vec<&Value> = report["broken"].as_array().unwrap().iter().map(|broken| &broken["task"]).collect();
    assert_eq!(broken, ["trivial", "typo", "unsolvable"]);
    let summary = &report["settings"][0];
    let interval = [0, 1].map(|end| (summary["interval"][end].as_f64().unwrap() * 100.0).round());
    assert_eq!((interval, &summary["steps"], &summary["tokens"]), ([6.0, 79.0], &json!(2.0), &json!(2020.0)));
    assert_eq!(desk.run(&["list", "--json"]).lines().len(), 6);

    let table = desk.run(&["eval", "suite", "--only", "files", "--compare", "--mode plan"]).exits(0).out;
    assert!(table.contains("100% (21-100)") && table.contains("0 more passed, 1 more failed"), "{table}");
}

#[test]
fn after_a_kill_finished_trials_are_not_run_again() {
    let desk = desk();
    task(&desk, "a", "touch out", "check = 'test -e out'");
    task(&desk, "b", "hang", "check = 'test -e out'");
    let arguments = ["eval", "suite", "--jobs", "1", "--json"];
    let mut child = desk.command(&arguments).spawn().unwrap();
    eventually("the second trial has begun", || desk.server.requests().len() == 3);
    child.kill().and_then(|()| child.wait()).unwrap();
    let other = Server::playing([bash("touch out"), say("Done.")]);
    let report = desk.command(&arguments).env("OPENAI_BASE_URL", other.url()).done().exits(0).result();
    assert_eq!((verdicts(&report), other.requests().len()), (vec!["a true".into(), "b true".into()], 2));
}

#[test]
#[ignore = "needs pytest"]
fn every_task_of_our_own_suite_is_sound_and_needs_work() {
    let suite = concat!(env!("CARGO_MANIFEST_DIR"), "/../../evals/everyday");
    let report = Desk::new([say("Done.")]).run(&["eval", suite, "--json"]).exits(0).result();
    assert!(report["settings"][0]["trials"].as_u64() >= Some(40) && report["settings"][0]["passed"] == 0, "{report}");
}
