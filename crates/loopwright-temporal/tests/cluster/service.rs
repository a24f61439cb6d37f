//! What a service needs: answers by call, further tasks, a context, sub-agents side by side, and a store to keep.

use std::sync::Arc;

use loopwright::model::{Connection, Provider};
use loopwright::{Agent, ContextTool, Options};
use loopwright_temporal::{Submission, Worker};
use serde_json::{Value, json};

use crate::support::*;

fn waiting(cluster: &Cluster, run: &str) -> Vec<String> {
    let call = |line: &str| serde_json::from_str::<Value>(line).unwrap()["call"].as_str().unwrap().to_owned();
    cluster.does(&["waiting", run]).lines().map(call).collect()
}

fn files_of(cluster: &Cluster, run: &str) -> Vec<(String, String)> {
    let folder = cluster.path(&loopwright::Journal::new_id());
    cluster.does(&["export", run, "--files", folder.to_str().unwrap()]);
    let read = |file: std::fs::DirEntry| {
        (file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap())
    };
    let mut files: Vec<_> = folder.read_dir().unwrap().flatten().map(read).collect();
    files.sort();
    files
}

fn write(path: &str, content: &str) -> Value {
    json!([["write_file", {"path": path, "content": content}]])
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_names_its_call_and_outlasts_further_tasks() {
    let cluster = Cluster::start(obedient).await;
    let _worker = cluster.worker("worker", &["--mode", "ask"]);
    cluster.submit("r", json!([write("small", "20"), null, null, write("huge", "5000")]));
    cluster.rests("r", "waiting");
    let small = waiting(&cluster, "r").remove(0);
    for message in ["Any news?", "And now?"] {
        cluster.does(&["send", "r", message]);
        assert_eq!(cluster.rests("r", "answered"), format!("<{message}>"));
    }

    let approve = ["approve", "r", "--call", &small, "--by", "ada"];
    (0..2).for_each(|_| drop(cluster.does(&approve)));
    eventually("it asks again", || waiting(&cluster, "r").iter().any(|call| *call != small));
    cluster.does(&approve);
    assert!(cluster.run(&["approve", "r"]).1.contains("name the"));
    assert!(cluster.run(&["deny", "r", "--call", &small]).1.contains("another answer"));
    assert!(cluster.rests("r", "waiting").contains("5000"));

    let less = json!({"path": "modest", "content": "50"}).to_string();
    cluster.does(&["approve", "r", "--call", &waiting(&cluster, "r")[0], "--arguments", &less]);
    cluster.rests("r", "answered");
    assert_eq!(files_of(&cluster, "r"), [("modest".into(), "50".into()), ("small".into(), "20".into())]);
    assert!(cluster.does(&["export", "r"]).contains(r#""by":"ada""#));
}

#[tokio::test(flavor = "multi_thread")]
async fn sub_agents_work_side_by_side_and_their_files_are_merged() {
    let cluster = Cluster::start(obedient).await;
    let _worker = cluster.worker("worker", &["--mode", "ask", "--allow", "write_file(./both)"]);
    let child =
        |name: &str| json!(["delegate", {"task": json!([write("both", name), write(name, "own")]).to_string()}]);
    cluster.submit("r", json!([[child("one"), child("two")]]));
    eventually("both ask at once", || waiting(&cluster, "r").len() == 2);
    assert!(cluster.run(&["approve", "r"]).1.contains("several"));
    let calls = waiting(&cluster, "r");
    calls.iter().for_each(|call| drop(cluster.does(&["approve", "r", "--call", call])));

    assert!(cluster.rests("r", "answered").contains("changes to both were dropped"));
    let files = files_of(&cluster, "r");
    assert_eq!(files, [("both", "one"), ("one", "own"), ("two", "own")].map(|(name, text)| (name.into(), text.into())));
    cluster.does(&["approve", "r", "--call", &calls[0]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_has_its_context_and_each_task_its_options() {
    let cluster = Cluster::start(obedient).await;
    let connection = Connection { base_url: Some(cluster.model_url.clone()), ..Connection::default() };
    let who = ContextTool::new("who", "Who.", async |_: Value, name: Arc<String>| Ok(name.to_string()));
    let model = Provider::find("openai-chat").unwrap().connect("scripted", connection).unwrap();
    let agent =
        Agent::builder(model).context::<String>().instructions(|name| format!("Serve {name}.")).tool(who.read_only());
    let (runs, prompt) = (cluster.runs().await, json!([[["who", {}]]]).to_string());
    let system = || cluster.requests.lock().unwrap().last().unwrap().1[0]["content"].clone();

    let work = async {
        let task = Submission { id: "r".into(), prompt, context: json!("ann"), ..Submission::default() };
        runs.submit(&task, drop).await.unwrap();
        assert_eq!((runs.wait("r").await.unwrap().text, system()), ("<ann>".into(), json!("Serve ann.")));
        let options = Options::new().instructions("In French.");
        runs.send(&Submission { prompt: "More.".into(), context: Value::Null, options, ..task.clone() }).await.unwrap();
        assert_eq!(
            (runs.wait("r").await.unwrap().text, system()),
            ("<More.>".into(), json!("Serve ann.\n\nIn French."))
        );

        runs.submit(&Submission { id: "wrong".into(), context: json!(7), ..task }, drop).await.unwrap();
        assert!(format!("{:#}", runs.wait("wrong").await.unwrap_err()).contains("context cannot be used"));
    };
    let worker =
        Worker::with_context(agent.build().unwrap(), cluster.path("worker"), |json| Ok(serde_json::from_value(json)?));
    worker.serve(&runs, work).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_takes_hooks_and_a_schema() {
    let cluster = Cluster::start(|messages| match messages.last().unwrap()["content"].as_str().unwrap() {
        told if told.contains("frozen") => json!({"content": "Sorry."}),
        told if told.contains("does not fit") => json!({"content": "[]"}),
        _ => call("calculate", json!({"expression": "1"})),
    })
    .await;
    let guard = json!({"type": "command", "command": "echo frozen >&2; exit 2"});
    std::fs::write(cluster.path("hooks.json"), json!({"hooks": {"PreToolUse": [{"hooks": [guard]}]}}).to_string())
        .unwrap();
    std::fs::write(cluster.path("schema.json"), r#"{"type": "array"}"#).unwrap();
    std::fs::write(cluster.path("mcp.json"), r#"{"mcpServers": {}}"#).unwrap();
    let _worker =
        cluster.worker("worker", &["--hooks=hooks.json", "--output-schema=schema.json", "--mcp-config=mcp.json"]);
    cluster.submit("r", json!([]));
    assert_eq!((cluster.rests("r", "answered"), cluster.asked()), ("[]".into(), 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lasting_store_error_ends_the_task_and_old_runs_can_be_deleted() {
    let cluster = Cluster::start(obedient).await;
    let _worker = cluster.worker("worker", &["--mode", "full", "--store-attempts", "2"]);
    let (area, away) = (cluster.path("store/runs/default/broken"), cluster.path("away"));
    cluster.submit("broken", json!([bash(&format!("mv {0} {1}; touch {0}", area.display(), away.display()))]));
    assert!(cluster.rests("broken", "failed").contains("the store"));
    std::fs::remove_file(&area).and_then(|()| std::fs::rename(&away, &area)).unwrap();
    cluster.does(&["send", "broken", "Go on."]);
    assert_eq!(cluster.rests("broken", "answered"), "<Go on.>");

    cluster.submit("état:1", json!([write("a", "b")]));
    cluster.submit("busy", json!([bash("sleep 100")]));
    cluster.rests("état:1", "answered");
    assert!(cluster.run(&["delete", "busy"]).1.contains("has not ended"));
    cluster.does(&["delete", "broken"]);
    assert!(cluster.run(&["send", "broken", "More."]).1.contains("deleted"));
    assert_eq!(cluster.does(&["prune", "--older-than", "1"]), "");
    assert_eq!(cluster.does(&["prune", "--older-than", "0"]), "état:1\n");
    let left: Vec<_> =
        cluster.path("store/runs/default").read_dir().unwrap().flatten().map(|area| area.file_name()).collect();
    assert_eq!(left, ["busy"]);
    cluster.does(&["cancel", "busy"]);
    cluster.rests("busy", "interrupted");
}
