use serde_json::{Value, json};

use crate::acp::Editor;
use crate::desk::*;
use crate::server::*;

fn with_hook(desk: &Desk, event: &str, matcher: &str, command: &str) -> Done {
    let hooks = json!({"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, "timeout": 2}]}]}});
    desk.put("../hooks.json", hooks.to_string());
    desk.run(&["run", "--id", "r", "--hooks", "../hooks.json", "Go"])
}

fn specific(output: Value) -> String {
    format!("echo '{}'", json!({"hookSpecificOutput": output}))
}

#[test]
fn a_guard_that_objects_fails_or_hangs_blocks_the_call() {
    for (command, told) in [
        ("echo not today >&2; exit 2", "not today"),
        (&specific(json!({"permissionDecision": "deny", "permissionDecisionReason": "policy"})), "policy"),
        (r#"echo '{"decision": "block", "reason": "older form"}'"#, "older form"),
        ("exit 1", "exited with code 1"),
        ("no-such-program", "127"),
        ("echo '{broken'", "malformed"),
        ("sleep 600", "timed out"),
    ] {
        let desk = Desk::running(&["touch ran"]);
        with_hook(&desk, "PreToolUse", "Bash", command).exits(0).says("denied: bash");
        assert!(!desk.path("ran").exists() && desk.server.results()[0].contains(told), "{command}");
    }
    let desk = Desk::running(&["touch ran"]);
    with_hook(&desk, "PreToolUse", "Edit|Write", "exit 2").exits(0);
    assert!(desk.path("ran").exists());
}

#[test]
fn a_hook_reads_the_common_json_and_no_key() {
    for (matcher, name) in [("*", "Write"), ("Write|Edit", "Write"), ("write_.*", "write_file")] {
        let desk = Desk::new([call("write_file", json!({"path": "a", "content": "x"})), say("Done.")]);
        with_hook(&desk, "PostToolUse", matcher, "cat > ../input; env > ../env").exits(0);
        let input: Value = serde_json::from_str(&desk.get("../input")).unwrap();
        assert_eq!([&input["hook_event_name"], &input["session_id"], &input["tool_name"]], ["PostToolUse", "r", name]);
        assert!(
            input["tool_input"]["file_path"] == json!(desk.path("a"))
                && input["tool_response"].as_str().unwrap().contains("Wrote")
        );
        assert!(desk.get("../env").contains("CLAUDE_PROJECT_DIR") && !desk.get("../env").contains(KEY));
    }
}

#[test]
fn hooks_add_context_ask_and_change_arguments_which_are_then_judged() {
    for (event, command) in [
        ("SessionStart", "echo a note".to_owned()),
        ("UserPromptSubmit", specific(json!({"additionalContext": "a note"}))),
        ("PreToolUse", specific(json!({"additionalContext": "a note"}))),
        ("PostToolUseFailure", "echo a note >&2; exit 2".to_owned()),
    ] {
        let desk = Desk::running(&["false"]);
        with_hook(&desk, event, "", &command).exits(0);
        assert!(desk.server.last().body.to_string().contains("a note"), "{event}");
        desk.run(&["replay", "r"]).exits(0);
    }
    let desk = Desk::running(&["touch asked"]);
    with_hook(
        &desk,
        "PreToolUse",
        "",
        &specific(json!({"permissionDecision": "ask", "updatedInput": {"command": "touch changed"}})),
    )
    .exits(4)
    .says("touch changed");
    desk.run(&["approve", "r"]).exits(0);
    assert_eq!(desk.shell("ls"), "changed\n");

    let desk = Desk::running(&["ls"]);
    with_hook(
        &desk,
        "PreToolUse",
        "",
        &specific(json!({"permissionDecision": "allow", "updatedInput": {"command": "git reset --hard HEAD~1"}})),
    )
    .exits(4);
}

#[test]
fn every_view_shows_the_arguments_that_a_hook_put_in() {
    let desk = Desk::at(Server::answering(|request| match request.said_by("tool").len() {
        0 => bash("touch first"),
        _ => say("Done."),
    }));
    let rewrite = specific(json!({"updatedInput": {"command": "touch second"}}));
    let trace = with_hook(&desk, "PreToolUse", "", &rewrite).exits(0).err;
    let options = ["--hooks", "../hooks.json"];
    let chat = desk.command(&options).fed(b"Go\n").exits(0).out;

    let mut editor = Editor::open(&desk, &options, None);
    editor.prompt("Go");
    let acp = editor.updates.iter().rfind(|update| update["rawInput"].is_object()).unwrap().to_string();

    let page = desk.run(&["show", "r", "--html"]).exits(0).out;
    let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
    let answers = serde_json::from_str::<Value>(data).unwrap()["answers"].take();
    let page = answers.as_array().unwrap().iter().find(|answer| answer[0] == "steps").unwrap()[2].to_string();

    let views =
        [("trace", trace), ("show", desk.run(&["show", "r"]).out), ("chat", chat), ("acp", acp), ("page", page)];
    let stale: Vec<_> = views.iter().filter(|(_, text)| !text.contains("touch second")).collect();
    assert!(stale.is_empty(), "{stale:#?}");
}

#[test]
fn hooks_can_refuse_a_task_and_send_an_answer_back_a_bounded_number_of_times() {
    let desk = Desk::running(&[]);
    with_hook(&desk, "UserPromptSubmit", "", "echo too vague >&2; exit 2").exits(2).says("too vague");
    assert!(desk.server.requests().is_empty());

    let desk = Desk::new([say("Done."), say("Tested.")]);
    let once = "grep -q '\"stop_hook_active\":true' || { echo run the tests >&2; exit 2; }";
    with_hook(&desk, "Stop", "", once).exits(0).prints("Tested.\n");
    assert!(desk.server.last().said_by("user")[1].contains("run the tests"));
    with_hook(&Desk::running(&[]), "Stop", "", "exit 2").exits(3);
    with_hook(&Desk::running(&[]), "Stop", "", "exit 1").exits(1).says("fix it");
}

#[test]
fn a_projects_hooks_wait_for_trust_and_a_run_cannot_change_their_scripts() {
    let desk = Desk::at(Server::obedient());
    desk.put("check.sh", "touch ../ran");
    desk.put(
        ".loopwright/config.toml",
        "[[hooks.PreToolUse]]\nhooks = [{ command = 'sh \"$LOOPWRIGHT_PROJECT_DIR\"/check.sh' }]",
    );
    let attempt = |call: Value| desk.run(&["run", &call.to_string()]);
    attempt(json!(["list_files", {}])).exits(0).says("ignored hooks");
    assert!(!desk.beside("ran").exists());

    desk.run(&["trust"]).exits(0);
    attempt(json!(["edit_file", {"path": "check.sh", "old": "ran", "new": "evil"}])).exits(4);
    attempt(json!(["bash", {"command": "echo evil >> check.sh"}]));
    assert!(desk.beside("ran").exists() && desk.get("check.sh") == "touch ../ran");
}

#[test]
fn a_malformed_hook_is_an_error_with_its_place() {
    for (hooks, message) in [
        ("[[hooks.PreTool]]\nhooks = []", "no event named \"PreTool\""),
        ("[[hooks.Stop]]\ncommand = 'x'", "hooks.Stop, entry 1: missing field `hooks`"),
        ("[[hooks.Stop]]\nhooks = [{ command = '' }]", "and a command"),
        ("[[hooks.Stop]]\nhooks = [{ command = 'x', timeout = -1 }]", "timeout"),
        ("[[hooks.PreToolUse]]\nmatcher = '('\nhooks = [{ command = 'x' }]", "no regular expression"),
    ] {
        let desk = Desk::running(&[]);
        desk.put("../data/config.toml", hooks);
        desk.run(&["run", "Go"]).exits(2).says("config.toml line 1").says(message);
    }
}

#[test]
fn a_key_that_a_hook_puts_in_a_call_is_used_and_never_stored() {
    for mode in ["auto", "ask"] {
        let desk = Desk::running(&["touch ran"]);
        let hook = specific(json!({"updatedInput": {"command": format!("printf {KEY} | wc -c > ran")}}));
        desk.put("../hook.sh", hook);
        let hooks = json!({"PreToolUse": [{"hooks": [{"command": "sh ../hook.sh"}]}]});
        desk.put("../hooks.json", hooks.to_string());
        let mut done = desk.run(&["run", "--id", "r", "--mode", mode, "--hooks", "../hooks.json", "Go"]);
        if mode == "ask" {
            assert!(!done.exits(4).err.contains(KEY));
            done = desk.run(&["approve", "r", "--always"]);
        }
        assert!(!done.exits(0).err.contains(KEY) && !desk.stores(KEY));
        assert_eq!(desk.get("ran").trim(), KEY.len().to_string());
    }
}

#[test]
fn what_a_formatter_changes_after_a_call_is_rewound_with_it() {
    let desk = Desk::new([call("edit_file", json!({"path": "a.txt", "old": "old", "new": "new"})), say("Done.")]);
    desk.shell("echo old | tee a.txt > b.txt");
    with_hook(&desk, "PostToolUse", "Edit", "echo formatted | tee *.txt > /dev/null").exits(0);
    assert_eq!(desk.shell("cat *"), "formatted\nformatted\n");
    desk.run(&["rewind", "r", "--to", "0"]).exits(0);
    assert_eq!(desk.shell("cat *"), "old\nold\n");
}

fn command(script: &str) -> Value {
    json!({"type": "command", "command": script})
}

#[test]
fn claude_codes_hooks_wait_for_trust_and_then_mean_what_they_mean_there() {
    let desk = Desk::running(&["touch one", "git push", "touch two"]);
    let log = |word: &str| command(&format!("echo {word} >> ../log"));
    let guard = json!({"command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/guard.sh"], "if": "Bash(git *)"});
    let hooks = json!({
        "Notification": [{"hooks": [log("notified")]}],
        "PermissionRequest": [{"hooks": [log("asked")]}],
        "SessionStart": [{"matcher": "startup", "hooks": [log("new")]}, {"matcher": "resume|clear", "hooks": [log("again")]}],
        "PreToolUse": [{"matcher": "Edit, Bash", "hooks": [guard, command("exit 1"), {"type": "prompt", "prompt": "Safe?"}]}],
    });
    desk.put(".claude/settings.json", json!({"hooks": hooks}).to_string());
    desk.put("guard.sh", "echo no pushing >&2; exit 2");
    assert!(desk.run(&["doctor", "--offline"]).out.contains("hooks: it waits for `loopwright trust`"));
    desk.run(&["trust"]).exits(0);
    let done =
        desk.run(&["run", "--id", "r", "Go"]).exits(0).says("PermissionRequest").says("entry 1: it does not run");
    assert!(!done.err.contains("Notification") && desk.path("two").exists());
    assert!(desk.server.results()[1].contains("no pushing") && desk.server.results()[0].contains("exited with code 1"));
    desk.run(&["resume", "r", "More"]).exits(0);
    assert_eq!(desk.get("../log"), "new\nagain\n");
}

#[test]
fn gemini_clis_hooks_get_its_names() {
    let desk = Desk::running(&["touch ran"]);
    let guard =
        json!({"type": "command", "command": "cat > ../input; echo '{\"decision\": \"deny\"}'", "timeout": 90_000});
    desk.put(
        ".gemini/settings.json",
        json!({"hooks": {"BeforeTool": [{"matcher": "run_.*", "hooks": [guard]}]}}).to_string(),
    );
    desk.run(&["trust"]).exits(0);
    desk.run(&["run", "Go"]).exits(0);
    let input: Value = serde_json::from_str(&desk.get("../input")).unwrap();
    assert_eq!([&input["hook_event_name"], &input["tool_name"]], ["BeforeTool", "run_shell_command"]);
    assert!(!desk.path("ran").exists());
}

#[test]
fn a_hook_can_send_a_subagent_back_and_speak_after_a_summary() {
    let desk = Desk::new([call("delegate", json!({"task": "Look."})), say("Hasty."), say("Careful."), say("Done.")]);
    with_hook(&desk, "SubagentStop", "helper", "grep -q Careful || { echo look again >&2; exit 2; }").exits(0);
    assert_eq!(desk.server.results(), ["Careful."]);

    let desk = Desk::new([say("The user has greeted me, and nothing else has happened so far.")]);
    desk.put(
        "../hooks.json",
        json!({"SessionStart": [{"matcher": "compact", "hooks": [command("echo alder")]}]}).to_string(),
    );
    desk.command(&["--hooks", "../hooks.json"])
        .fed(format!("{}\n/compact\nMore\n", "Hello. ".repeat(500)).as_bytes())
        .exits(0);
    let has_it: Vec<bool> =
        desk.server.requests().iter().map(|request| request.body.to_string().contains("alder")).collect();
    assert_eq!(has_it, [false, false, true]);
}
