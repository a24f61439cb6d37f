//! A change of mode while a task runs.

use std::sync::{Arc, OnceLock};

use loopwright::testing::{self, Scripted, calls, says};
use loopwright::{CallStatus, Mode, ModeSwitch, Tool};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_switch_holds_for_the_rest_of_its_task_and_replays() {
    let send = |text: &str| ("send", json!({"text": text}));
    let replies = [
        calls([send("before")]),
        calls([("switch", json!({})), send("beside")]),
        calls([send("after")]),
        says("Done."),
        calls([send("next task")]),
        says("Done."),
    ];
    let (log, switch) = (Log::default(), Arc::new(OnceLock::<ModeSwitch>::new()));
    let held = switch.clone();
    let switching = Tool::new("switch", "Switch.", move |Nothing {}| async move {
        held.get().unwrap().set(Mode::Plan);
        Ok("switched")
    });
    let agent = builder(&replies.into_iter().map(Ok).fold(Scripted::new(), Scripted::then), &log)
        .tool(switching)
        .build()
        .unwrap();
    let conversation = agent.conversation("run");
    let task = conversation.send("Go.");
    switch.get_or_init(|| task.mode_switch());
    assert_eq!(task.await.unwrap().denied.len(), 2);
    assert_eq!(conversation.send("Again.").await.unwrap().denied, []);

    assert_eq!(log.lines(), ["before", "next task"]);
    assert_eq!(testing::results(agent.journal(), "run").unwrap()[3].status, CallStatus::Denied);
    let records = agent.journal().records("run").unwrap();
    assert_eq!(Vec::from_iter(records.iter().filter_map(|record| Mode::switched_by(&record.event))), [Mode::Plan]);
    assert_eq!(agent.replay(&records).divergence, None);
}
