use std::time::Duration;

use loopwright::testing::Scripted;
use loopwright::{Access, Approval, Call, CallStatus, Decision, Message, Mode, Policy, Status, Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Work {
    name: String,
    seconds: u64,
    touches: String,
}

/// Logs when it starts and ends. It `touches` `r:PATH`, `w:PATH` or anything.
fn work(log: &Log) -> Tool {
    let log = log.clone();
    let tool = Tool::new("work", "Work.", move |work: Work| {
        let log = log.clone();
        async move {
            log.push(format!("+{}", work.name));
            tokio::time::sleep(Duration::from_secs(work.seconds)).await;
            log.push(format!("-{}", work.name));
            Ok(work.name)
        }
    });
    tool.access(|work: Work, workspace| match work.touches.split_once(':') {
        Some(("r", path)) => Ok(Access::reads(workspace.resolve(path)?)),
        Some((_, path)) => Ok(Access::writes(workspace.resolve(path)?)),
        None => Ok(Access::unlisted()),
    })
}

#[tokio::test(start_paused = true)]
async fn calls_overlap_unless_they_could_conflict_and_results_keep_their_order() {
    for (touches, order) in [
        (["r:x", "r:x", "r:x"], "+a +b +c -c -b -a"),
        (["w:x", "w:y", "r:z"], "+a +b +c -c -b -a"),
        (["w:x", "r:./x", "r:y"], "+a +c -c -a +b -b"),
        (["r:d", "w:d/x", "w:d/x"], "+a -a +b -b +c -c"),
        (["r:x", "anything", "r:y"], "+a -a +b -b +c -c"),
    ] {
        let calls = ["a", "b", "c"].into_iter().zip([3, 2, 1]).zip(touches);
        let calls = calls
            .map(|((name, seconds), touches)| ("work", json!({"name": name, "seconds": seconds, "touches": touches})));
        let log = Log::default();
        let ran = run_with(Scripted::new().calls(calls).say("Done."), |builder| builder.tool(work(&log))).await;
        assert_eq!(log.lines().join(" "), order, "{touches:?}");
        let Message::User { results, .. } = ran.requests[1].messages[2].as_ref() else { panic!() };
        assert_eq!(results.iter().map(|result| result.text.as_str()).collect::<String>(), "abc");
    }
}

#[tokio::test]
async fn every_kind_of_failure_is_a_result_with_advice_and_the_loop_goes_on() {
    let panics = Tool::new("panics", "Panic.", async |_: Nothing| -> Result<(), ToolError> { panic!("boom") });
    let fails = Tool::new("fails", "Fail.", async |_: Nothing| Ok("x".parse::<u8>()?));
    let silent = Tool::new("silent", "Say nothing.", async |_: Nothing| Ok(()));
    let expected: [(&str, Value, &str); 6] = [
        ("launch.rocket", json!({}), "Use one of: read_notes, send, panics, fails, silent."),
        ("send", json!({}), "\"text\" is a required property"),
        ("read_notes", json!({"path": "a", "limit": "many"}), "`limit`: \"many\" is not of type \"integer\""),
        ("panics", json!({}), "The tool crashed: boom."),
        ("fails", json!({}), "invalid digit"),
        ("silent", json!({}), "(no output)"),
    ];
    let model =
        Scripted::new().calls(expected.iter().map(|(tool, arguments, _)| (*tool, arguments.clone()))).say("Done.");
    let ran = run_with(model, |builder| builder.tools([panics, fails, silent])).await;
    for (result, (_, _, text)) in ran.results.iter().zip(expected) {
        assert!(result.text.contains(text), "{}", result.text);
    }
    assert_eq!((ran.results.len(), ran.outcome.status(), ran.log.len()), (6, Status::Answered, 0));
}

fn reads_then_sends() -> Scripted {
    Scripted::new().calls([("read_notes", json!({"path": "a"})), ("send", json!({"text": "x"}))]).say("Done.")
}

#[tokio::test]
async fn the_mode_decides_what_needs_a_question() {
    for (mode, status, ran_calls) in [
        (Mode::Plan, Status::Answered, 1),
        (Mode::Ask, Status::Waiting, 1),
        (Mode::Auto, Status::Answered, 2),
        (Mode::Full, Status::Answered, 2),
    ] {
        let ran = run_with(reads_then_sends(), |builder| builder.policy(Policy::new(mode))).await;
        assert_eq!((ran.outcome.status(), ran.log.len()), (status, ran_calls), "{mode:?}");
        assert_eq!(ran.outcome.denied.len(), usize::from(mode == Mode::Plan));
    }
}

#[tokio::test]
async fn a_rule_can_ask_or_deny_in_any_mode_and_the_reason_reaches_the_model() {
    let careful = |call: &Call, _: &Access| match call.name.as_str() {
        "send" => Decision::Ask("send a message".into()),
        _ => Decision::Deny("Not today.".into()),
    };
    let refuses =
        |_: &Call, question: &loopwright::Question| Approval::No(Some(format!("never {}", question.reasons[0])));
    let ran =
        run_with(reads_then_sends(), |builder| builder.policy(Policy::new(Mode::Full)).rule(careful).approver(refuses))
            .await;
    assert!(ran.log.is_empty() && ran.results.iter().all(|result| result.status == CallStatus::Denied));
    assert!(ran.results[0].text == "Not today." && ran.results[1].text.contains("never send a message"));
    assert!(ran.results[1].text.contains("It needed approval because send a message"), "{}", ran.results[1].text);
}

#[tokio::test]
async fn a_key_that_a_tool_prints_reaches_neither_model_nor_journal() {
    let leaks = Tool::new("leaks", "Leak.", async |_: Nothing| Ok("it is canary-123456"));
    let model =
        Scripted::new().call("leaks", json!({})).fail(loopwright::FailureKind::Permanent, "bad key canary-123456");
    let ran = run_with(model, |builder| builder.tool(leaks).secret("canary-123456")).await;
    let all = serde_json::to_string(&ran.events).unwrap() + &text_of(&ran.requests[1]);
    assert!(all.contains("it is [redacted key]") && !all.contains("canary"));
}

#[tokio::test]
async fn every_kind_of_rule_binds_a_tool_that_touches_nothing() {
    use loopwright::{Policy, Status};
    let rule = |text: &str| text.parse().unwrap();
    let read = || Scripted::new().call("read_notes", json!({"path": "mine"})).say("Done.");
    for (policy, status, reads) in [
        (Policy::default().ask(rule("read_notes")), Status::Waiting, 0),
        (Policy::default().ask(rule("read_notes(theirs)")), Status::Answered, 1),
        (Policy::default().deny(rule("read_notes(m*)")), Status::Answered, 0),
        (Policy::default().only(vec![rule("read_notes(theirs)")]), Status::Answered, 0),
        (Policy::default().only(vec![rule("read_notes(m*)")]), Status::Answered, 1),
    ] {
        let ran = run_with(read(), |builder| builder.policy(policy)).await;
        assert_eq!((ran.outcome.status(), ran.log.len()), (status, reads));
    }
}
