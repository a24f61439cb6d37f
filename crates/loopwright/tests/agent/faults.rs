use std::time::Duration;

use loopwright::model::Profile;
use loopwright::testing::{self, Scripted};
use loopwright::{Agent, Failure, FailureKind, Status};
use serde_json::json;
use tokio::time::Instant;

use crate::support::*;

fn always(kind: FailureKind) -> Scripted {
    Scripted::new().afterwards(move |_| Err(Failure::new(kind, "the server's words")))
}

fn busy_for(seconds: u64) -> Scripted {
    Scripted::new()
        .then(Err(Failure { retry_after: Some(seconds * 1000), ..Failure::new(FailureKind::Transient, "busy") }))
}

#[tokio::test(start_paused = true)]
async fn retries_are_capped_and_back_off_and_what_cannot_heal_fails_at_once() {
    for (kind, attempts, millis) in [
        (FailureKind::Transient, 6, 11_000..15_600),
        (FailureKind::Unreachable, 2, 375..510),
        (FailureKind::Permanent, 1, 0..1),
    ] {
        let ran = run(always(kind)).await;
        assert_eq!((ran.outcome.status(), ran.requests.len()), (Status::Failed, attempts));
        assert!(millis.contains(&ran.outcome.millis), "{kind:?} took {}", ran.outcome.millis);
        assert_eq!(ran.outcome.problem().unwrap(), "the server's words");
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_wait_is_kept_to_and_a_long_one_ends_the_task() {
    let ran = run(busy_for(2).say("Done.")).await;
    assert!(ran.outcome.status() == Status::Answered && ran.outcome.millis >= 2000);
    assert_eq!(ran.requests[0].messages, ran.requests[1].messages);

    let agent = Agent::builder(busy_for(14_400).say("Done.")).build().unwrap();
    let outcome = agent.conversation("c").send("Go.").await.unwrap();
    assert_eq!((outcome.status(), outcome.millis), (Status::Failed, 0));
    assert_eq!(agent.conversation("c").resume().await.unwrap().text, "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_wait_can_be_cancelled() {
    let (began, task) = (Instant::now(), Agent::builder(busy_for(100)).build().unwrap().run("Go."));
    tokio::time::sleep(Duration::from_secs(1)).await;
    task.cancel();
    assert_eq!((task.await.unwrap().status(), began.elapsed().as_secs()), (Status::Interrupted, 1));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_takes_over_and_the_failing_model_rests() {
    let first = always(FailureKind::Transient);
    let second =
        Scripted::new().named("other:model").call("send", json!({"text": "x"})).say("One.").say("Two.").say("Three.");
    let agent = builder(&first, &Log::default()).fallback(second).build().unwrap();
    let outcome = agent.conversation("c").send("Go.").await.unwrap();
    assert_eq!((outcome.text.as_str(), outcome.bill.lines()[0].model.as_str()), ("One.", "other:model"));
    assert_eq!(
        (agent.conversation("c").send("Again.").await.unwrap().text.as_str(), first.requests().len()),
        ("Two.", 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_model_that_has_rested_is_tried_again() {
    let first = Scripted::new().fail(FailureKind::Permanent, "quota").say("Back.");
    let second = Scripted::new().named("other:model").call("nap", json!({}));
    let nap = loopwright::Tool::new("nap", "Nap.", |_: Nothing| {
        futures::FutureExt::map(tokio::time::sleep(Duration::from_secs(400)), Ok)
    });
    let second = second.call("read_notes", json!({"path": "a"}));
    assert_eq!(run_with(first, |builder| builder.fallback(second).tool(nap)).await.outcome.text, "Back.");
}

#[tokio::test]
async fn a_fallback_with_a_smaller_window_gets_a_request_that_fits() {
    let long = "x".repeat(9_000);
    let first =
        (0..4).fold(Scripted::new(), |model, step| model.call("read_notes", json!({"path": format!("{step}{long}")})));
    let small = Profile { window: 8_000, ..Profile::default() };
    let second = Scripted::new().named("small:model").with_profile(small).afterwards(|_| Ok(testing::says("Done.")));
    let ran = run_with(first.fail(FailureKind::Permanent, "down"), |builder| builder.fallback(second.clone())).await;
    assert_eq!(ran.outcome.text, "Done.");
    assert!(second.requests().iter().all(|request| text_of(request).len() < 32_000));
}

#[tokio::test(start_paused = true)]
async fn loading_a_tool_forgets_neither_an_outage_nor_a_learnt_window() {
    let load = loopwright::Tool::scoped("load", "Loads one more.", async |_: Nothing, scope: loopwright::Scope| {
        scope.load_tool("more");
        Ok("loaded")
    });
    let load = load.companion(loopwright::Tool::new("more", "Does more.", async |_: Nothing| Ok(())));
    let down = Scripted::new().named("scripted:down").fail(FailureKind::Permanent, "no quota");
    let overflow = Failure { window: Some(20_000), ..Failure::new(FailureKind::Overflow, "too long") };
    let up = Scripted::new().then(Err(overflow)).call("load", json!({})).say("Done.");
    let ran = run_with(down, |builder| builder.fallback(up.clone()).tool(load)).await;
    assert_eq!((ran.requests.len(), up.requests().last().unwrap().tools.len()), (1, 4));
    assert!(matches!(
        ran.events.iter().rfind(|event| !event.charges().is_empty()),
        Some(loopwright::Event::ModelReplied { window: 20_000, .. })
    ));
}
