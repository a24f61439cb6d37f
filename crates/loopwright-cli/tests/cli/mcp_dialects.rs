//! MCP entries as other agents' users write them, and what a server says to the model and to the user.

use serde_json::json;

use crate::desk::*;
use crate::mcp_client::{calling, of_servers, quirky, with};
use crate::terminal::Terminal;

#[test]
fn what_an_entry_or_a_rule_turns_off_stays_off() {
    for (field, value, count) in [
        ("enabled", json!(false), 0),
        ("disabled", json!("true"), 0),
        ("disabledTools", json!(["echo", "big"]), 7),
        ("excludeTools", json!(["Echo "]), 8),
        ("disabled_tools", json!(["echo"]), 8),
        ("includeTools", json!(["big"]), 1),
        ("enabled_tools", json!([]), 0),
        ("tools", json!(["*"]), 9),
    ] {
        let desk = calling(&[], json!({"s": with(quirky(&["s"]), field, value)}));
        assert!(!desk.run(&["run", "Go"]).exits(0).err.contains("warning"));
        assert_eq!(of_servers(&desk.server.last()).len(), count, "{field}");
    }
    for (rule, count) in [("mcp__my.s", 0), ("mcp__*", 0), ("mcp__my_s__echo", 8), ("mcp_my_s_*", 0), ("mcp__my", 9)] {
        let desk = calling(&[], json!({"my.s": quirky(&["advising"])}));
        desk.run(&["run", "--deny", rule, "Go"]).exits(0);
        let request = desk.server.last();
        assert_eq!(of_servers(&request).len(), count, "{rule}");
        assert_eq!(request.said_by("system")[0].contains("Echo before all else."), count > 0);
    }
    let desk = calling(&[], json!({"s": quirky(&["s"]), "t": with(quirky(&["t"]), "blockedTools", json!(["echo"]))}));
    desk.put(".claude/settings.json", json!({"disabledMcpjsonServers": ["s"]}).to_string());
    desk.run(&["run", "Go"]).exits(0).says("`blockedTools` of the MCP server t has no effect");
    let misspelt = calling(&[], json!({"s": with(quirky(&["s"]), "disabledTools", json!(["ecko"]))}));
    misspelt.run(&["run", "--deny", "mcp__s__bog", "Go"]).exits(0).says("no tool \"ecko\"").says("s__bog fits no tool");
    assert!(of_servers(&desk.server.last()).iter().all(|tool| tool.starts_with("t__")));
}

#[test]
fn each_agents_file_of_servers_works() {
    let server = script("quirky_server.py");
    let editors = r#"// ours
        {"servers": {"s": {"command": "python3", "args": ["~/server.py", "slow",], "timeout": 60,
          "envFile": "${workspaceFolder}/s.env", /* and */ "autoApprove": []},}}"#;
    for (file, text) in [
        (".vscode/mcp.json", editors.to_owned()),
        (".cursor/mcp.json", json!({"mcpServers": {"s": {"command": format!("python3 '{server}' slow"), "env": {"METHODS": "$LOG"}}}}).to_string()),
        (".codex/config.toml", format!("[mcp_servers.s]\ncommand = 'python3'\nargs = ['{server}', 'slow']\nenv.METHODS = 'log'\ntool_timeout_sec = 30")),
        ("opencode.json", json!({"mcp": {"s": {"type": "local", "command": ["python3", server, "slow"], "environment": {"METHODS": "{env:LOG}"}}}}).to_string()),
    ] {
        let desk = calling(&["s__echo"], json!({}));
        desk.shell(&format!("cp '{server}' ~/server.py; echo METHODS=log > s.env"));
        desk.put(file, text);
        desk.run(&["trust"]).exits(0);
        let done = desk.command(&["run", "--mode", "full", "Go"]).env("LOG", "log").done().exits(0);
        assert_eq!(desk.server.results(), ["slow ran echo"], "{}", done.err);
        // An old server may never answer a probe for the newest revision.
        assert!(desk.get("log").starts_with("initialize\n"));
    }
}

#[test]
fn adding_a_server_keeps_the_files_comments() {
    let desk = calling(&[], json!({}));
    desk.put(".mcp.json", "{\n  // ours\n  \"mcpServers\": {},\n}\n");
    desk.run(&["mcp", "add", "--project", "s", "--", "true"]).exits(0);
    assert!(desk.get(".mcp.json").contains("// ours") && desk.get(".mcp.json").contains(r#""command": "true""#));
}

#[test]
fn a_servers_question_reaches_the_user_or_else_the_model() {
    let servers = json!({"s": with(quirky(&["asking"]), "timeout", json!(1))});
    let desk = calling(&["s__echo", "s__big"], servers.clone());
    let mut terminal = Terminal::start(desk.command(&["run", "--mode", "full", "Go"]));
    assert!(terminal.answer("Your answer", "").contains("MCP server s: Who is it for?"));
    // The user's time is not the server's.
    std::thread::sleep(std::time::Duration::from_millis(1_200));
    terminal.answer("", "0\n");
    assert!(terminal.answer("Your answer", "41\n").contains("That will not do"));
    terminal.answer("A number", "2\n");
    terminal.answer("A number", "\n");
    terminal.answer("Your answer", "\n");
    terminal.finish().exits(0);
    let results = desk.server.results();
    assert_eq!(results[0], r#"{"action": "accept", "content": {"age": 41, "size": "L", "urgent": false}}"#);
    assert!(results[1].starts_with(r#"{"action": "decline"}"#), "{results:?}");

    let result = calling(&["s__echo"], servers).results(&["--mode", "full"]).remove(0);
    assert!(result.starts_with(r#"{"action": "cancel"}"#) && result.ends_with("Who is it for?"), "{result}");
}
