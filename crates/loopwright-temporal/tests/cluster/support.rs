//! A Temporal server, workers and a scripted model, all on loopback and in one scratch folder.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Json;
use loopwright_temporal::{Runs, Store};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const KEY: &str = "canary-1234567890";

/// Dropping it kills it.
pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Cluster {
    pub server: Option<Process>,
    pub model_url: String,
    /// When each request came, and its messages if they are few.
    pub requests: Arc<Mutex<Vec<(Instant, Value)>>>,
    port: u16,
    root: TempDir,
}

pub fn call(tool: &str, arguments: Value) -> Value {
    calls(&json!([[tool, arguments]]))
}

fn calls(each: &Value) -> Value {
    let call = |(index, call): (usize, &Value)| json!({"index": index, "function": {"name": call[0], "arguments": call[1].to_string()}});
    json!({"tool_calls": each.as_array().unwrap().iter().enumerate().map(call).collect::<Vec<_>>()})
}

pub fn bash(command: &str) -> Value {
    json!([["bash", {"command": command}]])
}

/// The prompt is a list of steps, each a list of `[TOOL, ARGUMENTS]`, or null for an answer. That is the last thing
/// that it was told.
pub fn obedient(messages: &[Value]) -> Value {
    let steps: Value = serde_json::from_str(messages[1]["content"].as_str().unwrap().lines().next().unwrap()).unwrap();
    match steps.get(messages.iter().filter(|message| message["role"] == "assistant").count()) {
        Some(step) if !step.is_null() => calls(step),
        _ => json!({"content": format!("<{}>", messages.last().unwrap()["content"].as_str().unwrap())}),
    }
}

impl Cluster {
    pub async fn start(model: fn(&[Value]) -> Value) -> Self {
        let (listener, requests) =
            (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let (model_url, log) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
        let reply = move |Json(request): Json<Value>| {
            let messages = request["messages"].as_array().unwrap();
            log.lock().unwrap().push((Instant::now(), json!((messages.len() < 50).then_some(messages))));
            let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
            let chunk = json!({"choices": [{"delta": model(messages), "finish_reason": "stop"}], "usage": usage});
            std::future::ready(([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n")))
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(reply)).into_future());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut cluster = Self { server: None, model_url, requests, port, root: TempDir::new().unwrap() };
        cluster.restart_the_server();
        cluster
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path("user"));
        command
            .env("TEMPORAL_ADDRESS", format!("127.0.0.1:{}", self.port))
            .current_dir(self.root.path())
            .stdin(Stdio::null());
        command
    }

    pub fn temporal(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.program("temporal").args(arguments).output().unwrap().stdout).unwrap()
    }

    pub fn restart_the_server(&mut self) {
        self.server = None;
        let mut server = self.program("temporal");
        server.args([
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "127.0.0.1",
            "--db-filename",
            "temporal.db",
            "--port",
            &self.port.to_string(),
        ]);
        // Only processes are killed here, so its database need not wait for the disk.
        server.args(["--sqlite-pragma", "journal_mode=wal", "--sqlite-pragma", "synchronous=off"]);
        // By default it looks for new tasks 20 times a second, and a step has four of them.
        server.args(["--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000"]);
        self.server = Some(Process(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()));
        eventually("the server answers", || {
            self.temporal(&["operator", "namespace", "describe", "-n", "default"]).contains("default")
        });
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_loopwright-temporal"));
        command.args(arguments).env("LOOPWRIGHT_STORE", self.path("store"));
        command
    }

    /// Its exit code, and all that it printed.
    pub fn run(&self, arguments: &[&str]) -> (i32, String) {
        let output = self.command(arguments).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[track_caller]
    pub fn does(&self, arguments: &[&str]) -> String {
        let (code, output) = self.run(arguments);
        assert_eq!(code, 0, "{output}");
        output
    }

    /// Waits for a run to rest with this status, and gives its text.
    #[track_caller]
    pub fn rests(&self, run: &str, status: &str) -> String {
        let output = self.run(&["status", run, "--wait"]).1;
        let progress: Value = serde_json::from_str(&output).expect(&output);
        assert_eq!(progress["status"], status, "{progress}");
        progress["text"].as_str().unwrap().to_owned()
    }

    pub fn submit(&self, run: &str, steps: Value) {
        self.does(&["submit", "--id", run, &steps.to_string()]);
    }

    pub fn worker(&self, folder: &str, options: &[&str]) -> Process {
        let mut command = self.command(&["worker", "--model", "openai-chat:scripted", "--folder", folder]);
        Process(
            command.args(options).env("OPENAI_BASE_URL", &self.model_url).env("OPENAI_API_KEY", KEY).spawn().unwrap(),
        )
    }

    /// Skips the `TEMPORAL_*` variables' address.
    pub async fn runs(&self) -> Runs {
        let store = Store::open(self.path("store").to_str().unwrap()).unwrap();
        Runs::connect(Some(&format!("http://127.0.0.1:{}", self.port)), "loopwright", store).await.unwrap()
    }

    pub fn asked(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
