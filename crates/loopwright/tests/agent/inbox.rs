use std::time::Duration;

use loopwright::testing::Scripted;
use loopwright::{Agent, Event, Prompt, Tool, Update};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_message_arrives_once_at_the_next_step_even_if_the_model_has_answered() {
    let model = Slow(Scripted::new().call("send", json!({"text": "x"})).say("Early.").say("Late."));
    let conversation = Agent::builder(model.clone()).tools(Log::default().tools()).build().unwrap().conversation("c");
    let task = conversation.send("Go.");
    for (millis, text) in [(500, "first"), (1000, "second")] {
        tokio::time::sleep(Duration::from_millis(millis)).await;
        conversation.inbox().steer(text);
    }
    assert_eq!(task.await.unwrap().text, "Late.");
    assert_eq!(model.0.requests().iter().map(news_of).collect::<Vec<_>>(), ["Go.", "sent\nfirst", "second"]);

    conversation.inbox().steer("too late");
    assert_eq!(conversation.inbox().take_back(), ["too late"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_in_mid_task_brings_its_attachments_and_images() {
    let model = Slow(Scripted::new().say("Early.").say("Late."));
    let conversation = Agent::builder(model.clone()).secret("hidden-1234567890").build().unwrap().conversation("c");
    let task = conversation.send("Go.");
    tokio::time::sleep(Duration::from_millis(500)).await;
    let image = loopwright::core::Image { media_type: "image/png".into(), data: "AAAA".into() };
    conversation.interject(Prompt::new("See these").attach("a.txt", "the key hidden-1234567890").image(image.clone()));
    assert_eq!(task.await.unwrap().text, "Late.");

    let stored = conversation.messages().await.unwrap();
    assert_eq!(*model.0.requests()[1].messages[2], stored[2]);
    assert_eq!(stored[2].text(), "See these\n\n<attachment name=\"a.txt\">\nthe key [redacted key]\n</attachment>");
    assert_eq!(stored[2].images().collect::<Vec<_>>(), [&image]);
}

#[tokio::test]
async fn a_side_question_sees_the_finished_steps_runs_no_tool_and_leaves_no_trace() {
    let send = |text: &str| json!({"text": text});
    let model = Scripted::new().call("send", send("one")).call("wait", json!({})).call("send", send("two")).say("One.");
    let wait =
        Tool::new("wait", "Waits.", async |_: serde_json::Value| std::future::pending::<Result<String, _>>().await);
    let log = Log::default();
    let agent = builder(&model, &log).tool(wait.read_only()).build().unwrap();
    let conversation = agent.conversation("c");
    let mut task = conversation.send("Go.");
    let mut started = 0;
    while started < 2 {
        let update = task.update().await.unwrap();
        started += usize::from(matches!(update, Update::Event(it) if matches!(it.event, Event::CallStarted { .. })));
    }
    let (before, sent) = (agent.journal().records("c").unwrap(), log.lines());

    assert_eq!(conversation.aside("What was sent?").await.unwrap().await.unwrap().text, "One.");
    let requests = model.requests();
    assert_well_formed(&requests[2]);
    assert!(requests[2].messages[..2] == requests[1].messages[..2] && requests[2].tools == requests[1].tools);
    assert!(news_of(&requests[2]).starts_with("sent") && news_of(&requests[2]).ends_with("What was sent?"));
    assert_eq!((agent.journal().records("c").unwrap(), log.lines()), (before, sent));
    assert_eq!(agent.journal().runs().unwrap().len(), 1);
}

#[tokio::test]
async fn the_users_wishes_reach_only_the_summary_that_they_were_for() {
    let model = Scripted::new().say("Noted.").say("First summary.").say("Noted again.").say("Second summary.");
    let conversation = Agent::builder(model.clone()).build().unwrap().conversation("c");
    assert_eq!(conversation.send("One.").await.unwrap().problem(), None);
    assert_eq!(conversation.compact_with("keep the port numbers").await.unwrap().problem(), None);
    assert_eq!(conversation.send("Two.").await.unwrap().problem(), None);
    assert_eq!(conversation.compact().await.unwrap().problem(), None);
    let has_them = |request| text_of(request).contains("keep the port numbers");
    assert_eq!(model.requests().iter().map(has_them).collect::<Vec<_>>(), [false, true, false, false]);
}
