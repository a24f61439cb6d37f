//! Memory and descriptors of a service: 10,000 conversations at once, and 100,000 runs one after another.
//!
//! Each measurement has a process of its own, and so has the model's server. Set `DATABASE_URL` to add Postgres.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use loopwright::model::{Connection, Deltas, Model, Provider, Reply, Request};
use loopwright::testing::{calls, says};
use loopwright::{Agent, Failure, Journal, Tool};
#[cfg(unix)]
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::sync::Barrier;

pub const PART: &str = "service-part";
/// The same requests from the same HTTP client, with no agent.
const FLOOR: &str = "floor";
const AT_ONCE: usize = 10_000;
const RUNS: usize = 100_000;

fn part(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(PART).args(arguments);
    command
}

pub fn measure() {
    #[cfg(unix)]
    setrlimit(Resource::Nofile, Rlimit { current: getrlimit(Resource::Nofile).maximum, ..getrlimit(Resource::Nofile) })
        .unwrap();
    for store in
        [FLOOR, "memory", "SQLite"].into_iter().chain(std::env::var("DATABASE_URL").is_ok().then_some("Postgres"))
    {
        let mut server = part(&["model"]).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let status = part(&["at-once", store, &url]).status();
        server.kill().and_then(|()| server.wait()).unwrap();
        assert!(status.unwrap().success());
    }
    assert!(part(&["in-a-row"]).status().unwrap().success());
}

pub async fn do_part(arguments: &[String]) {
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["model"] => serve().await,
        ["at-once", FLOOR, url] => floor(url).await,
        ["at-once", store, url] => at_once(store, url).await,
        _ => in_a_row().await,
    }
}

/// Asks for one call and then answers. No answer leaves before every conversation waits for its own.
async fn serve() {
    let all_wait = Arc::new(Barrier::new(AT_ONCE));
    let reply = async move |body: String| {
        let delta = if body.contains("tool_call_id") {
            all_wait.wait().await;
            json!({"content": "It has shipped."})
        } else {
            json!({"tool_calls": [{"index": 0, "function": {"name": "order", "arguments": "{}"}}]})
        };
        format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}))
    };
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    println!("http://{}", socket.local_addr().unwrap());
    axum::serve(socket.listen(AT_ONCE as u32).unwrap(), axum::Router::new().fallback(reply)).await.unwrap();
}

fn agent(model: impl Model, journal: Journal) -> Agent {
    let order = Tool::new("order", "Looks up the order.", async |_: Value| Ok("x".repeat(500)));
    Agent::builder(model).system("Be brief. ".repeat(100)).tool(order.read_only()).journal(journal).build().unwrap()
}

async fn floor(url: &str) {
    let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(256).build().unwrap();
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..AT_ONCE {
        let (client, url) = (client.clone(), url.to_owned());
        tasks.spawn(async move {
            for body in ["Be brief. ".repeat(130), "tool_call_id ".repeat(150)] {
                client.post(&url).body(body).send().await.unwrap().bytes().await.unwrap();
            }
        });
    }
    tasks.join_all().await;
    println!("service: {AT_ONCE} at once with only the HTTP client: {} MB at most", megabytes("VmHWM:"));
}

async fn at_once(store: &str, url: &str) {
    let folder = tempfile::tempdir().unwrap();
    let journal = match store {
        "memory" => Journal::in_memory(),
        "SQLite" => Journal::open(folder.path()),
        _ => Journal::postgres(&std::env::var("DATABASE_URL").unwrap()).await,
    };
    let connection = Connection { base_url: Some(url.to_owned()), ..Connection::default() };
    let agent =
        agent(Provider::find("openai-chat").unwrap().connect("scripted", connection).unwrap(), journal.unwrap());
    let (start, mut most_files) = (Instant::now(), 0);
    let mut tasks = Vec::new();
    for number in 0..AT_ONCE {
        tasks.push(IntoFuture::into_future(agent.run("Where is my order?")));
        if number % 100 == 0 {
            tokio::task::yield_now().await;
        }
    }
    let mut all = std::pin::pin!(futures::future::join_all(tasks));
    let outcomes = loop {
        most_files = most_files.max(descriptors_beyond_sockets());
        if let Ok(outcomes) = tokio::time::timeout(Duration::from_secs(1), &mut all).await {
            break outcomes;
        }
    };
    outcomes.into_iter().for_each(|outcome| assert_eq!(outcome.unwrap().text, "It has shipped."));
    let (memory, time) = (megabytes("VmHWM:"), start.elapsed());
    println!(
        "service: {AT_ONCE} at once in {store}: {memory} MB at most, {most_files} descriptors beyond sockets, {time:.1?}"
    );
}

/// A scripted model would keep its requests.
struct Forgetful;

#[loopwright::async_trait]
impl Model for Forgetful {
    fn name(&self) -> &str {
        "forgetful"
    }

    async fn reply(&self, request: &Request, _: &Deltas) -> Result<Reply, Failure> {
        Ok(if request.messages.len() == 1 { calls([("order", json!({}))]) } else { says("It has shipped.") })
    }
}

async fn in_a_row() {
    let (agent, mut sizes) = (agent(Forgetful, Journal::in_memory().unwrap()), Vec::new());
    for _ in 0..5 {
        let runs = stream::iter(0..RUNS / 5)
            .map(|_| IntoFuture::into_future(agent.run("Where is my order?")))
            .buffer_unordered(16);
        runs.for_each(async |outcome| assert_eq!(outcome.unwrap().problem(), None)).await;
        sizes.push(megabytes("VmRSS:"));
    }
    println!("service: after each fifth of {RUNS} runs with the default journal: {sizes:?} MB");
}

fn descriptors_beyond_sockets() -> usize {
    let targets = std::fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|entry| entry.path().read_link());
    targets.filter(|target| !target.to_string_lossy().starts_with("socket:")).count()
}

fn megabytes(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap().parse::<u64>().unwrap() * 1024
        / 1_000_000
}
