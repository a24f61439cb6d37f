//! The library's `server` example: three replicas on one Postgres, and the real clients of its streams.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Json;
use futures::{StreamExt, stream};
use loopwright::client::{ChatRequest, HEADERS};
use loopwright::journal::Calls;
use loopwright::model::{Connection, Provider};
use loopwright::{Agent, Event, Journal, Schema};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::desk::*;
use crate::postgres::server::Database;

const CUSTOMERS: usize = 1_000;
const AT_ONCE: usize = 60;

async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// A model that refunds what it is asked to, and once that is paid tries for $5,000 more.
async fn greedy_model(Json(request): Json<Value>) -> String {
    let messages = &request["messages"];
    let (all, last) = (messages.to_string(), messages.as_array().unwrap().last().unwrap().to_string());
    let refund = |dollars: u32| {
        let function = json!({"name": "refund", "arguments": json!({"dollars": dollars}).to_string()});
        json!({"tool_calls": [{"index": 0, "function": function}]})
    };
    let delta = match () {
        () if last.contains("Refund me") => refund(20),
        () if last.contains("Refunded $20") && !all.contains("5000") => refund(5000),
        () => json!({"content": "Noted: card 4111111111111111 is on file."}),
    };
    sleep(Duration::from_millis(20)).await;
    format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}))
}

struct Replica(Child, String);

impl Replica {
    fn start(database: &str, model: &str) -> Self {
        let example = std::path::Path::new(env!("CARGO_BIN_EXE_loopwright")).with_file_name("examples/server");
        let mut command = Command::new(example);
        command.arg("openai-chat:scripted").env_clear().current_dir(std::env::temp_dir()).stdout(Stdio::piped());
        command.env("DATABASE_URL", database).env("STAFF_TOKEN", "staff").env("OPENAI_BASE_URL", model);
        let mut child = command.spawn().expect("`cargo build --examples` makes it");
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, url)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The replicas, as a load balancer with no health checks sees them.
struct Fleet {
    replicas: Mutex<Vec<Replica>>,
    client: reqwest::Client,
    requests: AtomicUsize,
    failures: AtomicUsize,
}

impl Fleet {
    /// Sends a request to one replica after another, until one gives a reply that `is_whole`.
    async fn post(&self, path: &str, customer: &str, body: &Value, is_whole: impl Fn(&str) -> bool) -> String {
        for _ in 0..200 {
            let url = self.replicas.lock().unwrap()[self.requests.fetch_add(1, SeqCst) % 3].1.clone() + path;
            let request = self.client.post(url).header("x-customer", customer).bearer_auth("staff").json(body);
            let reply = async { request.send().await?.error_for_status()?.text().await }.await;
            match reply {
                Ok(text) if is_whole(&text) => return text,
                Err(error) if error.status().is_some_and(|status| status.is_client_error()) => {
                    panic!("{customer}: {error}")
                }
                _ => self.failures.fetch_add(1, SeqCst),
            };
            sleep(Duration::from_millis(200)).await;
        }
        panic!("{customer} got no reply to {body}")
    }

    async fn say(&self, customer: &str, text: &str) -> String {
        let body = json!({"messages": [{"id": text, "role": "user", "content": text}]});
        self.post("/chat", customer, &body, |events| events.contains("finished") && events.contains(r#""error":null"#))
            .await
    }

    async fn serve(&self, customer: &str, asks_again: bool) {
        let events = self.say(customer, "Refund me.").await;
        let waiting = events.lines().find(|line| line.contains(r#""type":"waiting""#)).expect(&events);
        let waiting: Value = serde_json::from_str(&waiting["data: ".len()..]).unwrap();
        assert_eq!(waiting["question"], "refund $20");
        let (path, yes) =
            (format!("/approvals/{customer}"), json!({"approval": "yes", "call": waiting["call"], "by": "ada"}));
        let approve = || self.post(&path, customer, &yes, |_| true);
        if asks_again {
            self.say(customer, "Any news?").await;
            tokio::join!(approve(), approve());
        } else {
            tokio::join!(approve(), self.say(customer, "Any news?"));
            approve().await;
        }
        self.say(customer, "Thanks.").await;
    }
}

/// After each tenth of the customers, something breaks.
async fn wreck(fleet: &Fleet, database: &Mutex<Database>, model: &str, served: &AtomicUsize) {
    for tenth in 1..10 {
        while served.load(SeqCst) < CUSTOMERS * tenth / 10 {
            sleep(Duration::from_millis(20)).await;
        }
        let which = tenth / 3 % 3;
        match tenth % 3 {
            0 => {
                signal(&fleet.replicas.lock().unwrap()[which].0, Signal::STOP);
                sleep(Duration::from_secs(8)).await;
                signal(&fleet.replicas.lock().unwrap()[which].0, Signal::CONT);
            }
            1 => {
                let new = tokio::task::block_in_place(|| Replica::start(&database.lock().unwrap().url(), model));
                fleet.replicas.lock().unwrap()[which] = new;
            }
            _ => {
                tokio::task::block_in_place(|| database.lock().unwrap().crash());
                sleep(Duration::from_secs(1)).await;
                tokio::task::block_in_place(|| database.lock().unwrap().resume(&[]));
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres, and the examples built"]
async fn no_refund_is_paid_twice_or_unseen_and_no_message_is_lost_while_things_break() {
    let (database, model) = (Database::start(), serve(axum::Router::new().fallback(greedy_model)).await);
    let replicas = Mutex::new(Vec::from([(); 3].map(|()| Replica::start(&database.url(), &model))));
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(4)).build().unwrap();
    let fleet = Arc::new(Fleet { replicas, client, requests: 0.into(), failures: 0.into() });
    let (database, served) = (Mutex::new(database), Arc::new(AtomicUsize::new(0)));
    let customer = |number: usize| {
        let (fleet, served) = (fleet.clone(), served.clone());
        tokio::spawn(async move {
            fleet.serve(&format!("customer-{number}"), number.is_multiple_of(2)).await;
            served.fetch_add(1, SeqCst);
        })
    };
    let customers =
        stream::iter(0..CUSTOMERS).map(customer).buffer_unordered(AT_ONCE).for_each(async |done| done.unwrap());
    tokio::join!(customers, wreck(&fleet, &database, &model, &served));

    let database = database.into_inner().unwrap();
    let paid = database.sql("SELECT dollars, count(*), count(DISTINCT customer) FROM refunds GROUP BY dollars");
    assert_eq!(paid, format!("20|{CUSTOMERS}|{CUSTOMERS}"));
    let (journal, mut taken_over) = (Journal::postgres(&database.url()).await.unwrap(), 0);
    for number in 0..CUSTOMERS {
        let records = journal.load(&format!("customer-{number}")).await.unwrap();
        let events = || records.iter().map(|record| &record.event);
        let tasks =
            events().filter_map(|event| if let Event::TaskStarted { text, .. } = event { Some(text) } else { None });
        assert_eq!(tasks.collect::<Vec<_>>(), ["Refund me.", "Any news?", "Thanks."], "customer {number}");
        assert_eq!(events().filter(|event| matches!(event, Event::CallApproved { .. })).count(), 1);
        let results = Vec::from_iter(
            Calls::all(&records)
                .into_iter()
                .filter(|call| call.started.is_some())
                .filter_map(|call| Some(call.result?.text)),
        );
        assert_eq!(results, ["Refunded $20."], "customer {number}");
        assert!(matches!(events().next_back(), Some(Event::TaskEnded { .. })));
        taken_over += events().filter(|event| matches!(event, Event::TaskResumed { .. })).count() - 1;
    }
    println!("{:?} requests, {:?} failed, {taken_over} tasks taken over", fleet.requests, fleet.failures);
    assert!(taken_over > 0, "no fault hit a task");
}

/// What the real client packages make of each message, for AG-UI and for the Vercel AI SDK.
async fn clients_see(url: String, messages: &'static [&'static str]) -> Value {
    let desk = Desk::new([]);
    let modules =
        std::env::var_os("PATH").iter().flat_map(std::env::split_paths).find(|it| it.ends_with("node_modules/.bin"));
    std::os::unix::fs::symlink(modules.unwrap().parent().unwrap(), desk.path("node_modules")).unwrap();
    std::fs::copy(script("chat_clients.mjs"), desk.path("clients.mjs")).unwrap();
    let run = move || desk.program("node").args(["clients.mjs", &url]).args(messages).done().exits(0).out;
    serde_json::from_str(&tokio::task::spawn_blocking(run).await.unwrap()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres, the examples built, and the client packages"]
async fn the_real_clients_chat_with_the_example() {
    let (database, model) = (Database::start(), serve(axum::Router::new().fallback(greedy_model)).await);
    let replica = Replica::start(&database.url(), &model);
    let seen = clients_see(replica.1.clone(), &["Refund me.", "Any news?"]).await;
    let both = json!([["refund {\"dollars\":20}", "waiting refund $20"], ["Noted: card [card] is on file."]]);
    assert_eq!(seen, json!({"agUi": both, "vercel": both}));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the client packages"]
async fn the_real_clients_take_retractions_results_typed_answers_and_errors() {
    let attempts = Arc::new(AtomicUsize::new(0));
    let reply = async move |Json(request): Json<Value>| {
        let chunk = |delta: Value| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
        let words = |pieces: &[&str]| pieces.iter().map(|piece| chunk(json!({"content": piece}))).collect::<String>();
        let end = "data: {\"choices\": [{\"delta\": {}, \"finish_reason\": \"stop\"}]}\n\ndata: [DONE]\n\n";
        match request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap() {
            "Sum." => {
                chunk(
                    json!({"tool_calls": [{"index": 0, "function": {"name": "calculate", "arguments": "{\"expression\":\"6*7\"}"}}]}),
                ) + end
            }
            "Fail." => format!("data: {}\n\n", json!({"error": {"code": 401, "message": "PRIVATE"}})),
            typed if typed.starts_with("Typed.") => words(&["{\"title\": \"Re", "fund\"}"]) + end,
            _ if attempts.fetch_add(1, SeqCst).is_multiple_of(2) => words(&["It is ", "fifty"]),
            _ => words(&["It is ", "42."]) + end,
        }
    };
    let connection =
        Connection { base_url: Some(serve(axum::Router::new().fallback(reply)).await), ..Connection::default() };
    let model = Provider::find("openai-chat").unwrap().connect("scripted", connection).unwrap();
    let agent = Agent::builder(model).tool(loopwright::tools::calculate()).build().unwrap();
    let chat = async move |path: axum::http::Uri, body: String| {
        let request: ChatRequest = serde_json::from_str(&body).unwrap();
        let (conversation, prompt) = (agent.conversation(&request.thread), request.prompt().unwrap());
        let stream = match body.contains("Typed.") && !body.contains("Fail.") {
            true => conversation.send(prompt.answer_schema(Schema::of::<Value>())).for_client().typed(),
            false => conversation.send(prompt).for_client().show_tool("calculate"),
        };
        let frames = if path == "/vercel" { stream.vercel() } else { stream.ag_ui(&request.thread, &request.run) };
        (HEADERS, axum::body::Body::from_stream(frames.map(Ok::<_, std::convert::Infallible>)))
    };
    let seen = clients_see(serve(axum::Router::new().fallback(chat)).await, &["Sum.", "Typed.", "Fail."]).await;
    let both = json!([
        ["calculate {\"expression\":\"6*7\"}", "result 42", "It is 42."],
        ["answer {\"title\":\"Refund\"}"],
        ["error Something went wrong. Try again."]
    ]);
    assert_eq!(seen, json!({"agUi": both, "vercel": both}));
}
