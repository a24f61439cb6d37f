use std::fs;
use std::path::Path;

use loopwright::testing::{self, Scripted};
use loopwright::{Access, Agent, Approval, Call, CallStatus, Decision, Error, Event, Journal, Status, Tool};
use serde_json::json;

use crate::support::*;

fn sends_twice() -> Scripted {
    let model = Scripted::new().calls([("send", json!({"text": "a"})), ("send", json!({"text": "b"}))]);
    model.afterwards(|_| Ok(testing::says("Done.")))
}

/// How many events of an undisturbed run come before the first that `is_it`.
async fn events_before(model: Scripted, is_it: fn(&Event) -> bool) -> u32 {
    run(model).await.events.iter().position(is_it).unwrap() as u32
}

async fn crashed(model: &Scripted, log: &Log, events: u32) -> Agent {
    let agent = builder(model, log).build().unwrap();
    testing::crash_after(agent.journal(), events);
    assert!(matches!(agent.conversation("c").send("Go.").await, Err(Error::Store { .. })));
    agent
}

fn statuses(agent: &Agent) -> Vec<CallStatus> {
    testing::results(agent.journal(), "c").unwrap().iter().map(|result| result.status).collect()
}

fn is_finish(event: &Event) -> bool {
    matches!(event, Event::CallFinished { .. })
}

#[tokio::test]
async fn a_call_that_never_started_runs_on_a_plain_resume_but_not_after_a_new_message() {
    let after_first = events_before(sends_twice(), is_finish).await + 1;
    let log = Log::default();
    let agent = crashed(&sends_twice(), &log, after_first).await;
    assert_eq!(agent.conversation("c").resume().await.unwrap().text, "Done.");
    assert_eq!(log.lines(), ["a", "b"]);

    let (log, model) = (Log::default(), sends_twice());
    let agent = crashed(&model, &log, after_first).await;
    assert_eq!(agent.conversation("c").send("Never mind.").await.unwrap().text, "Done.");
    assert_eq!((log.lines().concat().as_str(), statuses(&agent)), ("a", vec![CallStatus::Ok, CallStatus::Interrupted]));
    assert_well_formed(&model.requests()[1]);
}

#[tokio::test]
async fn a_call_without_a_result_runs_again_only_if_it_only_reads() {
    let log = Log::default();
    let agent = crashed(&sends_twice(), &log, events_before(sends_twice(), is_finish).await).await;
    assert_eq!(agent.conversation("c").resume().await.unwrap().text, "Done.");
    assert_eq!((log.lines().concat().as_str(), statuses(&agent)), ("ab", vec![CallStatus::Unknown, CallStatus::Ok]));

    let (log, reads) = (Log::default(), || Scripted::new().call("read_notes", json!({"path": "a"})).say("Done."));
    let agent = crashed(&reads(), &log, events_before(reads(), is_finish).await).await;
    assert_eq!(agent.conversation("c").resume().await.unwrap().text, "Done.");
    assert_eq!((log.lines().len(), statuses(&agent)), (2, vec![CallStatus::Ok]));
}

#[tokio::test]
async fn a_call_whose_start_cannot_be_written_does_not_run() {
    let log = Log::default();
    crashed(
        &sends_twice(),
        &log,
        events_before(sends_twice(), |event| matches!(event, Event::CallStarted { .. })).await,
    )
    .await;
    assert_eq!(log.lines(), [""; 0]);
}

#[tokio::test]
async fn an_approval_survives_a_restart_and_belongs_to_one_call() {
    let (home, log) = (tempfile::tempdir().unwrap(), Log::default());
    let send = |text| ("send", json!({"text": text}));
    let model = Scripted::new().calls([send("free"), send("risky"), send("risky")]).say("Done.");
    let conversation = || {
        let rule = |call: &Call, _: &Access| {
            if call.arguments["text"] == "risky" { Decision::Ask("risk it".into()) } else { Decision::Allow }
        };
        builder(&model, &log).rule(rule).journal(Journal::open(home.path()).unwrap()).build().unwrap().conversation("c")
    };
    assert_eq!(conversation().send("Go.").await.unwrap().status(), Status::Waiting);
    assert_eq!(conversation().resume().await.unwrap().status(), Status::Waiting);
    assert_eq!(conversation().answer(Approval::Yes).await.unwrap().status(), Status::Waiting);
    assert_eq!(conversation().answer(Approval::No(None)).await.unwrap().text, "Done.");
    assert_eq!(log.lines(), ["free", "risky"]);
    assert!(conversation().answer(Approval::Yes).await.unwrap_err().to_string().contains("not waiting"));
}

#[tokio::test]
async fn a_second_driver_is_refused_and_a_reader_is_not() {
    let home = tempfile::tempdir().unwrap();
    let model = Scripted::new().call("hang", json!({})).say("Done.");
    let agent = || {
        let hang = Tool::new("hang", "Hang.", |_: Nothing| std::future::pending::<Result<(), loopwright::ToolError>>());
        Agent::builder(model.clone()).tool(hang).journal(Journal::open(home.path()).unwrap()).build().unwrap()
    };
    let mut first = agent().conversation("c").send("Go.");
    while model.requests().is_empty() {
        first.update().await;
    }
    assert!(matches!(agent().conversation("c").resume().await, Err(Error::Busy(_))));
    assert!(matches!(agent().journal().delete("c"), Err(Error::Busy(_))));
    assert!(agent().journal().is_live("c").unwrap() && !agent().journal().records("c").unwrap().is_empty());
    first.cancel();
    assert_eq!(first.await.unwrap().status(), Status::Interrupted);
    assert_eq!(agent().conversation("c").resume().await.unwrap().text, "Done.");
}

/// A finished run of twenty steps, whose journal is still open.
async fn stored_run(home: &Path) -> Journal {
    let model = (0..20)
        .fold(Scripted::new(), |model, step| model.call("read_notes", json!({"path": step.to_string().repeat(900)})));
    let agent = builder(&model.say("Done."), &Log::default()).journal(Journal::open(home).unwrap()).build().unwrap();
    assert_eq!(agent.conversation("c").send("Go.").await.unwrap().text, "Done.");
    agent.journal().clone()
}

#[tokio::test]
async fn a_log_cut_at_any_point_loads_its_committed_events_and_can_go_on() {
    let home = tempfile::tempdir().unwrap();
    let journal = stored_run(home.path()).await;
    let (whole, log) = (journal.records("c").unwrap(), fs::read(home.path().join("journal.db-wal")).unwrap());
    let mut lengths = Vec::new();
    for cut in (1..=12).map(|twelfths| log.len() * twelfths / 12) {
        let copy = tempfile::tempdir().unwrap();
        fs::copy(home.path().join("journal.db"), copy.path().join("journal.db")).unwrap();
        fs::write(copy.path().join("journal.db-wal"), &log[..cut]).unwrap();
        let records = match Journal::open(copy.path()).unwrap().records("c") {
            Err(loopwright::Error::NoSuchRun(_)) => Vec::new(),
            records => records.unwrap(),
        };
        assert!(whole.starts_with(&records));
        lengths.push(records.len());
        for _ in 0..2 {
            let model = Scripted::new().say("More.");
            let agent = builder(&model, &Log::default()).journal(Journal::open(copy.path()).unwrap()).build().unwrap();
            assert_eq!(agent.conversation("c").send("Again.").await.unwrap().text, "More.");
            assert_well_formed(&model.requests()[0]);
        }
    }
    assert!(
        lengths.is_sorted() && lengths[0] < lengths[5] && lengths[5] < lengths[11] && lengths[11] == whole.len(),
        "{lengths:?}"
    );
}

#[tokio::test]
async fn a_damaged_foreign_or_newer_store_is_reported_and_left_as_it_is() {
    type Harm = fn(&mut Vec<u8>);
    let harms: [(Harm, &str); 5] = [
        (|bytes| bytes[8192 * 7..8192 * 8].fill(0), "damaged"),
        (|bytes| bytes.truncate(8192 * 6), "damaged"),
        (|bytes| bytes[..16].fill(b'x'), "damaged"),
        (|bytes| bytes[63] = 99, "upgrade loopwright"),
        (|bytes| bytes[68] = 1, "not a loopwright journal"),
    ];
    for (harm, message) in harms {
        let home = tempfile::tempdir().unwrap();
        drop(stored_run(home.path()).await);
        let path = home.path().join("journal.db");
        let mut bytes = fs::read(&path).unwrap();
        harm(&mut bytes);
        fs::write(&path, &bytes).unwrap();

        let resumed = match Journal::open(home.path()) {
            Ok(journal) => {
                Agent::builder(Scripted::new()).journal(journal).build().unwrap().conversation("c").send("More.").await
            }
            Err(error) => Err(error),
        };
        assert!(resumed.as_ref().unwrap_err().to_string().contains(message), "{resumed:?}");
        assert!(fs::read(&path).unwrap() == bytes);
    }
}
