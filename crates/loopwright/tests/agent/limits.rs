use std::time::Duration;

use loopwright::core::Tokens;
use loopwright::model::{Price, Profile, Reply};
use loopwright::testing::{self, Scripted};
use loopwright::{Approval, Approver, Call, Ending, Limit, Limits, Mode, Policy, Status, Tool, async_trait};
use serde_json::json;

use crate::support::*;

/// Never answers. Each step costs 1,000 tokens and a cent.
fn busy() -> Scripted {
    let profile = Profile { price: Some(Price::new(10.0, 10.0)), ..Profile::default() };
    Scripted::new().with_profile(profile).afterwards(|request| {
        let reply = testing::calls([("read_notes", json!({"path": request.messages.len().to_string()}))]);
        Ok(Reply { tokens: Some(Tokens { input: 900, output: 100, ..Tokens::default() }), ..reply })
    })
}

#[tokio::test]
async fn each_limit_ends_the_task_with_an_account_of_what_was_done() {
    for (limits, limit, steps) in [
        (Limits::default(), Limit::Steps, 100),
        (Limits { steps: 3, ..Limits::default() }, Limit::Steps, 3),
        (Limits { tokens: Some(3_500), ..Limits::default() }, Limit::Tokens, 4),
        (Limits { cost_usd: Some(0.015), ..Limits::default() }, Limit::Cost, 2),
    ] {
        let ran = run_with(busy(), |builder| builder.limits(limits)).await;
        assert_eq!(
            (&ran.outcome.ending, ran.requests.len(), ran.results.len()),
            (&Ending::Limit { limit }, steps, steps)
        );
        assert!(ran.outcome.text.contains(&format!("content of {}", 2 * steps - 1)), "{}", ran.outcome.text);
    }
}

#[tokio::test]
async fn a_cost_limit_stops_a_model_of_unknown_price() {
    let limits = Limits { cost_usd: Some(100.0), ..Limits::default() };
    let ran = run_with(busy().with_profile(Profile::default()), |builder| builder.limits(limits)).await;
    assert!(ran.requests.len() == 1 && ran.outcome.problem().unwrap().contains("price is unknown"));
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_stops_a_running_call_and_leaves_out_waits_for_the_user() {
    struct Slow;
    #[async_trait]
    impl Approver for Slow {
        async fn approve(&self, _: &Call, _: &loopwright::Question) -> Approval {
            tokio::time::sleep(Duration::from_secs(3600)).await;
            Approval::Yes
        }
    }
    let hang = Tool::new("hang", "Hang.", |_: Nothing| std::future::pending::<Result<(), loopwright::ToolError>>());
    let model = Scripted::new().call("send", json!({"text": "x"})).call("hang", json!({}));
    let limits = Limits { seconds: Some(10), ..Limits::default() };
    let ran =
        run_with(model, |builder| builder.tool(hang).limits(limits).policy(Policy::new(Mode::Ask)).approver(Slow))
            .await;
    assert_eq!((ran.outcome.ending, ran.log), (Ending::Limit { limit: Limit::Seconds }, vec!["x".to_owned()]));
    assert_eq!(ran.outcome.millis / 1000, 11, "the limit, and a second for the tool to tidy up");
}

#[tokio::test]
async fn limits_count_over_resumes_and_start_afresh_with_the_next_task() {
    let (model, journal) = (busy(), loopwright::Journal::in_memory().unwrap());
    let with_steps = |steps| {
        let limits = Limits { steps, ..Limits::default() };
        builder(&model, &Log::default()).journal(journal.clone()).limits(limits).build().unwrap().conversation("c")
    };
    assert_eq!(with_steps(2).send("Go.").await.unwrap().status(), Status::Limit);
    assert_eq!((with_steps(2).resume().await.unwrap().steps, model.requests().len()), (2, 2));
    assert_eq!((with_steps(5).resume().await.unwrap().steps, model.requests().len()), (5, 5));
    assert_eq!((with_steps(2).send("More.").await.unwrap().steps, model.requests().len()), (2, 7));
}
