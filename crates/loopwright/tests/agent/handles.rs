//! Several handles on one run: joining, cancelling, steering, and sending twice.

use std::time::Duration;

use loopwright::testing::{self, Scripted, says};
use loopwright::{Agent, Error, Journal, Message, Options, Prompt, Status};
use serde_json::json;

use crate::support::*;

fn echo() -> Slow {
    Slow::new(|request| says(format!("Heard: {}", news_of(request))))
}

#[tokio::test(start_paused = true)]
async fn a_detached_task_is_joined_and_cancelled_by_its_id() {
    let agent = Agent::builder(echo()).build().unwrap();
    agent.conversation("c").send("one").detach();
    drop(agent.conversation("c").join());
    tokio::time::sleep(Duration::from_millis(500)).await;
    let (words, outcome) = streamed(agent.conversation("c").join()).await;
    assert_eq!((&*words, &*outcome.text), ("Heard: one", "Heard: one"));

    agent.conversation("c").send("two").detach();
    agent.conversation("c").cancel().await.unwrap();
    assert_eq!(agent.conversation("c").join().await.unwrap().status(), Status::Interrupted);
    assert_eq!(agent.conversation("c").send("three").await.unwrap().status(), Status::Answered);
    assert!(matches!(agent.conversation("none").join().await, Err(Error::NoSuchRun(_))));
}

#[tokio::test(start_paused = true)]
async fn a_message_with_an_id_is_taken_once_and_others_wait_their_turn() {
    let model = echo();
    let agent = Agent::builder(model.clone()).build().unwrap();
    let patient = || agent.conversation("c").with(Options::new().wait_for_turn(Duration::from_secs(30)));
    let tasks = [("1", "one"), ("1", "one"), ("2", "two")].map(|(id, text)| patient().send(Prompt::new(text).id(id)));
    let busy = agent.conversation("c").send("three").started().await;
    assert!(matches!(busy, Err(Error::Busy(_))));
    let mut answers = Vec::new();
    for task in tasks.into_iter().chain([patient().send(Prompt::new("one").id("1"))]) {
        answers.push(task.await.unwrap().text);
    }
    assert_eq!(answers, ["Heard: one", "Heard: one", "Heard: two", "Heard: one"]);
    assert_eq!(model.0.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn steering_through_any_handle_arrives_once() {
    let model = echo();
    let agent = Agent::builder(model.clone()).build().unwrap();
    let task = agent.conversation("c").send("one");
    tokio::time::sleep(Duration::from_millis(500)).await;
    agent.conversation("c").inbox().steer("in memory");
    agent.conversation("c").steer("stored").await.unwrap();
    assert_eq!(task.await.unwrap().text, "Heard: in memory\n\nstored");

    agent.conversation("c").inbox().steer("between tasks");
    assert_eq!(agent.conversation("c").send("two").await.unwrap().text, "Heard: two\n\nbetween tasks");
    assert_eq!(agent.conversation("c").send("three").await.unwrap().text, "Heard: three");
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_process_died_is_listed_and_taken_over() {
    let agent = Agent::builder(echo()).build().unwrap();
    testing::crash_after(agent.journal(), 4);
    assert!(agent.conversation("c").send("one").await.is_err());
    assert_eq!(agent.journal().abandoned().await.unwrap()[0].id, "c");
    assert_eq!(agent.conversation("c").join().await.unwrap().text, "Heard: one");
    assert_eq!(agent.journal().abandoned().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn another_agent_goes_on_with_the_same_history() {
    let (first, second) = (Agent::builder(echo()).build().unwrap(), echo());
    let conversation = first.conversation("c");
    let _ = conversation.send("one").await.unwrap();
    let _ = conversation.with_agent(&Agent::builder(second.clone()).build().unwrap()).send("two").await.unwrap();
    assert_eq!(task_of(&second.0.requests()[0]), "one");
}

#[tokio::test]
async fn history_goes_out_and_comes_in_as_messages() {
    let model =
        Scripted::new().call("send", json!({"text": "x"})).say("Sent.").call("send", json!({"text": "y"})).say("Too.");
    let agent = builder(&model, &Log::default()).build().unwrap();
    let greeting = [Message::assistant("Hello."), Message::user("Hi."), Message::user(" "), Message::user("Help.")];
    let _ = agent.conversation("old").send(Prompt::new("Send x.").after(greeting)).await.unwrap();
    let messages = agent.conversation("old").messages().await.unwrap();
    let words: Vec<String> = messages.iter().skip(1).map(Message::text).collect();
    assert_eq!(words, ["Hello.", "Hi.\n\nHelp.\n\nSend x.", "", "", "Sent."]);

    let again =
        |run: &str, count: usize| agent.conversation(run).send(Prompt::new("And y.").after(messages[..count].to_vec()));
    assert!(again("old", 6).await.unwrap_err().to_string().contains("its own history"));
    assert!(again("cut", 4).await.unwrap_err().to_string().contains("one result for each"));
    assert_eq!(again("new", 6).await.unwrap().text, "Too.");
    assert_eq!(agent.conversation("new").messages().await.unwrap()[..6], messages);
    model.requests().iter().for_each(assert_well_formed);
}

#[test]
fn ids_do_not_depend_on_a_programs_seed() {
    let after_seeding = || (fastrand::seed(7), Journal::new_id()).1;
    assert!(after_seeding() != after_seeding() && Journal::new_id().len() >= 20);
}
