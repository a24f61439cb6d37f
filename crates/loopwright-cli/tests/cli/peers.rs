//! Other people's servers and clients. `.ci/run` installs them.

use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn sdk_server(port: u16, transport: &str) -> Serving {
    let mut command = std::process::Command::new("sh");
    command.args([
        "-c",
        "echo; exec python3 \"$@\" > /dev/null 2>&1",
        "-",
        &script("sdk_server.py"),
        &port.to_string(),
        transport,
    ]);
    let serving = Serving::start(command.stdout(std::process::Stdio::piped()));
    eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    serving
}

#[test]
#[ignore = "needs the reference servers and the Python SDK"]
fn a_real_servers_instructions_and_questions_arrive_over_each_transport() {
    let (new, old) = (free_port(), free_port());
    let _serving = (sdk_server(new, "http"), sdk_server(old, "sse"));
    for entry in [
        json!({"command": "python3", "args": [script("sdk_server.py")]}),
        json!({"url": format!("http://127.0.0.1:{new}/mcp")}),
        json!({"type": "sse", "url": format!("http://127.0.0.1:{old}/sse")}),
        json!({"type": "http", "url": format!("http://127.0.0.1:{old}/sse")}),
    ] {
        let desk = Desk::new([call("s__add_asked", json!({"a": 2})), say("Done.")]).with_servers(json!({"s": entry}));
        let mut terminal = crate::terminal::Terminal::start(desk.command(&["run", "--mode", "full", "Go"]));
        assert!(terminal.answer("Your answer", "40\n").contains("What shall I add?"));
        terminal.finish().exits(0);
        assert_eq!(desk.server.results(), ["42"], "{entry}");
        assert!(desk.server.last().said_by("system")[0].contains("Add only whole numbers."));
    }
}

#[test]
#[ignore = "needs the reference servers and the Python SDK"]
fn real_mcp_servers_give_tools_resources_prompts_and_progress() {
    let desk = Desk::new([
        call("every__echo", json!({"message": "hi"})),
        call("every__get-tiny-image", json!({})),
        call("every__trigger-long-running-operation", json!({"duration": 3, "steps": 6})),
        call("every__resources", json!({})),
        call("every__resources", json!({"uri": "demo://resource/dynamic/text/1"})),
        call("files__read_text_file", json!({"path": "a.txt"})),
        call("sums__add", json!({"a": 2, "b": 3})),
        say("Done."),
    ])
    .with_servers(json!({
        "every": {"command": "mcp-server-everything", "timeout": 2500},
        "files": {"command": "mcp-server-filesystem", "args": ["."]},
        "sums": {"command": "python3", "args": [script("sdk_server.py")]},
    }));
    desk.put("a.txt", "alpha");
    let results = desk.results(&["--mode", "full"]);
    for (result, text) in
        results.iter().zip(["Echo: hi", "[An image.]", "completed", "demo://", "Resource 1", "alpha", "5"])
    {
        assert!(result.contains(text), "{text}: {result}");
    }
    assert_eq!(results[5..], ["alpha", "5"]);
    desk.run(&["run", "/every:args-prompt Oslo"]).exits(0);
    assert!(desk.server.last().said_by("user")[0].contains("weather in Oslo"));
}

#[test]
#[ignore = "needs the reference servers and the Python SDK"]
fn an_http_server_that_restarts_is_found_again() {
    let port = free_port();
    let start = move || sdk_server(port, "http");
    let mut serving = Some(start());
    let model = Server::answering(move |request| match request.said_by("tool").len() {
        3 => {
            serving.take();
            say("Done.")
        }
        step => {
            if step == 1 {
                serving.take();
                serving = Some(start());
            }
            call("s__add", json!({"a": step, "b": 3}))
        }
    });
    let desk = Desk::at(model).with_servers(json!({"s": {"url": format!("http://127.0.0.1:{port}/mcp")}}));
    let results = desk.results(&["--mode", "full"]);
    assert_eq!([&results[0], &results[2]], ["3", "5"]);
}

fn driven_by(name: &str, desk: &Desk, arguments: &[&str]) {
    let mut command = through(&["python3", &script(name)], &desk.command(arguments));
    command.done().exits(0);
}

#[test]
#[ignore = "needs the Python SDK"]
fn the_official_mcp_client_calls_our_server() {
    driven_by("sdk_client.py", &Desk::running(&[]), &["mcp", "serve"]);
}

#[test]
#[ignore = "needs the Python ACP client"]
fn the_official_acp_client_drives_a_task() {
    let desk = Desk::new([
        call("update_plan", json!({"items": [{"text": "Write", "status": "pending"}]})),
        call("write_file", json!({"path": "a.txt", "content": "alpha\n"})),
        say("Written."),
        bash("touch started; sleep 600"),
        say("Again."),
    ]);
    driven_by("editor.py", &desk, &["acp", "--mode", "ask", "--allow", "bash"]);
    assert_eq!(desk.get("a.txt"), "alpha\n");
}

#[test]
#[ignore = "needs the OpenTelemetry protobuf classes"]
fn a_receiver_decodes_the_spans_which_hold_no_content_unless_asked() {
    let desk =
        Desk::new([call("delegate", json!({"task": "private-task"})), bash("echo private-output"), say("Done.")]);
    let collector = Serving::start(desk.program("python3").arg(script("collector.py")));
    let run = || {
        let mut command = desk.command(&["run", "private-prompt"]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.line);
        command
    };
    run().done().exits(0);
    let text = desk.get("spans.jsonl");
    let spans: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let parent = |span: &Value| spans.iter().find(|other| other["spanId"] == span["parentSpanId"]);
    let shell = spans.iter().find(|span| span["name"] == "execute_tool bash");
    let names: Vec<&Value> = std::iter::successors(shell, |span| parent(span)).map(|span| &span["name"]).collect();
    assert_eq!(names, ["execute_tool bash", "invoke_agent helper-1", "invoke_agent loopwright"]);
    let time = |span: &Value, end: &str| span[format!("{end}TimeUnixNano")].as_str().unwrap().parse::<u64>().unwrap();
    for span in spans.iter().filter(|span| span["name"] != "invoke_agent loopwright") {
        let task = parent(span).unwrap();
        assert!(task["name"].as_str().unwrap().starts_with("invoke_agent") && task["traceId"] == span["traceId"]);
        assert!(time(task, "start") <= time(span, "start") && time(span, "end") <= time(task, "end"), "{span}");
    }
    assert_eq!(spans.iter().filter(|span| span["name"] == "chat scripted").count(), 4);
    assert!(text.contains("gen_ai.usage.input_tokens") && !text.contains("private-"));

    run().env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true").done().exits(0);
    assert!(desk.get("spans.jsonl").contains("private-prompt"));
}

#[test]
#[ignore = "needs the OpenTelemetry protobuf classes"]
fn spans_join_the_callers_trace_and_have_the_recommended_fields() {
    let desk = Desk::new([error(503, "busy"), bash("true"), say("Done.")]);
    let collector = Serving::start(desk.program("python3").arg(script("collector.py")));
    let spans_under = |traceparent: &str| -> Vec<Value> {
        desk.put("spans.jsonl", "");
        let mut command = desk.command(&["run", "Go", "--temperature", "0.5", "--max-output-tokens", "900", "--json"]);
        let ran = command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.line).env("TRACEPARENT", traceparent).done();
        assert!(ran.exits(0).lines().iter().all(|line| line["type"] != "exchange"));
        desk.get("spans.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    // The receiver writes ids in base64.
    let spans = spans_under(&format!("00-{}-{}-01", "11".repeat(16), "22".repeat(8)));
    assert!(spans.len() == 5 && spans.iter().all(|span| span["traceId"] == "EREREREREREREREREREREQ=="));
    assert_eq!(spans[4]["parentSpanId"], "IiIiIiIiIiI=");
    let field = |span: usize, key: &str| {
        let found = spans[span]["attributes"].as_array().unwrap().iter().find(|field| field["key"] == key);
        found.unwrap_or_else(|| panic!("no {key}"))["value"].as_object().unwrap().values().next().unwrap().clone()
    };
    for span in [0, 1] {
        assert_eq!([field(span, "server.address"), field(span, "gen_ai.request.max_tokens")], ["127.0.0.1", "900"]);
        assert_eq!(field(span, "gen_ai.request.temperature"), 0.5);
    }
    assert_eq!([field(1, "gen_ai.response.id"), field(1, "gen_ai.response.model")], ["reply-1", "scripted-v2"]);
    assert!(field(2, "gen_ai.tool.description").is_string());

    assert_eq!(spans_under(&format!("00-{}-{}-00", "11".repeat(16), "22".repeat(8))), [] as [Value; 0]);
    assert_eq!(spans_under("malformed")[1]["parentSpanId"], Value::Null);
}

#[test]
fn a_collector_that_never_answers_does_not_fail_or_hold_a_run() {
    let collector = Server::answering(|_| Reply::Silence);
    let desk = Desk::running(&[]);
    desk.command(&["run", "Go"])
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url())
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "900000")
        .done()
        .exits(0)
        .prints("Done.\n");
    eventually("it was sent spans", || !collector.requests().is_empty());
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn requests_signatures_and_sign_ins_pass_the_vendors_own_checks() {
    let desk = Desk::new([say("Unused.")]);
    let mut pytest = desk.program("python3");
    pytest.args(["-B", "-m", "pytest", "--quiet", "-p", "no:cacheprovider", &script("vendors")]);
    pytest.env("LOOPWRIGHT_BIN", desk.bare(&[]).get_program()).done().exits(0);
}
