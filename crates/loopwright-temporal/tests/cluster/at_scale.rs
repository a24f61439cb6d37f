use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use loopwright::{CallStatus, Event, Status};
use serde_json::{Value, json};

use crate::support::*;

const LINES: usize = 3;

/// Adds a line to a file at each step. Each call also leaves its own mark outside the workspace, which the prompt names.
fn writer(messages: &[Value]) -> Value {
    let (marks, last) =
        (messages[1]["content"].as_str().unwrap(), messages.last().unwrap()["content"].as_str().unwrap());
    let line = match last.rsplit_once("lines ").map(|(_, count)| count.trim().parse().unwrap()) {
        Some(LINES) => return json!({"content": "Done."}),
        Some(count) => format!("echo {count} >> log; sleep 0.2;"),
        None => "touch log;".to_owned(),
    };
    call("bash", json!({"command": format!("echo {} >> {marks}; {line} echo lines $(wc -l < log)", messages.len())}))
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_runs_finish_while_workers_are_killed_and_the_server_restarts() {
    let mut cluster = Cluster::start(writer).await;
    let ids: Vec<String> = (0..200).map(|number| format!("run-{number}")).collect();
    let batch: String = ids.iter().map(|id| format!("{}\n", json!({"id": id, "prompt": cluster.path(id)}))).collect();
    std::fs::write(cluster.path("batch"), batch).unwrap();
    cluster.does(&["submit", "--batch", "batch"]);

    // Each new worker has an empty disk.
    let start =
        |cluster: &Cluster, number: usize| Some(cluster.worker(&format!("worker-{number}"), &["--mode", "full"]));
    let mut workers = [0, 1, 2].map(|number| start(&cluster, number));
    for turn in 1..=6 {
        eventually("more steps are done", || cluster.asked() > turn * 130);
        workers[turn % 3] = None;
        if turn == 3 {
            cluster.restart_the_server();
        }
        workers[turn % 3] = start(&cluster, turn + 2);
    }

    let (runs, mut unknown) = (cluster.runs().await, 0);
    for id in &ids {
        assert_eq!(runs.wait(id).await.unwrap().status, Some(Status::Answered));
        runs.copy_files(id, &cluster.path(&format!("{id}-files"))).await.unwrap();
        assert_eq!(std::fs::read_to_string(cluster.path(&format!("{id}-files/log"))).unwrap(), "0\n1\n2\n");
        let marks = std::fs::read_to_string(cluster.path(id)).unwrap();
        assert_eq!(marks.lines().count(), marks.lines().collect::<BTreeSet<_>>().len(), "{id}: {marks}");
        let is_unknown =
            |event: &Event| matches!(event, Event::CallFinished { result, .. } if result.status == CallStatus::Unknown);
        unknown += runs.records(id).await.unwrap().iter().filter(|record| is_unknown(&record.event)).count();
    }
    println!("{unknown} calls were cut off by a kill");
    assert!(unknown > 0);
}

fn counter(messages: &[Value]) -> Value {
    let last = messages.last().unwrap();
    match last["content"].as_str().unwrap().parse::<u32>() {
        Ok(1999) => json!({"content": "Counted."}),
        Ok(count) => call("calculate", json!({"expression": format!("{count} + 1")})),
        Err(_) if last["content"] == "Count." => call("calculate", json!({"expression": "1"})),
        Err(_) => json!({"content": "It has been counting."}),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_of_two_thousand_steps_continues_as_new() {
    let cluster = Cluster::start(counter).await;
    let (_worker, start) = (cluster.worker("worker", &["--max-steps", "3000"]), Instant::now());
    cluster.does(&["submit", "--id", "r", "Count."]);
    assert_eq!(cluster.rests("r", "answered"), "Counted.");
    println!("one run: {:.1} steps a second", 2000.0 / start.elapsed().as_secs_f64());
    assert_eq!(cluster.does(&["export", "r"]).matches("\"model_replied\"").count(), 2000);
    assert!(cluster.temporal(&["workflow", "list"]).contains("ContinuedAsNew"));
}

/// Runs tasks of `steps` steps side by side, and gives the time from the first request to the last.
async fn time_for(cluster: &Cluster, tasks: usize, steps: usize) -> Duration {
    let steps: Vec<Value> = (1..steps).map(|step| json!([["calculate", {"expression": step.to_string()}]])).collect();
    let batch: String = (0..tasks)
        .map(|id| format!("{}\n", json!({"id": id.to_string(), "prompt": json!(steps).to_string()})))
        .collect();
    std::fs::write(cluster.path("batch"), batch).unwrap();
    cluster.does(&["submit", "--batch", "batch"]);
    (0..tasks).for_each(|id| drop(cluster.rests(&id.to_string(), "answered")));
    let requests = cluster.requests.lock().unwrap();
    requests.last().unwrap().0 - requests[0].0
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rate_limit_holds_for_all_workers_together() {
    let cluster = Cluster::start(obedient).await;
    let _workers = ["a", "b", "c"].map(|folder| cluster.worker(folder, &["--rate", "openai-chat=2"]));
    // At 2 a second each, the three would need 7 seconds.
    let time = time_for(&cluster, 20, 2).await;
    assert!(time > Duration::from_secs(15), "{time:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn throughput() {
    let cluster = Cluster::start(obedient).await;
    let _workers = ["a", "b", "c"].map(|folder| cluster.worker(folder, &[]));
    println!("100 runs: {:.1} steps a second", 2000.0 / time_for(&cluster, 100, 20).await.as_secs_f64());
}
