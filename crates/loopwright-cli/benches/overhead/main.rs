//! What loopwright itself costs, with a scripted model: `cargo bench -p loopwright-cli [-- NAME]`.

mod bill;
mod children;
mod dashboard;
mod rewind;
mod sandbox;
mod search;
mod service;
mod skills;
mod steps;

use std::time::{Duration, Instant};

use loopwright::model::Model;
use loopwright::{Agent, AgentBuilder, Limits};

#[tokio::main]
async fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name);
    if is_wanted("steps") {
        steps::measure().await;
    }
    if let [part, arguments @ ..] = &wanted[..]
        && part == service::PART
    {
        return service::do_part(arguments).await;
    }
    if is_wanted("service") {
        service::measure();
    }
    if is_wanted("bill") {
        bill::measure().await;
    }
    if is_wanted("children") {
        children::measure().await;
    }
    if is_wanted("sandbox") {
        sandbox::measure().await;
    }
    if is_wanted("rewind") {
        rewind::measure().await;
    }
    if is_wanted("cargo") {
        rewind::measure_cargo().await;
    }
    if is_wanted("npm") {
        rewind::measure_npm().await;
    }
    if is_wanted("search") {
        search::measure().await;
    }
    if is_wanted("skills") {
        skills::measure();
    }
    if is_wanted("dashboard") {
        dashboard::measure().await;
    }
}

/// An agent that no limit stops.
fn unlimited(model: impl Model) -> AgentBuilder {
    Agent::builder(model).limits(Limits { steps: u64::MAX, ..Limits::default() }).context_window(1 << 30)
}

/// How long an agent takes to answer.
async fn time_to_answer(agent: AgentBuilder) -> Duration {
    let (agent, start) = (agent.build().unwrap(), Instant::now());
    assert_eq!(agent.run("Go.").await.unwrap().problem(), None);
    start.elapsed()
}

async fn median_of_five(mut trial: impl AsyncFnMut() -> Duration) -> Duration {
    let mut times = Vec::new();
    for _ in 0..5 {
        times.push(trial().await);
    }
    times.sort();
    times[2]
}
