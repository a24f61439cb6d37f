use loopwright::core::{Finish, Tokens};
use loopwright::model::{Profile, Reply, Request};
use loopwright::testing::{self, Scripted};
use loopwright::{
    Agent, AgentBuilder, Event, Failure, FailureKind, Journal, Limits, Message, Prompt, Status, Tool, Verdict, tools,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

const WINDOW: u64 = 8_192;

#[derive(Deserialize, JsonSchema)]
struct Page {
    number: usize,
    bytes: usize,
}

fn page() -> Tool {
    let text = |page: Page| format!("page {} {}", page.number, "word ".repeat(page.bytes / 5));
    Tool::new("page", "A page.", move |page: Page| std::future::ready(Ok(text(page)))).read_only()
}

fn tokens_in(request: &Request) -> u64 {
    text_of(request).len().div_ceil(3) as u64
}

fn is_summary(request: &Request) -> bool {
    request.tools.is_empty()
}

/// Reads pages, `at_once` in each step, then answers. Like a server, it refuses what is too long.
fn reader(steps: usize, at_once: usize, bytes: usize, summary: Reply) -> Scripted {
    let mut step = 0;
    Scripted::new().with_profile(Profile { window: WINDOW, ..Profile::default() }).afterwards(move |request| {
        let input = tokens_in(request);
        if input + request.max_output_tokens > WINDOW {
            return Err(Failure { window: Some(WINDOW), ..Failure::new(FailureKind::Overflow, "too long") });
        }
        step += usize::from(!is_summary(request));
        let reply = match step {
            _ if is_summary(request) => summary.clone(),
            _ if step > steps => testing::says("Done."),
            _ => testing::calls(
                (0..at_once).map(|call| ("page", json!({"number": step * at_once + call, "bytes": bytes}))),
            ),
        };
        Ok(Reply { tokens: Some(Tokens { input, output: 20, ..Tokens::default() }), ..reply })
    })
}

fn unlimited(builder: AgentBuilder) -> AgentBuilder {
    builder.tool(page()).limits(Limits { steps: 10_000, ..Limits::default() })
}

fn compactions(events: &[Event]) -> usize {
    events.iter().filter(|event| matches!(event, Event::Checked { verdict: Verdict::Compact(_), .. })).count()
}

#[tokio::test]
async fn a_thousand_steps_fit_a_small_window_with_rare_compactions() {
    let ran = run_with(reader(1000, 1, 400, testing::says("Pages were read.")), unlimited).await;
    assert_eq!((ran.outcome.text.as_str(), ran.results.len()), ("Done.", 1000));
    assert!(ran.requests.iter().all(|request| tokens_in(request) + request.max_output_tokens <= WINDOW));
    assert!(text_of(ran.requests.last().unwrap()).contains("Go."));

    let steps: Vec<&Request> = ran.requests.iter().filter(|request| !is_summary(request)).collect();
    let breaks = steps.windows(2).filter(|pair| !pair[1].messages.starts_with(&pair[0].messages)).count();
    assert!(breaks <= compactions(&ran.events) && (1..110).contains(&breaks), "{breaks} requests moved the prefix");
}

#[tokio::test]
async fn the_task_and_the_plan_survive_any_summary_and_a_restart() {
    let (model, journal) = (Scripted::new().say("A is done."), Journal::in_memory().unwrap());
    let agent = |model: Scripted, steps| {
        let builder = Agent::builder(model)
            .system("Project rules.")
            .tools([page(), tools::update_plan()])
            .journal(journal.clone());
        builder.limits(Limits { steps, ..Limits::default() }).build().unwrap().conversation("c")
    };
    assert_eq!(agent(model, 9).send("Task A.").await.unwrap().status(), Status::Answered);
    let model = reader(200, 1, 400, testing::says("Things happened."));
    model.clone().call("update_plan", json!({"items": [{"text": "count sheep", "status": "pending"}]}));
    assert_eq!(agent(model.clone(), 150).send("Task B: leave `x` alone.").await.unwrap().status(), Status::Limit);
    let before = model.requests().len();
    assert_eq!(agent(model.clone(), 999).resume().await.unwrap().text, "Done.");

    let requests = model.requests();
    for request in [&requests[before - 1], requests.last().unwrap()].into_iter().filter(|request| !is_summary(request))
    {
        let text = text_of(request);
        assert!(["Task B: leave `x` alone.", "Project rules.", "count sheep"].iter().all(|kept| text.contains(kept)));
        assert!(text.contains("Things happened.") && !text.contains("Task A."));
    }
    assert!(requests[before].messages.starts_with(&requests[before - 1].messages) || is_summary(&requests[before]));
}

#[tokio::test]
async fn huge_results_and_many_at_once_are_made_to_fit_with_their_calls() {
    for (at_once, bytes) in [(1, 200_000), (3, 1_500), (3, 50_000), (30, 5_000)] {
        let ran = run_with(reader(25, at_once, bytes, testing::says("Pages were read.")), unlimited).await;
        assert_eq!(ran.outcome.problem(), None, "{at_once} results of {bytes} bytes");
    }
}

#[tokio::test]
async fn what_is_moved_out_stays_readable() {
    let workspace = tempfile::tempdir().unwrap();
    let lines: String = (1..=20_000).map(|line| format!("line {line}\n")).collect();
    let model = Scripted::new().with_profile(Profile { window: WINDOW, ..Profile::default() }).afterwards(|request| {
        let Message::User { results, text, .. } = request.messages.last().unwrap().as_ref() else { unreachable!() };
        Ok(match results.first() {
            Some(result) => testing::says(&result.text),
            None => {
                let path = text.split("whole text at ").nth(1).unwrap().split(']').next().unwrap();
                testing::calls([("read_file", json!({"path": path, "offset": 10_000, "limit": 1}))])
            }
        })
    });
    let agent = Agent::builder(model).tool(tools::read_file()).workspace(workspace.path()).build().unwrap();
    let outcome = agent.run(Prompt::new("Read it.").attach("log", lines)).await.unwrap();
    assert!(outcome.text.starts_with("10000\tline 10000\n"), "{}", outcome.text);
}

#[tokio::test]
async fn an_overflow_corrects_the_window_and_the_same_request_is_not_sent_again() {
    for states_its_size in [true, false] {
        let mut step = 0;
        let model = Scripted::new().afterwards(move |request| match tokens_in(request) {
            8_000.. => Err(Failure {
                window: states_its_size.then_some(8_000),
                ..Failure::new(FailureKind::Overflow, "too long")
            }),
            _ if is_summary(request) => Ok(testing::says("Pages were read.")),
            _ if step == 40 => Ok(testing::says("Done.")),
            _ => {
                step += 1;
                Ok(testing::calls([("page", json!({"number": step, "bytes": 2_000}))]))
            }
        });
        let ran = run_with(model, unlimited).await;
        assert!(
            ran.outcome.text == "Done." && ran.outcome.bill.tokens().estimated && ran.outcome.bill.tokens().input > 0
        );
        assert!(ran.requests.windows(2).all(|pair| pair[0].messages != pair[1].messages));
    }
}

#[tokio::test]
async fn a_useless_summary_never_replaces_the_history() {
    for summary in [testing::says(" "), Reply { finish: Finish::CutOff, ..testing::says("Pages we") }] {
        let ran = run_with(reader(1000, 1, 400, summary), unlimited).await;
        assert!(ran.outcome.problem().unwrap().contains("summaries come back empty or cut off"));
        assert!(ran.requests.iter().all(|request| !text_of(request).contains("Notes on the conversation")));
        assert!(ran.requests.iter().filter(|request| is_summary(request)).count() <= 4);
    }
}

#[tokio::test]
async fn a_head_that_fills_the_window_is_named_as_the_cause() {
    let agent = Agent::builder(Scripted::new()).system("rule ".repeat(8_000)).context_window(WINDOW).build().unwrap();
    assert!(agent.run("Go.").await.unwrap_err().to_string().contains("system prompt and tools (about 10"));

    let ran =
        run_with(reader(5, 1, 100, testing::says("Read.")), |builder| unlimited(builder).system("rule ".repeat(5_000)))
            .await;
    assert!(ran.outcome.problem().unwrap().contains("are the system prompt and tools") && ran.requests.len() < 6);
}
