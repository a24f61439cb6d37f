//! The bill for a task of 300 steps at list prices, from a server that caches prefixes as the vendors do.
//! `LOOPWRIGHT_BASELINE` can name another build of the command to compare with.

use std::process::{Command, Stdio};
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use loopwright::model::{Connection, Price, Provider};
use parking_lot::Mutex;
use serde_json::{Value, json};

const STEPS: usize = 300;
const BYTES_PER_TOKEN: usize = 4;
const OUTPUT_TOKENS: usize = 150;

#[derive(Default)]
struct Meter {
    /// The last request: its tools, then each message.
    cached: Vec<String>,
    /// The bytes of the first request.
    fixed: usize,
    steps: usize,
    tokens_read: usize,
    tokens_written: usize,
    rewrites: usize,
}

impl Meter {
    fn reply(&mut self, request: &Value) -> String {
        let messages = request["messages"].as_array().unwrap().iter();
        let blocks: Vec<String> = [&request["tools"]].into_iter().chain(messages).map(Value::to_string).collect();
        let shared = blocks.iter().zip(&self.cached).take_while(|(new, old)| new == old).count();
        let bytes = |blocks: &[String]| blocks.iter().map(String::len).sum::<usize>();
        let (read, all) = (bytes(&blocks[..shared]) / BYTES_PER_TOKEN, bytes(&blocks) / BYTES_PER_TOKEN);
        self.rewrites += usize::from(shared < self.cached.len());
        (self.tokens_read, self.tokens_written) = (self.tokens_read + read, self.tokens_written + all - read);
        self.fixed = if self.steps == 0 { bytes(&blocks) } else { self.fixed };
        self.cached = blocks;

        let delta = if request["tools"].is_null() { json!({"content": "Files were read."}) } else { self.next_step() };
        let usage = json!({
            "prompt_tokens": all, "completion_tokens": OUTPUT_TOKENS, "prompt_tokens_details": {"cached_tokens": read},
        });
        let chunk = json!({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage});
        format!("data: {chunk}\n\ndata: [DONE]\n\n")
    }

    /// Of five steps, three read a file, one runs a command and one writes a note.
    fn next_step(&mut self) -> Value {
        self.steps += 1;
        let (name, arguments) = match self.steps % 5 {
            _ if self.steps > STEPS => return json!({"content": "Done."}),
            3 => ("bash", json!({"command": format!("cat {}.txt", self.steps)})),
            4 => ("write_file", json!({"path": format!("{}.md", self.steps), "content": "A finding.\n".repeat(40)})),
            _ => ("read_file", json!({"path": format!("{}.txt", self.steps)})),
        };
        let call = json!({"index": 0, "function": {"name": name, "arguments": arguments.to_string()}});
        json!({"content": "That is clear, so on to the next one.", "tool_calls": [call]})
    }

    fn dollars(&self, price: Price) -> f64 {
        let written = self.tokens_written as f64 * price.cache_write.max(price.input);
        (written + self.tokens_read as f64 * price.cache_read + (self.steps * OUTPUT_TOKENS) as f64 * price.output)
            / 1e6
    }
}

/// What the server metered, and how many compactions the run announced.
async fn run(program: &str, model: &str) -> (Meter, usize) {
    let (meter, listener) = (Arc::new(Mutex::default()), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (url, served) = (format!("http://{}", listener.local_addr().unwrap()), meter.clone());
    let answer = async move |axum::Json(request)| {
        ([(CONTENT_TYPE, "text/event-stream")], Meter::reply(&mut served.lock(), &request))
    };
    tokio::spawn(
        axum::serve(listener, Router::new().fallback(answer).layer(DefaultBodyLimit::disable())).into_future(),
    );

    let (home, work, mut random) =
        (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    for file in 1..=STEPS {
        let lines = (0..random.usize(25..400)).map(|line| format!("    let value_{file}_{line} = compute(input);\n"));
        std::fs::write(work.path().join(format!("{file}.txt")), lines.collect::<String>()).unwrap();
    }
    let mut command = Command::new(program);
    command.args([
        "run",
        "Review it.",
        "--json",
        "--max-steps=400",
        "--max-cost=999",
        "--on-ask=pause",
        "--model",
        model,
    ]);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home.path()).env("OPENAI_BASE_URL", url);
    let output = command.current_dir(work.path()).stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let events = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let compactions = events.filter(|event| event["verdict"] == "compact").count();
    (std::mem::take(&mut meter.lock()), compactions)
}

pub async fn measure() {
    for name in ["claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-4-5"] {
        let listed = Provider::find("openai-chat")
            .unwrap()
            .connect(name, Connection { key: Some("unused".into()), ..Connection::default() });
        let (model, price) = (format!("openai-chat:{name}"), listed.unwrap().profile().await.price.unwrap());
        let (meter, compactions) = run(env!("CARGO_BIN_EXE_loopwright"), &model).await;
        println!(
            "bill: {name} costs ${:.2}; the prefix changes {} times, at {compactions} compactions; the first request has {} bytes",
            meter.dollars(price),
            meter.rewrites,
            meter.fixed
        );
        if let Ok(baseline) = std::env::var("LOOPWRIGHT_BASELINE") {
            let before = run(&baseline, &model).await.0.dollars(price);
            println!("bill: the baseline costs ${before:.2}, so that is {:.2} of it", meter.dollars(price) / before);
        }
    }
}
