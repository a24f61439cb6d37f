//! The adapters under the real loop.

use std::path::Path;

use loopwright::{Agent, Event, Journal, Record, Status, Tool};
use serde_json::{Value, json};

use crate::reasoning::signed_replies;
use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Read {
    path: String,
}

fn agent(provider: &str, server: &Server, workspace: &Path, journal: Journal) -> Agent {
    let read = Tool::new("read", "Returns a file's text.", async |read: Read| Ok(format!("The text of {}", read.path)));
    let builder = Agent::builder(model(provider, server)).tool(read.read_only()).workspace(workspace);
    builder.journal(journal).context_window(16_000).max_output_tokens(1000).build().unwrap()
}

/// A server for the provider. Ollama is asked about its model before each task.
async fn serve(provider: &str, answers: impl IntoIterator<Item = Answer>) -> Server {
    let shown = (provider == "ollama").then(|| Answer::json(200, json!({})));
    Server::start(shown.into_iter().chain(answers)).await
}

/// The events, without what must differ: times, prices, the model's name, and the fingerprint that covers it.
fn comparable(records: Vec<Record>) -> Vec<Event> {
    let mut events: Vec<Event> = records.into_iter().map(|record| record.event).collect();
    for event in &mut events {
        match event {
            Event::EpochStarted(epoch) => epoch.models[0].name.clear(),
            Event::ModelReplied { charge, millis, request, .. } => {
                (charge.model, charge.cost_usd, *millis, *request) = Default::default();
            }
            _ => {}
        }
    }
    // Calls that run side by side may finish in either order.
    let is_about_call = |event: &Event| json!(event)["call"].is_string();
    for calls in events.chunk_by_mut(|one, next| is_about_call(one) && is_about_call(next)) {
        calls.sort_by_key(|event| json!(event)["call"].to_string());
    }
    events
}

#[tokio::test]
async fn one_conversation_gives_the_same_journal_through_every_format() {
    let workspace = tempfile::tempdir().unwrap();
    let mut journals = Vec::new();
    for wire in WIRES {
        let server =
            serve(wire.provider(), [Say::everything(), Say::text("Both are read.")].map(|say| wire.stream(&say))).await;
        let agent = agent(wire.provider(), &server, workspace.path(), Journal::in_memory().unwrap());
        assert_eq!(agent.conversation("run").send("Read both.").await.unwrap().text, "Both are read.");
        let last = server.received().pop().unwrap().body;
        assert!(last.find("The text of é中🦀.txt").unwrap() < last.find("The text of y").unwrap(), "{last}");
        journals.push(comparable(agent.journal().records("run").unwrap()));
    }
    for (journal, wire) in journals.iter().zip(WIRES) {
        assert_eq!(journal, &journals[0], "{wire:?}");
    }
}

#[tokio::test]
async fn signed_reasoning_survives_a_restart() {
    for signed in signed_replies() {
        let (home, workspace) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let start = |server| agent(signed.provider, server, workspace.path(), Journal::open(home.path()).unwrap());
        let last_body = |server: &Server| server.received().pop().unwrap().body;

        let before = serve(signed.provider, [signed.answer.clone(), Answer::error(401, "No.")]).await;
        let stopped = start(&before).conversation("run").send("Read x.").await.unwrap();
        let after = serve(signed.provider, [Answer::error(401, "No.")]).await;
        let resumed = start(&after).conversation("run").resume().await.unwrap();
        assert_eq!([stopped.ending.status(), resumed.ending.status()], [Status::Failed; 2]);

        signed.assert_echoed_in(&serde_json::from_str::<Value>(&last_body(&after)).unwrap());
        assert_eq!(last_body(&before), last_body(&after));
    }
}
