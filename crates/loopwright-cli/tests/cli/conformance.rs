//! The official MCP conformance suite, on every scenario of a capability that we offer.

use std::process::Command;
use std::time::Duration;

use loopwright::{Schema, Scope, Tool, ToolError, image, mcp};
use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

/// Parts of the names of the scenarios for capabilities that we do not offer.
const NOT_AS_A_CLIENT: &[&str] = &["elicitation"];
const NOT_AS_A_SERVER: &[&str] = &[
    "logging",
    "completion",
    "audio",
    "embedded-resource",
    "mixed-content",
    "sampling",
    "elicitation",
    "resource",
    "prompts",
    "input-required",
];

/// Single checks within other scenarios. The first two need a tool that asks something of the client, which ours never
/// do, and the rest need prompts and resources.
const UNTESTABLE: [&str; 4] =
    ["server-rejects-undeclared-capability", "missing-capability-http-400", "sep-2549-prompts", "sep-2549-resources"];

/// The suite's servers listen on every interface, so a test first starts itself again where there is only loopback.
fn has_run_in_a_private_network(test: &str) -> bool {
    if std::env::var_os("IN_A_PRIVATE_NETWORK").is_some() {
        return false;
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "-"]);
    again.arg(std::env::current_exe().unwrap()).args(["--ignored", "--nocapture", test]);
    assert!(again.env("IN_A_PRIVATE_NETWORK", "1").status().unwrap().success());
    true
}

/// Runs each scenario of `side` at its oldest and its newest revision.
fn passes(side: &str, left_out: &[&str], suite: impl Fn() -> Command) {
    let list = Command::new("conformance").args(["list", &format!("--{side}")]).done().out;
    let scenarios = list.lines().filter_map(|line| line.trim().strip_prefix("- ")?.strip_suffix(']')?.split_once(" ["));
    let offered = scenarios
        .filter(|(name, revisions)| *revisions != "extension" && !left_out.iter().any(|part| name.contains(part)));
    let (mut count, mut failed) = (0, Vec::new());
    for (name, revisions) in offered {
        let mut revisions: Vec<&str> = revisions.split(',').collect();
        revisions.drain(1..revisions.len().max(2) - 1);
        for revision in revisions {
            let done = suite().args(["--scenario", name, "--spec-version", revision]).done();
            let failures: Vec<&str> = done.out.lines().filter(|line| line.contains("FAILURE")).collect();
            let is_excused =
                !failures.is_empty() && failures.iter().all(|line| UNTESTABLE.iter().any(|check| line.contains(check)));
            if done.code != 0 && !is_excused {
                println!("== {name} {revision}\n{}\n{}", failures.join("\n"), done.err);
                failed.push(format!("{name} {revision}"));
            }
        }
        count += 1;
    }
    println!("{count} {side} scenarios");
    assert!(count > 10 && failed.is_empty(), "{failed:?}");
}

/// Makes the calls that the prompt holds, or else calls every tool of the server.
fn caller(request: &Request) -> Reply {
    let example = |schema: &Value| match schema["type"].as_str() {
        Some("number" | "integer") => json!(2),
        Some("boolean") => json!(true),
        _ => json!("text"),
    };
    let given: Vec<Value> = serde_json::from_str(request.said_by("user")[0]).unwrap();
    let mut wanted: Vec<(String, Value)> = given
        .iter()
        .map(|call| (format!("s__{}", call["name"].as_str().unwrap()), call["arguments"].clone()))
        .collect();
    for tool in
        request.body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]).filter(|_| given.is_empty())
    {
        let required = tool["parameters"]["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let arguments = required.map(|name| (name.to_owned(), example(&tool["parameters"]["properties"][name])));
        wanted.push((tool["name"].as_str().unwrap().to_owned(), Value::Object(arguments.collect())));
    }
    wanted.retain(|(name, _)| name.starts_with("s__"));
    match wanted.is_empty() || request.messages().len() > 2 {
        true => say("Done."),
        false => calls(&wanted.iter().map(|(name, arguments)| (name.as_str(), arguments.clone())).collect::<Vec<_>>()),
    }
}

#[test]
#[ignore = "needs the conformance suite"]
fn as_a_client() {
    if has_run_in_a_private_network("conformance::as_a_client") {
        return;
    }
    let desk = Desk::at(Server::answering(caller));
    let ours = desk.command(&[]);
    let client = format!("python3 {} {}", script("conformance_client.py"), ours.get_program().display());
    passes("client", NOT_AS_A_CLIENT, || {
        let mut suite = desk.program("conformance");
        suite.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?)))).args([
            "client",
            "--command",
            &client,
        ]);
        suite
    });
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

/// The tools that the suite expects.
fn fixtures() -> Vec<Tool> {
    let dot = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    let progress = async |_: Nothing, scope: Scope| {
        for done in [0, 50, 100] {
            scope.progress("working", done, 100);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok("Done.")
    };
    let with_schema = |name, schema| {
        Tool::with_schema(name, "Text.", Schema::new(schema).unwrap(), async |_: Value, _| Ok("Some text."))
    };
    let keywords = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "additionalProperties": false,
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
        "allOf": [{"anyOf": [{"required": ["name"]}, {"required": ["address"]}]}],
        "if": {"required": ["address"]}, "then": {"required": ["name"]}, "else": {"maxProperties": 1},
    });
    let tools = [
        with_schema("json_schema_2020_12_tool", keywords),
        with_schema(
            "with_a_header",
            json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}),
        ),
        Tool::new("test_simple_text", "Text.", async |_: Nothing| Ok("Some text.")),
        Tool::new("test_logging_tool", "Text.", async |_: Nothing| Ok("Some text.")),
        Tool::new("test_streaming_elicitation", "Text.", async |_: Nothing| Ok("Some text.")),
        Tool::new("test_error_handling", "Fails.", async |_: Nothing| Err::<(), _>(ToolError::new("It failed."))),
        Tool::scoped("test_tool_with_progress", "Progress.", progress),
        Tool::scoped("test_image_content", "An image.", move |_: Nothing, scope: Scope| async move {
            scope.show(image::from_base64(dot)?);
            Ok("A dot.")
        }),
    ];
    tools.into_iter().map(Tool::read_only).collect()
}

#[test]
#[ignore = "needs the conformance suite"]
fn as_a_server() {
    if has_run_in_a_private_network("conformance::as_a_server") {
        return;
    }
    let (desk, runtime) = (Desk::running(&[]), tokio::runtime::Runtime::new().unwrap());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    runtime.spawn(mcp::Server::new(fixtures()).unwrap().serve_http(listener, None));
    passes("server", NOT_AS_A_SERVER, || {
        let mut suite = desk.program("conformance");
        suite.args(["server", "--url", &url]);
        suite
    });
}
