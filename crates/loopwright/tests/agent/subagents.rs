use std::time::Duration;

use loopwright::core::Tokens;
use loopwright::model::Reply;
use loopwright::testing::{self, Scripted, calls, says};
use loopwright::{
    Agent, AgentBuilder, Approval, Call, Ending, Failure, FailureKind, Limit, Limits, Mode, Policy, Question, Role,
    Staff, Status,
};
use serde_json::json;

use crate::support::*;

fn lead(model: &Slow, log: &Log, roles: &[&str]) -> AgentBuilder {
    let roles = roles.iter().map(|text| Role::parse("worker", text).unwrap());
    Agent::builder(model.clone()).tool(Staff::new(log.tools(), roles).delegate())
}

fn delegates(tasks: &[&str]) -> Reply {
    calls(tasks.iter().map(|task| ("delegate", json!({"task": task}))))
}

/// The lead makes `first`. Each child sends its task's text. Everyone then answers with their results.
fn senders(first: Reply) -> Slow {
    Slow::new(move |request| match (task_of(request).as_str(), step_of(request)) {
        ("Go.", 0) => first.clone(),
        ("deeper", 0) => delegates(&["x"]),
        (task, 0) => call("send", json!({"text": task})),
        _ => says(format!("<{}>", news_of(request))),
    })
}

#[tokio::test(start_paused = true)]
async fn children_work_side_by_side_in_fresh_contexts_and_only_answers_come_back() {
    let (model, log) = (senders(delegates(&["a", "b", "c", "d", "e", "f", "g", "h"])), Log::default());
    let (agent, started) = (lead(&model, &log, &[]).build().unwrap(), tokio::time::Instant::now());
    let outcome = agent.run("Go.").await.unwrap();
    assert_eq!(outcome.text, format!("<{}>", ["<sent>"; 8].join("\n")));
    assert_eq!((log.lines().len(), started.elapsed().as_secs()), (8, 4));
    assert_eq!((agent.journal().children(&outcome.run).unwrap().len(), outcome.bill.lines().len()), (8, 9));
    assert_eq!(agent.replay(&agent.journal().records(&outcome.run).unwrap()).divergence, None);
}

#[tokio::test(start_paused = true)]
async fn no_child_at_any_depth_has_more_rights_than_those_above_it() {
    let wide = "---\ndescription: Writes\npermissionMode: bypassPermissions\n---";
    let narrow = "---\ndescription: Reads\npermissionMode: plan\n---";
    let denying = Policy::new(Mode::Full).deny("send".parse().unwrap());
    let cases = [
        (Policy::new(Mode::Plan), wide, 0),
        (denying, wide, 0),
        (Policy::new(Mode::Full), narrow, 0),
        (Policy::new(Mode::Auto), wide, 1),
    ];
    for (policy, role, sent) in cases {
        for task in ["x", "deeper"] {
            let (model, log) = (senders(call("delegate", json!({"task": task, "agent": "Worker"}))), Log::default());
            let outcome = lead(&model, &log, &[role]).policy(policy.clone()).build().unwrap().run("Go.").await.unwrap();
            assert_eq!((outcome.status(), log.lines().len()), (Status::Answered, sent), "{role} {task}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_budget_covers_the_tree() {
    let model = Slow::new(|request| match task_of(request).as_str() {
        "Go." => delegates(&["a", "b", "c"]),
        _ => Reply {
            tokens: Some(Tokens { input: 600, ..Tokens::default() }),
            ..call("read_notes", json!({"path": "x"}))
        },
    });
    let limits = Limits { tokens: Some(1000), ..Limits::default() };
    let outcome = lead(&model, &Log::default(), &[]).limits(limits).build().unwrap().run("Go.").await.unwrap();
    assert_eq!((outcome.ending, model.0.requests().len()), (Ending::Limit { limit: Limit::Tokens }, 4));
    let shares = outcome.bill.lines().iter().filter(|line| line.agent.is_some()).map(|line| line.tokens.total());
    assert_eq!(shares.collect::<Vec<_>>(), [600; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_always_delegates_is_held_in_depth_and_number() {
    let model = Slow::new(|request| match step_of(request) {
        0 => calls((0..10).map(|number| ("delegate", json!({"task": format!("part {number}")})))),
        _ => says("Done."),
    });
    let agent = lead(&model, &Log::default(), &[]).limits(Limits { steps: 1000, ..Limits::default() }).build().unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    let below = |run: &str| agent.journal().children(run).unwrap();
    let children = below(&outcome.run);
    let grandchildren: Vec<_> = children.iter().flat_map(|child| below(&child.id)).collect();
    assert_eq!((outcome.status(), children.len() + grandchildren.len()), (Status::Answered, 64));
    assert!(grandchildren.iter().all(|run| below(&run.id).is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_stops_short_or_cannot_start_is_a_failed_result_with_the_cause() {
    let each = [("worker", "loop"), ("", "fail"), ("poet", "x")];
    let model = Slow(Scripted::new().afterwards(move |request| match (task_of(request).as_str(), step_of(request)) {
        ("Go.", 0) => Ok(calls(each.map(|(agent, task)| ("delegate", json!({"task": task, "agent": agent}))))),
        ("Go.", _) => Ok(says(news_of(request))),
        ("loop", step) => Ok(call("read_notes", json!({"path": step.to_string()}))),
        _ => Err(Failure::new(FailureKind::Permanent, "the key is wrong")),
    }));
    let agent = lead(&model, &Log::default(), &["---\ndescription: Short\nmaxTurns: 2\n---"]).build().unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    for cause in [
        "Incomplete: the sub-agent stopped (reached the limit of 2 steps)",
        "read_notes",
        "the key is wrong",
        "no agent named poet",
    ] {
        assert!(outcome.text.contains(cause), "{cause}: {}", outcome.text);
    }
    assert!(
        testing::results(agent.journal(), &outcome.run)
            .unwrap()
            .iter()
            .all(|result| result.status != loopwright::CallStatus::Ok)
    );
}

#[tokio::test(start_paused = true)]
async fn questions_name_their_agent_and_each_gets_its_own_answer() {
    let (model, log, asked) = (senders(delegates(&["yes", "no"])), Log::default(), Log::default());
    let askers = asked.clone();
    let approver = move |call: &Call, question: &Question| {
        askers.push(&question.asker.as_ref().unwrap().agent);
        if call.arguments["text"] == "yes" { Approval::Yes } else { Approval::No(None) }
    };
    let agent = lead(&model, &log, &[]).policy(Policy::new(Mode::Ask)).approver(approver).build().unwrap();
    assert_eq!(agent.run("Go.").await.unwrap().status(), Status::Answered);
    assert_eq!((log.lines(), asked.lines()), (vec!["yes".into()], vec!["helper-1".into(), "helper-2".into()]));
}

#[tokio::test(start_paused = true)]
async fn unattended_questions_pause_the_whole_tree_one_at_a_time() {
    let (model, log) = (senders(delegates(&["a", "deeper"])), Log::default());
    let conversation = lead(&model, &log, &[]).policy(Policy::new(Mode::Ask)).build().unwrap().conversation("c");
    let (mut outcome, mut answers) = (conversation.send("Go.").await.unwrap(), 0);
    while let Ending::Waiting { question, .. } = &outcome.ending {
        assert!(
            question.asker.is_some() && log.lines().len() == answers && answers < 2,
            "{question:?} {:?}",
            log.lines()
        );
        (outcome, answers) = (conversation.answer(Approval::Yes).await.unwrap(), answers + 1);
    }
    assert_eq!((outcome.text.as_str(), answers), ("<<sent>\n<<sent>>>", 2));
}

#[tokio::test(start_paused = true)]
async fn cancelling_reaches_every_child() {
    let (model, log) = (senders(delegates(&["deeper"])), Log::default());
    let task = lead(&model, &log, &[]).build().unwrap().run("Go.");
    tokio::time::sleep(Duration::from_millis(2500)).await;
    task.cancel();
    assert_eq!(task.await.unwrap().status(), Status::Interrupted);
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!((log.lines().len(), model.0.requests().len()), (0, 3));
}

#[tokio::test(start_paused = true)]
async fn an_agent_is_a_tool() {
    let critic = Agent::builder(Scripted::new().say("Too long.")).build().unwrap();
    let model = Scripted::new().call("critic", json!({"task": "Judge it."})).say("Fine.");
    let ran = run_with(model, |builder| builder.tool(critic.as_tool("critic", "Judges."))).await;
    assert_eq!(ran.results[0].text, "Too long.");
}
