//! What must not reach the model, and what must not reach the user.

use loopwright::testing::Scripted;
use loopwright::{
    Agent, Call, Cause, Ending, Error, Guardrail, Scope, Tool, ToolError, ToolResult, Transcript, Verdict,
};
use serde_json::json;

use crate::support::*;

struct Privacy;

fn screen(text: &mut String) -> Result<(), String> {
    *text = text.replace("4111", "****");
    if text.contains("SSN") { Err("It has a number that is private.".to_owned()) } else { Ok(()) }
}

#[loopwright::async_trait]
impl Guardrail for Privacy {
    async fn on_prompt(&self, prompt: &mut String, _: &Transcript, _: &Scope) -> Result<(), String> {
        screen(prompt)
    }

    async fn on_result(&self, _: &Call, result: &mut ToolResult, _: &Scope) -> Result<(), String> {
        screen(&mut result.text)
    }

    async fn on_answer(&self, answer: &mut String, _: &Transcript, _: &Scope) -> Result<(), String> {
        screen(answer)
    }
}

#[tokio::test]
async fn a_guardrail_rewrites_or_refuses_a_prompt_a_result_and_an_answer() {
    let reads = ["4111", "SSN"].map(|path| ("read_notes", json!({"path": path})));
    let model = Scripted::new().calls(reads).say("Card 4111.").say("Your SSN is 7.");
    let agent = builder(&model, &Log::default()).guardrail(Privacy).build().unwrap();
    let conversation = agent.conversation("c");
    assert!(matches!(conversation.send("My SSN is 7.").await, Err(Error::Refused(_))));

    let (words, outcome) = streamed(conversation.send("Is it 4111?")).await;
    assert_eq!((&*words, &*outcome.text), ("Card ****.", "Card ****."));
    let request = &model.requests()[1];
    assert_eq!(task_of(request), "Is it ****?");
    assert_eq!(news_of(request), "content of ****\nThe result was withheld. It has a number that is private.");

    let (words, outcome) = streamed(conversation.send("And?")).await;
    assert_eq!((&*words, &*outcome.text, outcome.cause), ("", "", Some(Cause::Guardrail)));
    let said: String = conversation.messages().await.unwrap().iter().map(|message| message.text()).collect();
    assert!(!said.contains("4111") && !said.contains("SSN"), "{said}");
    assert_eq!(conversation.resume().await.unwrap().cause, Some(Cause::Guardrail));
    assert_eq!(agent.replay(&agent.journal().records("c").unwrap()).divergence, None);
}

#[tokio::test]
async fn an_answer_that_a_check_stops_is_neither_streamed_nor_returned() {
    let stop = |transcript: &Transcript| match transcript.answer() {
        Some(_) => Verdict::Stop { ending: Ending::Failed { reason: "rude".into() } },
        None => Verdict::GoOn,
    };
    let agent = |_| Agent::builder(Scripted::new().say("Go away.")).check(stop);
    let [held, unchecked] = [(); 2].map(agent);
    let (words, outcome) = streamed(held.build().unwrap().run("Hello.")).await;
    assert_eq!((&*words, &*outcome.text), ("", ""));
    let (words, outcome) = streamed(unchecked.stream_unchecked().build().unwrap().run("Hello.")).await;
    assert_eq!((&*words, &*outcome.text), ("Go away.", ""));
}

#[tokio::test]
async fn an_error_that_was_not_written_for_the_model_loses_its_credentials() {
    let cases = [
        ("no route to postgres://app:hunter2@db.internal:5432/shop.", "no route to [removed]."),
        ("bad \"redis://:hunter2@cache\" (x)", "bad \"[removed]\" (x)"),
        ("GET https://me:hun/ter2@api.example/v1?key=hunter2 failed", "GET https://api.example/v1 failed"),
        ("host=db user=app password='hun ter2' failed", "host=[removed] user=[removed] password=[removed] failed"),
        ("Server=db;User Id=sa;Pwd=hunter2;", "Server=[removed];User Id=[removed];Pwd=[removed];"),
        ("Config { password: Some(\"hunter2\") }", "Config { password: Some([removed]) }"),
        ("sent Bearer hunter2 twice", "sent Bearer [removed] twice"),
        ("user=7 has no https://r.example/@types/node: état", "user=7 has no https://r.example/@types/node: état"),
    ];
    let fail = Tool::new("fail", "Fail.", async |Text { text }| match text.strip_prefix('!') {
        Some(own) => Err::<(), _>(ToolError::new(own)),
        None => Err(anyhow::anyhow!(text).context("lookup"))?,
    });
    let script = || {
        Scripted::new()
            .calls(
                cases
                    .map(|(text, _)| text)
                    .into_iter()
                    .chain(["!No such order."])
                    .map(|text| ("fail", json!({"text": text}))),
            )
            .say("Sorry.")
    };

    let ran = run_with(script(), |builder| builder.tool(fail.clone())).await;
    for (result, (_, told)) in ran.results.iter().zip(cases) {
        assert_eq!(result.text, format!("lookup: {told}"));
    }
    let mut ran = run_with(script(), |builder| builder.tool(fail).hide_tool_errors()).await;
    assert_eq!(ran.results.pop().unwrap().text, "No such order.");
    assert!(ran.results.iter().all(|result| result.text.starts_with("The tool failed with an internal error")));
}
