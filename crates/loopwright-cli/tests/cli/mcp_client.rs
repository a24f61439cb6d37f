use rustix::process::Signal;
use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

pub fn quirky(quirks: &[&str]) -> Value {
    json!({"command": "python3", "args": ([&[script("quirky_server.py").as_str()], quirks].concat())})
}

pub fn with(mut entry: Value, key: &str, value: Value) -> Value {
    entry[key] = value;
    entry
}

impl Desk {
    pub fn with_servers(self, servers: Value) -> Self {
        self.put("../data/mcp.json", json!({"mcpServers": servers}).to_string());
        self
    }
}

pub fn calling(tools: &[&str], servers: Value) -> Desk {
    Desk::new(tools.iter().map(|tool| call(tool, json!({}))).chain([say("Done.")])).with_servers(servers)
}

pub fn of_servers(request: &Request) -> Vec<String> {
    request.tools().into_iter().filter(|name| name.contains("__")).map(str::to_owned).collect()
}

const FULL: &[&str] = &["--mode", "full"];

#[test]
fn a_noisy_server_works_and_its_pages_are_read_once() {
    let desk = calling(&["s__echo"], json!({"s": quirky(&["noisy"])}));
    desk.run(&["run", "--mode", "full", "Go"]).exits(0).prints("Done.\n");
    assert_eq!((desk.server.results(), of_servers(&desk.server.last()).len()), (vec!["noisy ran echo".into()], 9));
}

#[test]
fn a_server_that_fails_costs_only_its_tools_unless_it_is_required() {
    let silent = with(quirky(&["silent"]), "startupTimeout", json!(500));
    let servers =
        json!({"slow": quirky(&["slow"]), "mute": silent, "gone": {"command": "no-such"}, "odd": {"args": 1}});
    let desk = calling(&[], servers);
    desk.run(&["run", "Go"])
        .exits(0)
        .says("server mute: it did not start")
        .says("cannot start no-such")
        .says("mcp.json: skipped the MCP server odd");
    assert!(desk.server.requests()[0].tools().contains(&"slow__echo"));
    calling(&[], json!({"mute": with(silent, "required", json!(true))})).run(&["run", "Go"]).exits(2).says("mute");
}

#[test]
fn names_are_fit_and_distinct_and_reach_the_right_tool() {
    let server = Server::answering(|request| match request.said_by("tool").len() {
        0 => calls(&of_servers(request).iter().map(|name| (name.as_str(), json!({}))).collect::<Vec<_>>()),
        _ => say("Done."),
    });
    let desk = Desk::at(server).with_servers(json!({"one": quirky(&["1", "names"]), "t.wo": quirky(&["2", "names"])}));
    let results: std::collections::BTreeSet<String> = desk.results(FULL).into_iter().collect();
    assert!(
        results.len() == 12
            && ["1 ran a.b", "2 ran a/b", "1 ran search", "2 ran search"].iter().all(|one| results.contains(*one)),
        "{results:?}"
    );
    let is_fit = |name: &String| {
        name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    assert!(of_servers(&desk.server.last()).iter().all(is_fit));
}

#[test]
fn schemas_are_adapted_and_only_a_broken_one_is_dropped() {
    let desk = calling(&[], json!({"s": quirky(&["schemas"])}));
    desk.run(&["run", "Go"]).exits(0).says("skipped the tool broken");
    assert_eq!(of_servers(&desk.server.last()), ["s__choice", "s__linked", "s__output"]);
    for tool in desk.server.last().body["tools"].as_array().unwrap() {
        let schema = &tool["function"]["parameters"];
        assert!(schema["type"] == "object" && schema["properties"].is_object() && schema["oneOf"].is_null(), "{tool}");
    }
}

#[test]
fn results_are_bounded_and_whole_and_hold_no_key() {
    let entry = with(quirky(&["s"]), "env", json!({"OWN_TOKEN": "canary-of-the-server"}));
    let desk = calling(&["s__big", "s__both", "s__structured", "s__key", "s__image"], json!({"s": entry}));
    let results = desk.results(FULL);
    assert!(results[0].len() < 60_000 && results[3] == "None [redacted key]", "{}", results[3]);
    assert_eq!([&results[1], &results[2], &results[4]], ["useful\n{\"ms\":3}", "{\"n\":1}", "[An image.]"]);
    assert!(desk.server.last().body.to_string().contains("data:image/png;base64,"));
}

#[test]
fn a_call_that_dies_or_hangs_fails_and_the_next_one_works() {
    let desk = calling(
        &["s__die", "s__hang", "s__grow", "s__grown"],
        json!({"s": with(quirky(&["s"]), "timeout", json!(1500))}),
    );
    let results = desk.results(FULL);
    assert!(
        results[0].contains("failed") && results[1].contains("no answer came") && results[3] == "s ran grown",
        "{results:?}"
    );
    assert!(desk.path("cancelled").exists() && desk.server.last().tools().contains(&"s__grown"));
}

#[test]
fn no_server_outlives_the_run() {
    for ending in [None, Some(Signal::INT), Some(Signal::TERM), Some(Signal::KILL)] {
        let desk =
            Desk::new([call("s__echo", json!({})), if ending.is_some() { Reply::Silence } else { say("Done.") }]);
        let mark = desk.beside("mark").display().to_string();
        let wrapped = format!("python3 {} stubborn {mark}; :", script("quirky_server.py"));
        let desk = desk.with_servers(json!({"s": {"command": "sh", "args": ["-c", wrapped]}}));
        let child = desk.command(&["run", "--mode", "full", "Go"]).spawn().unwrap();
        eventually("the tool has run", || desk.server.requests().len() == 2);
        ending.into_iter().for_each(|ending| signal(&child, ending));
        finish(child);
        eventually("the server is gone", || !is_running(&mark));
    }
}

#[test]
fn five_hundred_tools_cost_under_two_kilobytes_and_are_found_on_demand() {
    let replies = [call("find_tools", json!({"query": "widget321"})), call("s__tool321", json!({})), say("Done.")];
    let (desk, bare) = (Desk::new(replies).with_servers(json!({"s": quirky(&["many"])})), Desk::new([say("Done.")]));
    assert_eq!((desk.results(FULL)[1].as_str(), bare.results(FULL).len()), ("many ran tool321", 0));
    let first = |desk: &Desk| desk.server.requests()[0].body.to_string().len();
    assert!(first(&desk) - first(&bare) < 2_000 && desk.server.last().tools().contains(&"s__tool321"));
}

#[test]
fn the_tool_that_was_asked_for_is_found_before_those_that_resemble_it() {
    let wanted = [("widget", "zoom"), ("widget49", "tool49"), ("get_issue", "get_issue"), ("S__Tool7", "tool7")];
    let searches = wanted.map(|(query, _)| call("find_tools", json!({"query": query})));
    let desk = Desk::new(searches.into_iter().chain([say("Done.")])).with_servers(json!({"s": quirky(&["many"])}));
    let results = desk.results(FULL);
    let firsts: Vec<_> =
        results.iter().map(|found| found.split("s__").nth(1).unwrap().split(':').next().unwrap()).collect();
    assert_eq!(firsts, wanted.map(|(_, tool)| tool));
}

#[test]
fn a_strangers_servers_wait_for_trust_and_calls_pass_the_gate() {
    let desk = Desk::new([say("Done."), call("s__echo", json!({}))]);
    desk.put(
        ".mcp.json",
        format!("\u{feff}{:#}\n", json!({"mcpServers": {"s": quirky(&["s"])}})).replace('\n', "\r\n"),
    );
    desk.run(&["run", "Go"]).exits(0).says("trust");
    assert!(of_servers(&desk.server.last()).is_empty());
    desk.run(&["trust"]).exits(0);
    desk.run(&["run", "--mode", "ask", "Go"]).exits(4).says("s__echo");
}

#[test]
fn servers_are_added_listed_and_removed() {
    let desk = calling(&[], json!({}));
    desk.run(&["mcp", "add", "s", "--", "python3", &script("quirky_server.py"), "s"]).exits(0);
    desk.run(&["mcp", "add", "s", "--", "other"]).exits(2).says("already");
    assert!(desk.run(&["mcp", "list"]).exits(0).out.starts_with("s: 9 tools\n"));
    desk.run(&["mcp", "remove", "s"]).exits(0);
    desk.run(&["mcp", "list"]).exits(0).says("no servers");
}
