//! An agent with the built-in tools, in a scratch workspace, whose model makes the calls that a test names.

use std::path::PathBuf;

use loopwright::testing::{self, Scripted};
use loopwright::{Agent, AgentBuilder, CallStatus, Mode, Policy, Tool, ToolResult, tools};
use serde_json::Value;
use tempfile::TempDir;

/// A tool's name and arguments.
pub type Call = (&'static str, Value);

/// The result of one call.
pub struct Outcome(pub ToolResult);

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.0.status, CallStatus::Ok, "{}", self.0.text);
        self.0.text
    }

    #[track_caller]
    pub fn failure(self) -> String {
        assert_ne!(self.0.status, CallStatus::Ok, "{}", self.0.text);
        self.0.text
    }
}

type Adjustment = Box<dyn Fn(AgentBuilder) -> AgentBuilder>;

pub struct Bench {
    workspace: TempDir,
    tools: fn() -> Vec<Tool>,
    adjustments: Vec<Adjustment>,
}

impl Bench {
    pub fn new() -> Self {
        Self { workspace: TempDir::new().unwrap(), tools: tools::standard, adjustments: Vec::new() }
    }

    /// With the tools for a small model.
    pub fn small() -> Self {
        Self { tools: tools::small, ..Self::new() }
    }

    /// Changes how each agent is built.
    pub fn with(mut self, adjust: impl Fn(AgentBuilder) -> AgentBuilder + 'static) -> Self {
        self.adjustments.push(Box::new(adjust));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.workspace.path().join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn get(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// One call, in a run of its own.
    pub async fn call(&self, tool: &'static str, arguments: Value) -> Outcome {
        self.last([(tool, arguments)]).await
    }

    /// The last result of a run with one call in each step.
    pub async fn last(&self, calls: impl IntoIterator<Item = Call>) -> Outcome {
        self.steps(calls.into_iter().map(|call| vec![call])).await
    }

    /// The last result of a run with these calls in each step.
    pub async fn steps(&self, steps: impl IntoIterator<Item = Vec<Call>>) -> Outcome {
        self.run_until(steps, std::future::pending()).await
    }

    /// As [`steps`](Self::steps), but the task is cancelled once `stop` is ready.
    pub async fn run_until(
        &self,
        steps: impl IntoIterator<Item = Vec<Call>>,
        stop: impl Future<Output = ()>,
    ) -> Outcome {
        let model = steps.into_iter().fold(Scripted::new(), Scripted::calls).say("Done.");
        let builder = Agent::builder(model).workspace(self.workspace.path()).tools((self.tools)());
        let builder = builder.policy(Policy::new(Mode::Full)).context_window(1_000_000_000);
        let agent = self.adjustments.iter().fold(builder, |builder, adjust| adjust(builder)).build().unwrap();

        let task = agent.run("Go.");
        let canceller = task.canceller();
        let cancelling = async {
            stop.await;
            canceller.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = task => outcome.unwrap(),
            never = cancelling => never,
        };
        Outcome(testing::results(agent.journal(), &outcome.run).unwrap().pop().unwrap())
    }
}

/// Waits for something that another process does.
#[cfg(unix)]
pub async fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    use std::time::{Duration, Instant};

    let deadline = Instant::now() + Duration::from_secs(30);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// `text` as UTF-16 with a byte-order mark.
pub fn utf16(text: &str, little_endian: bool) -> Vec<u8> {
    let to_bytes = if little_endian { u16::to_le_bytes } else { u16::to_be_bytes };
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}
