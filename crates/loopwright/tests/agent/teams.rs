use loopwright::model::{Reply, Request};
use loopwright::testing::{Scripted, calls, says};
use loopwright::{Agent, Ending, Failure, FailureKind, Outcome, Staff, Status};
use serde_json::{Value, json};

use crate::support::*;

pub fn teammate_of(request: &Request) -> Option<String> {
    Some(request.surroundings.split_once("You are ")?.1.split_once(", a teammate")?.0.to_owned())
}

fn start(name: &str) -> (&'static str, Value) {
    ("start_teammate", json!({"name": name}))
}

fn add(tasks: Value) -> (&'static str, Value) {
    ("add_tasks", json!({"tasks": tasks}))
}

/// The lead gives these replies and then answers, as often as it is asked. Also gives all that it was told.
async fn team(
    lead: Vec<Reply>,
    log: &Log,
    mut teammate: impl FnMut(&str, &str) -> Result<Reply, Failure> + Send + 'static,
) -> (Outcome, String) {
    let model = Slow(Scripted::new().afterwards(move |request| match teammate_of(request) {
        Some(name) => teammate(&name, &news_of(request)),
        None => Ok(lead.get(step_of(request)).cloned().unwrap_or(says("Done."))),
    }));
    let agent = Agent::builder(model.clone()).team(Staff::new(log.tools(), [])).build().unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    let told =
        model.0.requests().iter().filter(|request| teammate_of(request).is_none()).map(news_of).collect::<Vec<_>>();
    (outcome, told.join("\n"))
}

#[tokio::test(start_paused = true)]
async fn mistakes_are_errors_to_whoever_made_them() {
    let mistakes = [
        add(json!([{"id": "a", "text": "A", "after": ["b"]}, {"id": "b", "text": "B", "after": ["a"]}])),
        add(json!([{"id": "a", "text": "A", "after": ["z"]}])),
        ("send_message", json!({"to": "nobody", "text": "Hello"})),
        start("one"),
        start("one"),
        ("stop_teammate", json!({"name": "one"})),
        ("send_message", json!({"to": "one", "text": "Hello"})),
    ];
    let replies = mistakes.into_iter().map(|mistake| calls([mistake])).collect();
    let (outcome, told) = team(replies, &Log::default(), |_, _| panic!("it has no work")).await;
    assert_eq!(outcome.status(), Status::Answered);
    for cause in [
        "cycle of dependencies holds up a, b",
        "\"z\", which is no task",
        "Nobody is named nobody",
        "name is taken",
        "one has ended",
    ] {
        assert!(told.contains(cause), "{cause}: {told}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_teammates_task_goes_to_another() {
    let first = calls([start("weak"), start("strong"), add(json!([{"id": "a", "text": "A", "owner": "weak"}]))]);
    let work = |name: &str, _: &str| match name {
        "weak" => Err(Failure::new(FailureKind::Permanent, "no quota")),
        _ => Ok(says("Solved.")),
    };
    let (outcome, told) = team(vec![first], &Log::default(), work).await;
    assert!(
        outcome.problem().is_none() && told.contains("no quota") && told.contains("a: done by strong: Solved."),
        "{told}"
    );
}

#[tokio::test(start_paused = true)]
async fn mail_arrives_once_whether_its_reader_is_busy_going_idle_or_idle() {
    let (heard, write) = (Log::default(), |text: &str| call("send_message", json!({"to": "one", "text": text})));
    let pause = |number: u32| call("send_message", json!({"to": "lead", "text": number.to_string()}));
    let lead = vec![
        call("start_teammate", json!({"name": "one", "prompt": "m0"})),
        write("m1"),
        write("m2"),
        write("m3"),
        pause(1),
        pause(2),
        pause(3),
        write("m4"),
    ];
    let ears = heard.clone();
    let work = move |_: &str, news: &str| {
        news.split("Message from lead: ").skip(1).for_each(|letter| ears.push(letter.lines().next().unwrap()));
        Ok(if news.ends_with("m0") { call("read_notes", json!({"path": "x"})) } else { says("Heard.") })
    };
    assert_eq!(team(lead, &Log::default(), work).await.0.status(), Status::Answered);
    assert_eq!(heard.lines(), ["m0", "m1", "m2", "m3", "m4"]);
}

#[tokio::test(start_paused = true)]
async fn a_teammate_only_reads_until_its_plan_is_approved() {
    let lead = vec![
        call("start_teammate", json!({"name": "one", "prompt": "Plan it.", "plan_first": true})),
        call("wait_for_team", json!({})),
        call("review_plan", json!({"name": "one", "approved": true})),
    ];
    let work = |_: &str, news: &str| {
        Ok(match news {
            _ if news.ends_with("Plan it.") => call("send", json!({"text": "early"})),
            _ if news.contains("plan is approved") => call("send", json!({"text": "approved"})),
            _ => says("Step one."),
        })
    };
    let log = Log::default();
    let (_, told) = team(lead, &log, work).await;
    assert_eq!(log.lines(), ["approved"]);
    assert!(told.contains("My plan, for review_plan:\nStep one."), "{told}");
}

#[tokio::test(start_paused = true)]
async fn a_team_in_which_everyone_waits_ends_with_a_message() {
    let first = calls([start("one"), add(json!([{"id": "a", "text": "A"}]))]);
    let work = |_: &str, news: &str| match news.contains("Your task") {
        true => Ok(call("send_message", json!({"to": "lead", "text": "Which?", "wait": true}))),
        false => Ok(says("Waiting.")),
    };
    let (outcome, _) = team(vec![first], &Log::default(), work).await;
    assert!(
        matches!(&outcome.ending, Ending::Stuck { reason } if reason.contains("one: waits for a message")),
        "{outcome:?}"
    );
}
