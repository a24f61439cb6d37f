use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

/// A client on stdio. Dropping it ends the agent.
pub struct Editor {
    agent: Child,
    output: BufReader<ChildStdout>,
    session: Value,
    /// The response that opened the session.
    opened: Value,
    requests: u64,
    pub updates: Vec<Value>,
    /// The titles of the calls that it was asked about. It refuses each.
    questions: Vec<String>,
    /// Its open files' text, by name.
    buffers: HashMap<String, String>,
}

impl Editor {
    /// Opens a new session, or loads a stored one.
    pub fn open(desk: &Desk, options: &[&str], stored: Option<&Value>) -> Self {
        Self::offering(json!({}), desk, desk.command(&["acp"]).args(options), stored)
    }

    fn offering(files: Value, desk: &Desk, command: &mut Command, stored: Option<&Value>) -> Self {
        let mut agent = command.stdin(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(agent.stdout.take().unwrap());
        let (session, opened, requests, updates, questions, buffers) = Default::default();
        let mut editor = Self { agent, output, session, opened, requests, updates, questions, buffers };
        editor.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {"fs": files}}));
        let method = if stored.is_some() { "session/load" } else { "session/new" };
        editor.opened = editor.request(method, json!({"cwd": desk.path(""), "mcpServers": [], "sessionId": stored}));
        editor.session = stored.unwrap_or(&editor.opened["sessionId"]).clone();
        editor
    }

    pub fn prompt(&mut self, text: &str) {
        assert_eq!(self.stop_reason_of(text), "end_turn");
    }

    fn stop_reason_of(&mut self, text: &str) -> Value {
        let turn = self.begin(text);
        self.response(turn)["result"]["stopReason"].clone()
    }

    fn begin(&mut self, text: &str) -> u64 {
        self.send("session/prompt", json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}))
    }

    fn pick(&mut self, option: &str, value: &str) -> Value {
        let choice = json!({"sessionId": self.session, "configId": option, "value": value});
        let id = self.send("session/set_config_option", choice);
        self.response(id)
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let response = self.response(id);
        response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests
    }

    fn write(&self, message: Value) {
        writeln!(self.agent.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn response(&mut self, id: u64) -> Value {
        loop {
            let line = (&mut self.output).lines().next().expect("the agent ended without a response");
            let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
            let params = &message["params"];
            let path = params["path"].as_str().unwrap_or_default();
            let name = path.rsplit('/').next().unwrap().to_owned();
            let result = match message["method"].as_str() {
                None if message["id"] == id => return message,
                Some("session/update") => {
                    self.updates.push(params["update"].clone());
                    continue;
                }
                Some("session/request_permission") => {
                    self.questions.push(params["toolCall"]["title"].as_str().unwrap().to_owned());
                    json!({"outcome": {"outcome": "selected", "optionId": "reject_once"}})
                }
                Some("fs/read_text_file") => {
                    json!({"content": self.buffers.entry(name).or_insert_with(|| std::fs::read_to_string(path).unwrap())})
                }
                Some("fs/write_text_file") => {
                    self.buffers.insert(name, params["content"].as_str().unwrap().to_owned());
                    json!({})
                }
                _ => panic!("{message}"),
            };
            self.write(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
        }
    }

    fn latest(&self, kind: &str) -> &Value {
        self.updates.iter().rfind(|update| update["sessionUpdate"] == kind).unwrap()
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

const HOLD: &str = "touch held; until [ -e go ]; do sleep 0.02; done";

/// Picks `mode` while the command [`HOLD`] runs, and lets the turn finish.
fn switched_in_mid_turn(desk: &Desk, options: &[&str], mode: &str) -> Editor {
    let mut editor = Editor::open(desk, options, None);
    let turn = editor.begin("Go");
    eventually("the command runs", || desk.path("held").exists());
    assert_eq!(editor.pick("mode", mode)["result"]["configOptions"][0]["currentValue"], mode);
    desk.put("go", "");
    assert_eq!(editor.response(turn)["result"]["stopReason"], "end_turn");
    assert_eq!(editor.latest("current_mode_update")["currentModeId"], mode);
    editor
}

fn write(name: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": name, "content": "x"}))
}

#[test]
fn read_only_holds_at_once_for_calls_that_were_checked_already_and_for_sub_agents() {
    let held = || calls(&[("bash", json!({"command": HOLD})), write("checked.txt")]);
    let later = || calls(&[write("later.txt"), ("bash", json!({"command": "touch by_a_command.txt"}))]);
    let delegated = vec![call("delegate", json!({"task": "Help."})), held(), later(), say("Helped."), later()];
    for replies in [vec![held(), later()], delegated] {
        let desk = Desk::new(replies.into_iter().chain([say("Done.")]));
        let editor = switched_in_mid_turn(&desk, &[], "plan");
        for name in ["checked.txt", "later.txt", "by_a_command.txt"] {
            assert!(!desk.path(name).exists(), "{name}");
        }
        assert!(desk.server.last().body.to_string().contains("Mode: plan"));
        let loaded = Editor::open(&desk, &[], Some(&editor.session));
        assert_eq!(loaded.opened["modes"]["currentModeId"], "plan");
    }
}

#[test]
fn after_a_switch_to_ask_nothing_changes_unasked_and_after_one_to_auto_nothing_is_asked() {
    let replies =
        || [calls(&[("bash", json!({"command": HOLD})), write("a.txt")]), calls(&[write("b.txt")]), say("Done.")];
    let desk = Desk::new(replies());
    let editor = switched_in_mid_turn(&desk, &[], "ask");
    assert!(!desk.path("a.txt").exists() && !desk.path("b.txt").exists());
    assert!(editor.questions.last().unwrap().contains("b.txt"));

    let desk = Desk::new([bash(HOLD), calls(&[write("b.txt")]), say("Done.")]);
    let editor = switched_in_mid_turn(&desk, &["--mode", "ask", "--allow", "bash"], "auto");
    assert_eq!((desk.get("b.txt").as_str(), editor.questions.len()), ("x", 0));
}

#[test]
fn the_model_and_the_effort_are_picked_and_kept_with_the_run() {
    let desk = Desk::new([say("Done.")]);
    let mut command = desk.command(&["acp"]);
    let mut editor =
        Editor::offering(json!({}), &desk, command.env("ANTHROPIC_API_KEY", "a-key-that-is-never-sent"), None);
    let models = editor.opened["configOptions"][1].clone();
    assert_eq!([&models["category"], &models["currentValue"]], ["model", "openai-chat:scripted"]);
    assert!(models["options"].to_string().contains("anthropic:claude") && !models.to_string().contains("gemini:"));

    assert!(editor.pick("model", "nobody:none")["error"]["message"].as_str().unwrap().contains("nobody"));
    assert!(editor.pick("colour", "red")["error"].is_object());
    editor.pick("model", "openai-chat:other");
    editor.pick("effort", "low");
    editor.prompt("Go");
    let sent = desk.server.last().body;
    assert_eq!([&sent["model"], &sent["reasoning_effort"]], ["other", "low"]);
    editor.pick("effort", "default");
    editor.prompt("Again");
    assert_eq!(desk.server.last().body["reasoning_effort"], Value::Null);
}

#[test]
fn commands_and_skills_are_offered_and_run() {
    let desk = Desk::new([say("One."), say("A summary."), say("Two.")]);
    desk.put(".agents/skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nSay hello twice.");
    let mut editor = Editor::open(&desk, &[], None);
    editor.prompt("/greet");
    assert!(desk.server.last().said_by("user")[0].contains("Say hello twice."));
    let offered = editor.latest("available_commands_update")["availableCommands"].to_string();
    assert!(["compact", "retry", "review", "greet"].iter().all(|name| offered.contains(name)), "{offered}");
    editor.prompt("/compact keep the dates");
    assert!(desk.server.last().body.to_string().contains("keep the dates"));
    assert!(editor.latest("agent_message_chunk").to_string().contains("is summarised"));
    editor.prompt("More");
    assert!(desk.server.last().said_by("user")[0].contains("A summary."));
}

#[test]
fn a_skill_takes_the_place_of_a_command() {
    let desk = Desk::new([say("Done.")]);
    desk.put(".claude/commands/retry.md", "Run the flaky tests again.");
    let mut editor = Editor::open(&desk, &[], None);
    editor.prompt("/retry");
    assert!(desk.server.last().said_by("user")[0].contains("flaky tests"));
    assert_eq!(editor.latest("available_commands_update").to_string().matches("\"retry\"").count(), 1);
}

#[test]
fn a_result_stays_text_in_the_editors_markdown() {
    let desk = Desk::new([call("read_file", json!({"path": "a.md"})), say("Done.")]);
    desk.put("a.md", "````\n# Not a heading");
    let mut editor = Editor::open(&desk, &[], None);
    editor.prompt("Go");
    let shown = editor.latest("tool_call_update")["content"][0]["content"]["text"].as_str().unwrap();
    assert!(shown.starts_with("`````\n") && shown.ends_with("heading\n`````"), "{shown}");
}

#[test]
fn a_refusal_is_a_stop_reason_and_its_prompt_leaves_the_conversation() {
    let refusal = || Reply::Delta(json!({"refusal": "I cannot help with that."}));
    let desk = Desk::new([refusal(), say("One."), refusal(), say("Two.")]);
    let mut editor = Editor::open(&desk, &[], None);
    for (prompt, reason) in [("Bad", "refusal"), ("First", "end_turn"), ("Worse", "refusal"), ("Second", "end_turn")] {
        assert_eq!(editor.stop_reason_of(prompt), reason);
    }
    assert_eq!(desk.server.last().said_by("user"), ["First", "Second"]);
}

fn edit(old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({"path": "a.txt", "old": old, "new": new}))
}

#[test]
fn unsaved_text_is_read_and_edited_and_the_file_keeps_its_line_ends() {
    let read = call("read_file", json!({"path": "a.txt"}));
    let desk = Desk::new([read, calls(&[edit("one", "1"), edit("two", "2")]), say("Done.")]);
    desk.put("a.txt", "\u{feff}one\r\n");
    let files = json!({"readTextFile": true, "writeTextFile": true});
    let mut editor = Editor::offering(files, &desk, &mut desk.command(&["acp"]), None);
    editor.buffers.insert("a.txt".into(), "one\ntwo\nunsaved\n".into());
    editor.prompt("Go");
    assert!(desk.server.results()[0].contains("3\tunsaved"));
    assert_eq!(desk.get("a.txt"), "\u{feff}1\r\n2\r\nunsaved\r\n");
    assert_eq!(editor.buffers["a.txt"].replace('\r', ""), "1\n2\nunsaved\n");
}

#[test]
fn an_editor_that_only_reads_loses_neither_unsaved_text_nor_edits_that_it_has_not_reloaded() {
    let desk =
        Desk::new([calls(&[edit("one", "1"), edit("two", "2")]), say("Done."), calls(&[edit("1", "I")]), say("No.")]);
    desk.put("a.txt", "one\ntwo\n");
    let mut editor = Editor::offering(json!({"readTextFile": true}), &desk, &mut desk.command(&["acp"]), None);
    editor.prompt("Go");
    assert_eq!(desk.get("a.txt"), "1\n2\n");

    editor.buffers.insert("a.txt".into(), "1\n2\nunsaved\n".into());
    editor.prompt("Again");
    assert!(desk.server.results()[2].contains("Ask the user to save it"));
    assert_eq!(desk.get("a.txt"), "1\n2\n");
}
