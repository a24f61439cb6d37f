use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

#[test]
fn calls_pass_the_gate_side_by_side_and_stop_when_the_client_goes() {
    let desk = Desk::new([say("An answer.")]);
    let mark = format!("sleep 600.{}", desk.server.port);
    desk.put("a.txt", "alpha");
    let mut child = desk.command(&["mcp", "serve"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut send = |id: u32, method: &str, params: Value| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).unwrap();
    };
    let mut result = || serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()["result"].take();
    send(
        1,
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}),
    );
    assert_eq!(result()["serverInfo"]["name"], "loopwright");

    send(2, "tools/call", json!({"name": "bash", "arguments": {"command": mark}}));
    let calls = [
        ("read_file", json!({"path": "a.txt"}), false, "alpha"),
        ("edit_file", json!({"path": "a.txt", "old": "alpha", "new": "beta"}), false, "a.txt"),
        ("write_file", json!({"path": "../outside", "content": "x"}), true, "cannot ask"),
        ("run_task", json!({"task": "Go"}), false, "An answer."),
    ];
    for (id, (name, arguments, is_error, text)) in (3..).zip(calls) {
        send(id, "tools/call", json!({"name": name, "arguments": arguments}));
        let result = result();
        assert!(
            result["isError"] == is_error && result["content"][0]["text"].as_str().unwrap().contains(text),
            "{result}"
        );
    }
    eventually("the command runs", || is_running(&mark));
    drop(input);
    assert!(child.wait().unwrap().success() && desk.get("a.txt") == "beta" && !desk.beside("outside").exists());
    eventually("the command is gone", || !is_running(&mark));
}

#[test]
fn over_http_it_needs_its_token_and_serves_our_own_client() {
    let host = Desk::new([say("Done.")]);
    host.put("a.txt", "alpha");
    let serving = Serving::start(&mut host.command(&["mcp", "serve", "--http"]));
    let servers = serde_json::from_str::<Value>(&serving.line).unwrap()["mcpServers"].take();
    let (url, key) =
        (servers["loopwright"]["url"].as_str().unwrap(), &servers["loopwright"]["headers"]["Authorization"]);
    let key = format!("Authorization: {}", key.as_str().unwrap());
    let tries: [&[&str]; 4] =
        [&[], &["Authorization: Bearer x"], &[&key, "Host: example.com"], &[&key, "Origin: http://example.com"]];
    assert_eq!(tries.map(|headers| status_of(url, headers)), [401, 401, 403, 403]);

    let desk = Desk::new([call("loopwright__read_file", json!({"path": "a.txt"})), say("Done.")]).with_servers(servers);
    assert!(desk.results(&["--mode", "full"])[0].contains("alpha"));
}
