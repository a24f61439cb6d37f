//! The journal in Postgres.

pub mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use loopwright::store::{Postgres, Store};
use loopwright::testing::{self, Scripted, calls, says};
use loopwright::{Access, Agent, Approval, Call, Decision, Error, Journal, Message, Status, Tool};
use serde_json::{Value, json};

use crate::desk::*;
use server::Database;

/// Calls `pay` for the message `Pay.`, and answers any other with the words that it last heard.
fn model() -> Scripted {
    Scripted::new().afterwards(|request| match request.messages.last().map(|last| last.text()).as_deref() {
        Some("Pay.") => Ok(calls([("pay", json!({}))])),
        heard => Ok(says(format!("Heard: {}", heard.unwrap_or_default()))),
    })
}

fn pay(paid: &Arc<AtomicU32>, seconds: u64) -> Tool {
    let paid = paid.clone();
    Tool::new("pay", "Pay.", async move |_: Value| {
        paid.fetch_add(1, Ordering::SeqCst);
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok("Paid.")
    })
}

async fn replica(database: &Database, tool: Tool) -> Agent {
    Agent::builder(model()).tool(tool).journal(Journal::postgres(&database.url()).await.unwrap()).build().unwrap()
}

async fn until_paid(paid: &AtomicU32, times: u32) {
    while paid.load(Ordering::SeqCst) < times {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn any_replica_goes_on_with_a_run_and_the_command_reads_it() {
    let (database, paid) = (Database::start(), Arc::default());
    let tool = pay(&paid, 0).irreversible();
    let (one, two) = tokio::join!(replica(&database, tool.clone()), replica(&database, tool));
    assert_eq!(one.conversation("r").send("Pay.").await.unwrap().status(), Status::Waiting);
    assert_eq!(two.conversation("r").send("Ünï\0code?").await.unwrap().text, "Heard: Ünï\0code?");

    let desk = Desk::new([]);
    let command = |arguments: &[&str]| desk.command(arguments).env("LOOPWRIGHT_JOURNAL", database.url()).done();
    assert_eq!(command(&["list", "--status", "waiting", "--json"]).lines()[0]["title"], "Pay.");
    let call = two.journal().waiting().await.unwrap().remove(0).call;
    command(&["approve", "r", "--call", &call]).exits(2).says("no tool pay");

    let [first, second] = [&one, &two].map(|agent| agent.conversation("r").answer(Approval::Yes.to(&call).by("ada")));
    assert_eq!(first.await.unwrap().text, second.await.unwrap().text);
    assert_eq!(paid.load(Ordering::SeqCst), 1);
    assert!(command(&["show", "r"]).out.contains("approved by ada"));
    assert!(command(&["show", "r", "--html"]).out.contains("Paid."));
    command(&["replay", "r"]).exits(0);

    let journal = one.journal();
    let (whole, fork) = (journal.records("r").unwrap(), journal.fork("r", 2, None).unwrap());
    assert_eq!(journal.rewind("r", 0).unwrap().steps, 0);
    journal.undo_rewind("r").unwrap();
    assert_eq!((journal.records("r").unwrap(), journal.search("PAY", 1..9).unwrap().len()), (whole, 1));
    command(&["delete", "r"]).exits(0);
    assert_eq!(two.conversation(&fork).messages().await.unwrap()[0], Message::user("Pay."));
    journal.remove(&fork).await.unwrap();
    assert_eq!(database.sql("SELECT count(*) FROM loopwright_events"), "0");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_task_outlasts_a_crash_of_the_database_and_is_steered_and_cancelled_from_afar() {
    let (mut database, paid) = (Database::start(), Arc::default());
    let (here, there) = (replica(&database, pay(&paid, 2)).await, replica(&database, pay(&paid, 600)).await);
    let task = here.conversation("r").send("Pay.");
    until_paid(&paid, 1).await;
    assert!(matches!(there.conversation("r").send("Me too.").await, Err(Error::Busy(_))));
    there.conversation("r").steer("Be brief.").await.unwrap();
    database.crash();
    tokio::time::sleep(Duration::from_secs(3)).await;
    database.resume(&[]);
    assert_eq!(there.conversation("r").join().await.unwrap().text, "Heard: Be brief.");
    assert_eq!(task.await.unwrap().text, "Heard: Be brief.");

    let task = there.conversation("r").send("Pay.");
    until_paid(&paid, 2).await;
    here.conversation("r").cancel().await.unwrap();
    assert_eq!(task.await.unwrap().status(), Status::Interrupted);
    assert_eq!(database.sql("SELECT count(*) FROM loopwright_mail"), "0");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_replica_that_has_lost_its_run_neither_writes_nor_starts_a_call() {
    let (database, paid) = (Arc::new(Database::start()), Arc::<AtomicU32>::default());
    let lose = |database: Arc<Database>| {
        move || drop(database.sql("UPDATE loopwright_leases SET holder = 'one that has died'"))
    };
    for (run, is_start_stored) in [("before-the-start", false), ("after-it", true)] {
        let (early, late) = (lose(database.clone()), lose(database.clone()));
        let agent = Agent::builder(model())
            .tool(pay(&paid, 0))
            .journal(Journal::postgres(&database.url()).await.unwrap())
            .rule(move |_: &Call, _: &Access| {
                (!is_start_stored).then(&early).map_or(Decision::Allow, |()| Decision::Allow)
            })
            .watch(move |_, update| _ = (json!(update)["type"] == "call_started").then(&late))
            .build()
            .unwrap();
        assert!(matches!(agent.conversation(run).send("Pay.").await, Err(Error::Lost(_))));
        assert_eq!(paid.load(Ordering::SeqCst), 0);
    }

    let heir = replica(&database, pay(&paid, 0)).await;
    for run in heir.journal().abandoned().await.unwrap() {
        assert_eq!(heir.conversation(run.id).join().await.unwrap().status(), Status::Answered);
    }
    let status = |run| json!(testing::results(heir.journal(), run).unwrap()[0].status);
    assert_eq!(
        (status("before-the-start"), status("after-it"), paid.load(Ordering::SeqCst)),
        (json!("ok"), json!("unknown"), 1)
    );
}

#[tokio::test]
#[ignore = "needs Postgres and OpenSSL"]
async fn a_url_means_what_it_does_to_psql_and_no_error_shows_its_password() {
    let (mut database, port) =
        (Database::stopped(), std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    for name in ["data/server", "other"] {
        let command = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db -keyout {name}.key -out {name}.crt \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        database.run("openssl", &command.split_whitespace().collect::<Vec<_>>());
    }
    std::fs::write(database.path("data/pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust").unwrap();
    database.resume(&["listen_addresses=127.0.0.1", &format!("port={port}"), "ssl=on"]);

    let connect = async |end: &str| {
        let url = format!("postgres://shop:hunter2@127.0.0.1:{port}/{end}");
        Postgres::new(url).connect().await.map(|store| store.name().to_owned()).map_err(|error| error.to_string())
    };
    let trusting = |file| format!("postgres?sslmode=verify-full&sslrootcert={}", database.path(file).display());
    for end in ["postgres", "postgres?sslmode=require", &trusting("data/server.crt")] {
        assert!(!connect(end).await.unwrap().contains("hunter2"));
    }
    for (end, cause) in [
        (&*trusting("other.crt"), "certificate"),
        ("postgres?sslmode=verify-full", "certificate"),
        ("postgres?sslmode=disable", "no encryption"),
        ("postgres?sslmode=sure", "sslmode"),
        ("postgres?colour=red", "colour"),
        ("elsewhere", "does not exist"),
    ] {
        let error = connect(end).await.unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
