use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

/// A client that sends one request at a time. Dropping it ends the agent.
pub struct Editor {
    agent: Child,
    output: BufReader<ChildStdout>,
    session: Value,
    pub updates: Vec<Value>,
}

impl Editor {
    /// Opens a new session, or loads a stored one.
    pub fn open(desk: &Desk, options: &[&str], stored: Option<&Value>) -> Self {
        let mut agent = desk.command(&["acp"]).args(options).stdin(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(agent.stdout.take().unwrap());
        let mut editor = Self { agent, output, session: Value::Null, updates: Vec::new() };
        editor.request("initialize", json!({"protocolVersion": 1}));
        let method = if stored.is_some() { "session/load" } else { "session/new" };
        let opened = editor.request(method, json!({"cwd": desk.path(""), "mcpServers": [], "sessionId": stored}));
        editor.session = stored.unwrap_or(&opened["sessionId"]).clone();
        editor
    }

    pub fn prompt(&mut self, text: &str) {
        let prompt = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        assert_eq!(self.request("session/prompt", prompt)["stopReason"], "end_turn");
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(self.agent.stdin.as_ref().unwrap(), "{request}").unwrap();
        for line in (&mut self.output).lines() {
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if message["method"] != "session/update" {
                return message.get("result").unwrap_or_else(|| panic!("{message}")).clone();
            }
            self.updates.push(message["params"]["update"].clone());
        }
        panic!("the agent ended without a response");
    }

    fn dollars(&self) -> f64 {
        self.updates.iter().rev().find_map(|update| update["cost"]["amount"].as_f64()).unwrap()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.agent.stdin.take());
        let _ = self.agent.wait();
    }
}

#[test]
fn the_cost_adds_up_over_prompts_sub_agents_and_a_loaded_session() {
    let desk = Desk::new([say("One."), call("delegate", json!({"task": "Help."})), say("Done.")]);
    // Each reply costs a dollar.
    let options = ["--price", "scripted=1000,0"];
    let mut editor = Editor::open(&desk, &options, None);
    editor.prompt("First");
    assert_eq!(editor.dollars(), 1.0);
    editor.prompt("Second");
    assert_eq!(editor.dollars(), 4.0);

    let mut editor = Editor::open(&desk, &options, Some(&editor.session));
    assert_eq!(editor.dollars(), 4.0);
    editor.prompt("Third");
    assert_eq!(editor.dollars(), 5.0);
}
