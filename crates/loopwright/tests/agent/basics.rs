use std::sync::Arc;

use futures::StreamExt;
use loopwright::core::Tokens;
use loopwright::model::{Delta, Price, Profile, Reply};
use loopwright::testing::{self, Scripted};
use loopwright::{
    Agent, CallStatus, ContextTool, Error, Event, Journal, Message, Prompt, Status, Tool, Transcript, Update, Verdict,
    tools,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_typed_tool_is_offered_called_and_its_result_sent_back() {
    let ran = run(Scripted::new().call("read_notes", json!({"path": "a"})).say("Done.")).await;
    assert_eq!((ran.outcome.status(), ran.outcome.text.as_str(), ran.outcome.steps), (Status::Answered, "Done.", 2));
    assert_eq!(
        ran.requests[0].tools[1].parameters,
        json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]})
    );
    assert!(text_of(&ran.requests[1]).contains("content of a"));
}

#[tokio::test]
async fn an_agent_starts_with_nothing() {
    let model = Scripted::new().say("Hello.");
    assert_eq!(Agent::builder(model.clone()).build().unwrap().run("Hi.").await.unwrap().text, "Hello.");
    assert_eq!((model.requests()[0].system_text().as_str(), model.requests()[0].tools.len()), ("", 0));
}

#[tokio::test]
async fn the_stream_is_the_journal_with_deltas_between() {
    let agent =
        builder(&Scripted::new().call("send", json!({"text": "x"})).say("Sent."), &Log::default()).build().unwrap();
    let updates: Vec<Update> = agent.conversation("c").send("Go.").collect().await;
    let (mut records, mut words) = (Vec::new(), String::new());
    for update in updates {
        match update {
            Update::Event(record) => records.push(Arc::unwrap_or_clone(record)),
            Update::Delta(Delta::Text { text }) => words += &text,
            _ => {}
        }
    }
    assert_eq!((records, words.as_str()), (agent.journal().records("c").unwrap(), "Sent."));
}

#[tokio::test(start_paused = true)]
async fn cancelling_stops_the_running_call_and_starts_no_other() {
    let (log, model) = (Log::default(), Scripted::new().calls([("hang", json!({})), ("send", json!({"text": "x"}))]));
    let hang = Tool::new("hang", "Hang.", |_: Nothing| std::future::pending::<Result<(), loopwright::ToolError>>());
    let agent = builder(&model, &log).tool(hang).build().unwrap();
    let mut task = agent.conversation("c").send("Go.");
    while let Some(update) = task.update().await {
        if matches!(update, Update::Event(record) if matches!(record.event, Event::CallStarted { .. })) {
            task.cancel();
        }
    }
    assert_eq!(task.await.unwrap().status(), Status::Interrupted);
    let statuses: Vec<_> = testing::results(agent.journal(), "c").unwrap().iter().map(|result| result.status).collect();
    assert_eq!((statuses, log.lines().len(), model.requests().len()), (vec![CallStatus::Interrupted; 2], 0, 1));

    model.clone().say("Resumed.");
    assert_eq!(agent.conversation("c").resume().await.unwrap().text, "Resumed.");
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct City {
    name: String,
    people: u32,
}

#[tokio::test]
async fn a_typed_answer_is_checked_and_asked_for_again() {
    let model = Scripted::new()
        .say("Oslo.")
        .say(r#"{"name": "Oslo"}"#)
        .say("```json\n{\"name\": \"Oslo\", \"people\": 7}\n```");
    let city: City = Agent::builder(model.clone()).build().unwrap().ask("A city?").await.unwrap();
    assert_eq!(city, City { name: "Oslo".into(), people: 7 });
    assert!(text_of(&model.requests()[2]).contains(r#"\"people\" is a required property"#));

    let stubborn = Agent::builder(Scripted::new().afterwards(|_| Ok(testing::says("Oslo.")))).build().unwrap();
    assert!(matches!(stubborn.ask::<City>("A city?").await, Err(Error::NoAnswer { .. })));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_agent_serves_many_conversations_each_with_its_context() {
    struct User(usize);
    let model = Scripted::new().afterwards(|request| match request.messages.last().unwrap().as_ref() {
        Message::User { results, .. } if results.is_empty() => Ok(testing::calls([("whoami", json!({}))])),
        Message::User { results, .. } => Ok(testing::says(format!("{} {}", results[0].text, request.messages.len()))),
        Message::Assistant { .. } => unreachable!(),
    });
    let whoami = ContextTool::new("whoami", "Who?", async |_: Nothing, user: Arc<User>| Ok(user.0));
    let home = tempfile::tempdir().unwrap();
    let journal = Journal::open(home.path()).unwrap();
    let agent = Agent::builder(model).context::<User>().tool(whoami.read_only()).journal(journal).build().unwrap();

    let chats = (0..20).map(|user| {
        let agent = agent.clone();
        tokio::spawn(async move {
            for length in [3, 7] {
                let outcome = agent.conversation_with(format!("user-{user}"), User(user)).send("Who am I?").await;
                assert_eq!(outcome.unwrap().text, format!("{user} {length}"));
            }
        })
    });
    futures::future::try_join_all(chats).await.unwrap();
}

#[tokio::test]
async fn an_unknown_price_is_unknown_and_the_bill_shows_each_model() {
    let counted =
        |reply: Reply| Ok(Reply { tokens: Some(Tokens { input: 1000, output: 100, ..Tokens::default() }), ..reply });
    let priced = |price| Profile { price, ..Profile::default() };
    for (price, total) in [(Some(Price::new(2.0, 10.0)), Some(0.003)), (None, None)] {
        let expert =
            Scripted::new().named("cloud:big").with_profile(priced(price)).then(counted(testing::says("Because.")));
        let own = Scripted::new().with_profile(priced(Some(Price::FREE)));
        let own = own.then(counted(testing::calls([("ask_cloud_expert", json!({"question": "Why?"}))]))).say("Done.");
        let ran =
            run_with(own, |builder| builder.system("Private.").tool(tools::ask_cloud_expert(expert.clone()))).await;

        let models: Vec<&str> = ran.outcome.bill.lines().iter().map(|line| line.model.as_str()).collect();
        assert_eq!((models, ran.outcome.bill.cost_usd()), (vec!["scripted:model", "cloud:big"], total));
        assert_eq!(text_of(&expert.requests()[0]), r#"[[],[{"role":"user","results":[],"text":"Why?"}]]"#);
    }
}

#[tokio::test]
async fn a_check_of_the_program_can_send_an_answer_back() {
    let polite = |transcript: &Transcript| match transcript.answer() {
        Some(answer) if !answer.contains("please") => {
            Verdict::Say { about: "manners".into(), text: "Be polite.".into() }
        }
        _ => Verdict::GoOn,
    };
    let ran = run_with(Scripted::new().say("Wait.").say("Wait, please."), |builder| builder.check(polite)).await;
    assert_eq!((ran.outcome.text.as_str(), ran.reminders()), ("Wait, please.", vec!["manners"]));
}

#[tokio::test]
async fn wrong_use_is_refused_and_leaves_no_run() {
    let tool = |name| Tool::new(name, "A tool.", async |_: Nothing| Ok(()));
    let refusal = |builder: loopwright::AgentBuilder| builder.build().err().unwrap().to_string();
    assert!(refusal(Agent::builder(Scripted::new()).tool(tool("a b"))).contains("has a name that services refuse"));
    assert!(refusal(Agent::builder(Scripted::new()).tools([tool("a"), tool("a")])).contains("offered twice"));
    assert!(
        refusal(Agent::builder(Scripted::new()).workspace("/no/such/folder")).contains("name a folder that exists")
    );

    let agent = Agent::builder(Scripted::new()).context_window(1000).build().unwrap();
    assert!(agent.run(" \n").await.unwrap_err().to_string().contains("empty"));
    assert!(agent.run("word ".repeat(2000)).await.unwrap_err().to_string().contains("about 2500 tokens"));
    assert!(agent.run(Prompt::new("Read.").attach("big", "word ".repeat(2000))).await.is_err());
    assert!(agent.conversation("../x").send("Go.").await.unwrap_err().to_string().contains("cannot be a run's id"));
    assert!(matches!(agent.conversation("new").resume().await, Err(Error::NoSuchRun(_))));
    assert_eq!(agent.journal().runs().unwrap(), []);
}
