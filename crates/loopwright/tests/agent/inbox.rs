use std::time::Duration;

use loopwright::Agent;
use loopwright::testing::Scripted;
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
