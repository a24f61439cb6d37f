use loopwright::model::{Connection, Provider};
use loopwright::{Agent, Journal, Replay, Staff, Tool, prompt, tools};
use loopwright_temporal::{Submission, Worker};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_programs_own_agent_has_the_same_conversation_here_and_there() {
    let (cluster, workspace) = (Cluster::start(obedient).await, tempfile::tempdir().unwrap());
    let connection = Connection { base_url: Some(cluster.model_url.clone()), ..Connection::default() };
    let own = Tool::new("shout", "Shouts.", async |words: Value| Ok(words.to_string().to_uppercase())).read_only();
    let agent = Agent::builder(Provider::find("openai-chat").unwrap().connect("scripted", connection).unwrap())
        .system(prompt::STANDARD)
        .surroundings(prompt::surroundings)
        .tools([tools::standard(), vec![own, Staff::new(tools::standard(), []).delegate()]].concat())
        .workspace(workspace.path())
        .build()
        .unwrap();
    let steps = json!([
        [["write_file", {"path": "a", "content": "alpha"}], ["write_file", {"path": "b", "content": "beta"}], ["shout", {"text": "hi"}]],
        [["delegate", {"task": json!([bash("cat a b > c")]).to_string()}], ["calculate", {"expression": "6 * 7"}], ["nothing", {}]],
        [["read_file", {"path": "c"}]],
    ]);
    let task = Submission { id: "r".into(), prompt: steps.to_string(), ..Submission::default() };
    let here = agent.conversation("r").send(task.prompt.clone()).await.unwrap();
    let conversation = || {
        std::mem::take(&mut *cluster.requests.lock().unwrap())
            .into_iter()
            .map(|(_, messages)| messages)
            .collect::<Vec<_>>()
    };
    let (local, runs) = (conversation(), cluster.runs().await);

    let work = async {
        assert!(runs.submit(&task, drop).await.unwrap());
        let there = runs.wait("r").await.unwrap();
        assert_eq!(
            (there.text.as_str(), there.tokens, &here.text),
            ("<1\talphabeta>", here.bill.tokens().total(), &there.text)
        );
    };
    Worker::new(agent.clone(), cluster.path("worker")).serve(&runs, work).await.unwrap();
    assert_eq!(conversation(), local);

    let records = Replay::read(&cluster.does(&["export", "r"])).unwrap();
    assert_eq!(agent.replay(&records).divergence, None);
    cluster.does(&["export", "r", "--journal", "data"]);
    let journal = Journal::open(cluster.path("data")).unwrap();
    assert_eq!((journal.records("r").unwrap(), journal.children("r").unwrap().len()), (records, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_waits_with_no_worker_and_its_files_follow_it_to_the_next() {
    let cluster = Cluster::start(obedient).await;
    std::fs::create_dir(cluster.path("start")).unwrap();
    std::fs::write(cluster.path("start/seed"), "seed\n").unwrap();
    let child = json!([bash("touch refused")]).to_string();
    let steps = json!([bash("cp seed copy; head -c 12000000 /dev/zero > large; truncate -s 300M huge; seq 50000; echo private-output"), [["delegate", {"task": child}]], bash("touch ../outside; ls . ../../../../store; printenv OPENAI_API_KEY")]);
    cluster.does(&["submit", "--id", "r", "--files", "start", &steps.to_string()]);

    let mut worker = Some(cluster.worker("first", &["--mode", "ask"]));
    assert!(cluster.rests("r", "waiting").contains("cp seed copy"));
    cluster.does(&["approve", "r"]);
    eventually("the sub-agent asks", || cluster.run(&["status", "r"]).1.contains("for the sub-agent helper-1"));
    worker.take();
    let _worker = cluster.worker("second", &["--mode", "ask"]);
    cluster.does(&["deny", "r", "--reason", "not that"]);
    eventually("it asks again", || cluster.run(&["status", "r"]).1.contains("../outside"));
    cluster.does(&["approve", "r"]);

    let answer = cluster.rests("r", "answered");
    assert!(
        answer.contains("copy\nlarge\nseed")
            && answer.contains("cannot touch '../outside'")
            && !answer.contains("refused")
            && !answer.contains(KEY),
        "{answer}"
    );
    let said = cluster.requests.lock().unwrap().last().unwrap().1.to_string();
    let shelved = said.split_once("whole text at ").unwrap().1.split_inclusive(".txt").next().unwrap();
    assert!(
        said.contains("huge was left out")
            && said.contains("not that")
            && shelved.contains("/second/")
            && std::fs::read_to_string(shelved).unwrap().contains("\n25000\n")
    );
    assert!(cluster.run(&["approve", "r"]).1.contains("not waiting"));

    let history = cluster.temporal(&["workflow", "show", "-w", "r", "-o", "json"]);
    assert!(history.contains("ActivityTaskCompleted") || history.contains("ACTIVITY_TASK_COMPLETED"));
    let decoded = cluster.temporal(&["workflow", "show", "-w", "r", "--detailed"]);
    assert!(
        decoded.contains("call_finished") && !decoded.contains("private-output") && !decoded.contains(KEY),
        "{decoded}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn steering_cancelling_and_limits_reach_a_call_that_runs() {
    let cluster = Cluster::start(obedient).await;
    let _worker = cluster.worker("worker", &["--mode", "full", "--max-steps", "3", "--max-seconds", "20"]);
    let waits = |run: &str| {
        bash(&format!("cd {}; echo $$ > {run}; until [ -e go-{run} ]; do sleep 0.1; done", cluster.path("").display()))
    };
    let delegates = |steps: Value| json!([["delegate", {"task": steps.to_string()}]]);
    cluster.submit("steered", json!([waits("steered")]));
    cluster.submit("cancelled", json!([delegates(json!([waits("cancelled")]))]));
    cluster.submit("slow", json!([waits("slow")]));
    cluster.submit("long", json!([delegates(json!([bash("echo 1"), bash("echo 2"), bash("echo 3")]))]));
    eventually("they run", || ["steered", "cancelled"].iter().all(|run| cluster.path(run).exists()));

    cluster.does(&["steer", "steered", &format!("faster {KEY}")]);
    cluster.does(&["steer", "steered", "and better"]);
    std::fs::write(cluster.path("go-steered"), "").unwrap();
    cluster.does(&["cancel", "cancelled"]);
    assert_eq!(cluster.rests("steered", "answered"), "<faster [redacted key]\n\nand better>");
    for (run, status) in [("cancelled", "interrupted"), ("slow", "limit")] {
        cluster.rests(run, status);
        let shell = std::fs::read_to_string(cluster.path(run)).unwrap();
        assert!(
            !std::process::Command::new("ps").args(["-p", shell.trim()]).output().unwrap().status.success(),
            "{run}"
        );
    }
    cluster.rests("long", "limit");
    assert!(cluster.run(&["status", "long"]).1.contains("\"steps\":3"));
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_input_gets_its_cause_and_a_batch_never_runs_twice() {
    let mut cluster = Cluster::start(obedient).await;
    let _worker = cluster.worker("worker", &[]);
    let fails = |cluster: &Cluster, arguments: &[&str], cause: &str| {
        let (code, output) = cluster.run(arguments);
        assert!(code == 1 && output.contains(cause), "{output}");
    };
    let good = "\u{feff}{\"id\": \"a\", \"prompt\": \"[]\"}\r\n\r\n";
    for (line, cause) in [
        ("{\"id\": \"b\"", "batch:3"),
        (r#"{"id": "a", "prompt": "x"}"#, "earlier line"),
        (r#"{"id": "b/", "prompt": "x"}"#, "cannot be a run's id"),
    ] {
        std::fs::write(cluster.path("batch"), format!("{good}{line}")).unwrap();
        fails(&cluster, &["submit", "--batch", "batch"], cause);
    }
    fails(&cluster, &["status", "a"], "no run named");

    std::fs::write(cluster.path("batch"), good).unwrap();
    assert_eq!(cluster.does(&["submit", "--batch", "batch"]), "a started\n");
    cluster.rests("a", "answered");
    assert_eq!((cluster.does(&["submit", "--batch", "batch"]).as_str(), cluster.asked()), ("a exists\n", 1));
    fails(&cluster, &["submit", "--id", "a", "Go"], "already a run");
    fails(&cluster, &["export", "a", "--files", "."], "not empty");

    std::fs::write(cluster.path("batch"), json!({"id": "big", "prompt": "word ".repeat(1_000_000)}).to_string())
        .unwrap();
    cluster.does(&["submit", "--batch", "batch"]);
    fails(&cluster, &["status", "big", "--wait"], "window");
    cluster.server = None;
    fails(&cluster, &["status", "a"], "cannot reach Temporal");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_takes_the_commands_options_and_refuses_those_that_cannot_work() {
    let mut cluster = Cluster::start(obedient).await;
    let options = ["--tools", "bash", "--append-system", "Be brief.", "--mode", "ask", "--on-ask", "deny"];
    let worker = cluster.worker("worker", &options);
    cluster.submit("denied", json!([bash("touch a")]));
    assert!(cluster.rests("denied", "answered").contains("nobody is there to ask"));
    assert!(cluster.requests.lock().unwrap()[0].1[0]["content"].as_str().unwrap().contains("Be brief."));
    drop(worker);

    let _worker = cluster.worker("worker", &["--until", "test -e a"]);
    cluster.submit("reached", json!([bash("touch a")]));
    cluster.submit("missed", json!([]));
    cluster.rests("reached", "answered");
    cluster.rests("missed", "limit");

    // With no server, a worker that took its options would fail in other words, and not serve for ever.
    cluster.server = None;
    for (option, cause) in [
        ("--deny=bsh(rm *)", "names no tool"),
        ("--tools=remember", "no tool named"),
        ("--max-cost=1", "needs the price"),
        ("--team", "--team cannot work on Temporal"),
    ] {
        let mut worker = cluster.command(&["worker", "--folder", "other", "--model", "openai-chat:scripted", option]);
        let output = worker.env("OPENAI_BASE_URL", &cluster.model_url).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains(cause), "{said}");
    }
}
