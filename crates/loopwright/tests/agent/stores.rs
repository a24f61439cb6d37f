//! The stores in memory and in SQLite. The CLI's tests have those for Postgres.

use std::time::Duration;

use loopwright::testing::{Scripted, says};
use loopwright::{Agent, Approval, Journal, Status, Tool};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_journal_in_memory_forgets_only_what_is_finished_and_says_so() {
    let model = Scripted::new().call("refund", dollars(20)).afterwards(|_| Ok(says("Done.")));
    let journal = Journal::in_memory_up_to(50_000);
    let agent = Agent::builder(model).tool(refund(&Log::default())).journal(journal.clone()).build().unwrap();
    let call = waits_for(agent.conversation("waits").send("Refund.").await);
    let held = agent.conversation("held");
    for conversation in [held.clone(), agent.conversation("old")] {
        let _ = conversation.send("Hello.").await.unwrap();
    }
    for _ in 0..300 {
        let _ = agent.run("Hello.").await.unwrap();
    }
    assert!(journal.runs().unwrap().len() < 40);
    assert!(agent.conversation("old").send("Still there?").await.unwrap_err().to_string().contains("forgotten"));
    assert_eq!(held.messages().await.unwrap().len(), 2);
    assert_eq!(agent.conversation("waits").answer(Approval::Yes.to(call)).await.unwrap().text, "Done.");
}

#[tokio::test]
async fn a_second_journal_on_the_folder_steers_joins_and_cancels() {
    let (folder, (started, mut has_started)) = (tempfile::tempdir().unwrap(), tokio::sync::mpsc::unbounded_channel());
    let wait = Tool::new("wait", "Wait.", async move |Text { text }| {
        started.send(()).unwrap();
        tokio::time::sleep(Duration::from_millis(text.parse()?)).await;
        Ok("Over.")
    });
    let model = Scripted::new().afterwards(|request| match news_of(request) {
        millis if millis.parse::<u32>().is_ok() => Ok(call("wait", json!({"text": millis}))),
        news => Ok(says(news)),
    });
    let [here, there] = [(); 2].map(|()| {
        Agent::builder(model.clone()).tool(wait.clone()).journal(Journal::open(folder.path()).unwrap()).build().unwrap()
    });

    here.conversation("c").send("400").detach();
    has_started.recv().await;
    let other = there.conversation("c");
    other.inbox().steer("Be brief.");
    assert!(other.join().await.unwrap().text.ends_with("Be brief."));

    here.conversation("c").send("600000").detach();
    has_started.recv().await;
    other.cancel().await.unwrap();
    assert_eq!(other.join().await.unwrap().status(), Status::Interrupted);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn many_runs_at_once_share_one_descriptor_for_their_locks() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path()).unwrap();
    let mut leases = Vec::new();
    for run in 0..500 {
        leases.push(journal.store().lease(&run.to_string()).await.unwrap());
    }
    let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|entry| entry.path().read_link());
    assert_eq!(open.filter(|path| path.starts_with(folder.path().canonicalize().unwrap().join("locks"))).count(), 1);
    let other = Journal::open(folder.path()).unwrap();
    assert!(other.store().lease("7").await.is_err());
    drop(leases);
    assert!(other.store().lease("7").await.is_ok());
}
