use std::process::Stdio;

use serde_json::json;

use crate::desk::*;
use crate::server::*;

#[test]
fn the_answer_is_on_stdout_and_each_step_on_stderr() {
    let write = Reply::Delta(json!({
        "reasoning_content": "A file is wanted.",
        "tool_calls": [{"index": 0, "id": "a", "function": {"name": "Write_File", "arguments": r#"{"path":"a.txt","content":"hi"}"#}}],
    }));
    let desk = Desk::new([error(503, "overloaded"), write, say("Made it.")]);
    let done = desk.run(&["run", "Make", "a file", "--price", "scripted=2,10"]).exits(0).prints("Made it.\n");
    let trace = [
        "openai-chat:scripted (from the environment)",
        "retrying in",
        "step 1 · 1,000 tokens in, 10 out · $0.0021",
        "A file is wanted.",
        "→ write_file",
        "repaired: took the tool name",
        "✓ write_file",
        "2 steps · 2,000 tokens in, 20 out · $0.0042",
    ];
    trace.into_iter().fold(done, Done::says);
    assert_eq!((desk.get("a.txt").as_str(), desk.server.last().said_by("user")), ("hi", vec!["Make a file"]));
}

#[test]
fn json_is_one_event_a_line_and_ends_in_the_result() {
    let desk = Desk::new([call("calculate", json!({"expression": "15% of 847"})), say("127.05")]);
    let done = desk.run(&["run", "--json", "--id", "sum", "Go"]).exits(0).says("cost unknown");
    assert!(done.lines().iter().all(|line| line["type"].is_string()));
    let result = done.result();
    let usage = json!({"input_tokens": 2000, "output_tokens": 20, "cost_usd": null});
    for (field, value) in [
        ("type", json!("result")),
        ("run", json!("sum")),
        ("status", json!("answered")),
        ("text", json!("127.05")),
        ("steps", json!(2)),
        ("usage", usage),
    ] {
        assert_eq!(result[field], value);
    }
}

#[test]
fn a_big_result_reaches_a_slow_reader_whole() {
    let answer = "word ".repeat(250_000) + "end";
    let desk = Desk::new([say(&answer)]);
    let child = desk.command(&["run", "--json", "Go"]).spawn().unwrap();
    eventually("the model is asked", || !desk.server.requests().is_empty());
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert!(finish(child).exits(0).result()["text"] == answer);
}

#[test]
fn a_reader_that_leaves_causes_no_panic_and_a_full_disk_is_a_failure() {
    let desk = Desk::new([say("Done.")]);
    let mut child = desk.command(&["run", "--json", "Go"]).spawn().unwrap();
    drop(child.stdout.take());
    assert!(!finish(child).exits(0).err.contains("panic"));
    if let Ok(full) = std::fs::File::options().write(true).open("/dev/full") {
        desk.command(&["run", "Go"]).stdout(full).done().exits(1).says("cannot write to stdout");
    }
}

#[test]
fn stdin_is_the_prompt_or_an_attachment_or_skipped() {
    let desk = Desk::new([say("Done.")]);
    let sent = || desk.server.last().said_by("user")[0].to_owned();
    desk.command(&["run", "-"]).fed(b"\xef\xbb\xbfFrom stdin\r\n").exits(0);
    assert_eq!(sent(), "From stdin");
    desk.put("notes.txt", "in a file");
    desk.command(&["run", "Summarise", "--attach", "notes.txt"]).fed(b"a diff").exits(0);
    assert!(sent().starts_with("Summarise") && sent().contains("a diff") && sent().contains("in a file"));

    let mut child = desk.command(&["run", "Alone"]).stdin(Stdio::piped()).spawn().unwrap();
    let _silent_and_open = child.stdin.take();
    finish(child).exits(0).says("--attach -");
    assert!(sent().starts_with("Alone\n\n<loopwright>\nStdin was open and silent."));
}

#[cfg(target_os = "linux")]
#[test]
fn a_slow_command_in_a_pipeline_is_waited_for() {
    let desk = Desk::new([say("Done.")]);
    let pipeline = ["sh", "-c", r#"(sleep 4; echo three failed) | "$@""#, "sh"];
    through(&pipeline, &desk.command(&["run", "Summarise"])).done().exits(0).says("waiting for the output of");
    assert!(desk.server.last().said_by("user")[0].contains("three failed"));
}

#[test]
fn a_prompt_may_start_with_a_dash() {
    let desk = Desk::new([say("Done.")]);
    for prompt in ["- fix it\n- say x=1", "--- a title", "-5 is wrong", "--verbose does nothing"] {
        desk.run(&["run", prompt, "--max-steps", "2"]).exits(0);
        desk.run(&["resume", prompt]).exits(0);
        assert_eq!(desk.server.last().said_by("user"), [prompt, prompt]);
    }
    desk.run(&["run", "--mdoe", "plan", "Go"]).exits(2).says("--mode");
}

#[test]
fn a_typed_answer_is_json_that_fits() {
    let desk = Desk::new([say("Seven."), say("{\"n\": 7}")]);
    desk.put("schema.json", "\u{feff}{\"type\": \"object\",\r\n \"required\": [\"n\"]}\r\n");
    desk.run(&["run", "--output-schema", "schema.json", "Go"]).exits(0).prints("{\"n\": 7}\n").says("does not fit");
}

#[test]
fn a_limit_gives_the_work_so_far_and_a_command_that_goes_on() {
    for limit in [["--max-steps", "2"], ["--max-tokens", "1500"], ["--max-cost", "0.003"]] {
        let sum = |expression| call("calculate", json!({"expression": expression}));
        let desk = Desk::new([sum("1+1"), sum("20+22"), say("Done.")]);
        let done = desk.command(&["run", "--price", "scripted=2,10", "Go"]).args(limit).done().exits(3);
        assert!(done.out.contains("42") && desk.server.requests().len() == 2);
        let command: Vec<&str> = done.err.split("To go on: loopwright ").nth(1).unwrap().split_whitespace().collect();
        desk.run(&command).exits(0).prints("Done.\n");
    }
    let desk = Desk::new([Reply::Silence]);
    assert_eq!(desk.run(&["run", "--json", "--max-seconds", "1", "Go"]).exits(3).result()["status"], "limit");
}

#[test]
fn a_failure_is_never_in_the_place_of_the_answer_and_denied_calls_are_listed() {
    let desk = Desk::new([error(500, "broken")]);
    desk.run(&["run", "--max-retries", "0", "Go"]).exits(1).prints("").says("broken").says("loopwright resume");
    assert_eq!(desk.run(&["run", "--json", "--max-retries", "0", "Go"]).exits(1).result()["status"], "failed");

    let desk = Desk::new([bash("touch ran"), say("I could not.")]);
    let done = desk.run(&["run", "--json", "--mode", "ask", "--on-ask", "deny", "Go"]).exits(0).says("denied: bash");
    assert_eq!(done.result()["denied"], json!([{"tool": "bash", "arguments": {"command": "touch ran"}}]));
    assert!(!desk.path("ran").exists());
}

#[test]
fn the_expert_gets_only_the_question_and_the_fallback_is_named() {
    let expert = Server::playing([say("Because.")]);
    let desk = Desk::new([call("ask_cloud_expert", json!({"question": "Why?"})), error(401, "expired")]);
    let mut command = desk.command(&["run", "--expert", "groq:big", "--fallback", "groq:spare", "A private task"]);
    let done =
        command.env("GROQ_BASE_URL", expert.url()).env("GROQ_API_KEY", "other").done().exits(0).prints("Because.\n");
    done.says("falling back to groq:spare")
        .says("  expert-1 · groq:big · 1,000 tokens")
        .says("  openai-chat:scripted · 1,000 tokens");
    assert_eq!(expert.requests()[0].body["messages"], json!([{"role": "user", "content": "Why?"}]));
}

#[test]
fn escape_sequences_never_reach_the_terminal_raw() {
    let nasty = "a\x1b]0;title\x07\x1b[2J\u{9b}31m\rb\u{202e}c";
    let desk = Desk::new([
        call("read_file", json!({"path": "f"})),
        call(nasty, json!({nasty: nasty})),
        error(503, nasty),
        say(nasty),
    ]);
    desk.put("f", nasty);
    for args in [
        &["run", "--id", "r", nasty][..],
        &["show", "r"],
        &["show", "r", "--json"],
        &["list"],
        &["replay", "r"],
        &["resume", "r", "--json"],
    ] {
        let done = desk.run(args).exits(0);
        assert!(!(done.out + &done.err).contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{args:?}");
    }
    assert_eq!(desk.run(&["resume", "r", "--json"]).result()["text"], nasty);
}

#[test]
fn tools_and_the_system_prompt_follow_the_options() {
    let desk = Desk::new([say("Done.")]);
    desk.put("extra.md", "Be kind.\r\n");
    desk.run(&["run", "--tools", "calculate, bash", "--system", "Be brief.", "--append-system", "@extra.md", "Go"])
        .exits(0);
    assert_eq!(desk.server.last().tools(), ["bash", "calculate", "job"]);
    assert!(desk.server.last().said_by("system")[0].starts_with("Be brief.\n\nBe kind.\n\n"));
    desk.run(&["run", "--tools", "none", "Go"]).exits(0);
    assert_eq!(desk.server.last().tools(), [""; 0]);

    assert!(!desk.bare(&["tools"]).done().exits(0).out.contains("web_search"));
    assert!(desk.bare(&["tools"]).env("SEARXNG_URL", desk.server.url()).done().out.contains("web_search(query)"));
    assert!(desk.bare(&["completions", "bash"]).done().exits(0).out.contains("--max-steps"));
}
