//! The fuzz target. The first byte chooses a parser, and the rest is its input. A panic is the only failure.
//!
//! `cargo fuzz run --sanitizer none parsers`. Built without the fuzzer, it feeds in the files that it is given.
#![cfg_attr(fuzzing, no_main)]

use std::sync::LazyLock;

use loopwright::hook::CommandHook;
use loopwright::model::{Connection, Provider};
use loopwright::testing::{self, Scripted};
use loopwright::{Agent, CallPattern, Limits, Mode, Policy, Replay, tools};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| feed(input));

#[cfg(not(fuzzing))]
fn main() {
    std::env::args().skip(1).for_each(|path| feed(&std::fs::read(path).unwrap()));
}

fn feed(input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(bytes).into_owned();
    match usize::from(choice % 13) {
        0 => play(Scripted::new().say(text)),
        1 => play(Scripted::new().call("calculate", json!(text))),
        2 => play(Scripted::new().call("calculate", json!({"expression": text}))),
        3 => play(Scripted::new().call("bash", json!({"command": text}))),
        4 => drop(text.parse::<CallPattern>()),
        5 => drop(Replay::read(&text).map(|records| Replay::with(&records, |_, _| {}))),
        6 => drop(serde_json::from_str(&text).map(|json| CommandHook::parse_all(&json))),
        format => RUNTIME
            .block_on(stream(["anthropic", "openai", "openai-chat", "ollama", "google", "bedrock"][format - 7], bytes)),
    }
}

/// The gate parses and judges each command, and then the rule has it asked about, so none runs.
fn play(model: Scripted) {
    let policy = Policy::new(Mode::Auto).deny("bash(rm *)".parse().unwrap());
    let ask = |call: &loopwright::Call, _: &loopwright::Access| match call.name.as_str() {
        "bash" => loopwright::Decision::Ask("it is random".into()),
        _ => loopwright::Decision::Allow,
    };
    let agent = Agent::builder(model.say("Done.")).tools([tools::calculate(), tools::bash()]).policy(policy).rule(ask);
    let agent = agent.workspace(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).build().unwrap();
    let outcome = RUNTIME.block_on(async { agent.run("Go.").await }).unwrap();
    for result in testing::results(agent.journal(), &outcome.run).unwrap() {
        assert!(!result.text.starts_with("The tool crashed"), "{}", result.text);
    }
}

/// Serves `body` as a model's reply.
async fn stream(provider: &str, body: &[u8]) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base_url = Some(format!("http://{}", listener.local_addr().unwrap()));
    let connection = Connection { base_url, key: Some("none".into()), ..Connection::default() };
    let model = Provider::find(provider).unwrap().connect("fuzzed", connection).unwrap();
    let agent = Agent::builder(model).limits(Limits { steps: 1, retries: 0, ..Limits::default() }).build().unwrap();
    let serve = async {
        while let Ok((mut client, _)) = listener.accept().await {
            let _ = client.read(&mut [0; 4096]).await;
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
            let _ = client.write_all(&[head.as_bytes(), body].concat()).await;
            let _ = client.shutdown().await;
            let _ = client.read_to_end(&mut Vec::new()).await;
        }
    };
    tokio::select! {
        outcome = agent.run("Go.").into_future() => drop(outcome.unwrap()),
        () = serve => {}
    }
}
