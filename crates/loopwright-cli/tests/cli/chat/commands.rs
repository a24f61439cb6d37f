//! The slash commands, and `!`.

use serde_json::json;

use super::*;

#[test]
fn the_commands_that_only_look_work_during_a_task_and_the_others_wait() {
    let (mut replies, command) = (vec![say("Done.")], waiting_for("go"));
    replies.extend([bash(&command), call("write_file", json!({"path": "a.txt", "content": "alpha\n"}))]);
    let desk = Desk::at(Server::answering(move |request| match request.body["tool_choice"] == "none" {
        true => say("It is **waiting**."),
        false => replies.pop().unwrap(),
    }));
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("until [", "/diff\r").after("a.txt +1 (new file)\n  1 +alpha", "/context\r");
    pty.after("tool results", "/btw what now?\r").after("It is waiting.", "/export\r").after("Saved in", "/jobs\r");
    pty.after("No command runs", "/nothing\r")
        .after("no command /nothing", "/effort high\r")
        .after("afterwards: /effort", "");
    assert_shows(&pty, &["of 128,000 tokens", "system prompt", "write_file a.txt", "Esc stops"]);
    assert!(last_said(&desk).ends_with("what now?") && desk.server.results().len() == 1);
    desk.put("go", "");
    pty.after("Done.", "").after("effort high ·", "");
    assert!(
        !desk.server.last().body.to_string().contains("what now?") && desk.run(&["list", "--json"]).lines().len() == 1
    );
}

#[test]
fn the_users_own_command_has_no_sandbox_and_its_output_goes_with_the_next_message() {
    let desk = Desk::new([say("Done.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "!touch ../outside; echo $((40 + 2)); exit 3\r").after("exit code 3", "");
    pty.then("!echo $((2 * 4))th; sleep 600\r").after("│ 8th", "\x1b").after("interrupted", "");
    assert!(desk.beside("outside").exists() && desk.server.requests().is_empty());
    pty.then("Why?\r").after("Done.", "");
    assert!(["Why?", "exit code 3", "42", "8th"].iter().all(|text| last_said(&desk).contains(text)));
}

#[test]
fn jobs_are_counted_listed_and_stopped() {
    let job = call("bash", json!({"command": "echo on $((8000 + 80)); sleep 600", "background": true}));
    let desk = Desk::new([job, bash("sleep 0.2"), say("Started.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r")
        .after("Started.", "")
        .after("auto · 1 job", "/jobs\r")
        .after("│ on 8080", "/jobs stop 2\r");
    pty.after("there is no job", "/jobs stop 1\r").after("ended: stopped", "").without("· 1 job", "");
}

#[test]
fn settings_are_picked_typed_or_cycled() {
    let desk = Desk::new([say("Done.")]);
    let mut pty = chat(&desk, &["--model", "openai-chat:gpt-5"]);
    pty.after("gpt-5 · auto", "/eff\r")
        .after("Search:", "low\r")
        .after("· effort low", "")
        .after("", "Go\r")
        .after("Done.", "");
    assert_eq!(desk.server.last().body["reasoning_effort"], "low");
    pty.then("\x1b[Z")
        .after("gpt-5 · ask", "\x1b[Z")
        .after("gpt-5 · plan", "/mode\r")
        .after("❯ plan", "\x1b[B\r")
        .after("gpt-5 · ask", "/effort wild\r");
    pty.after("wild", "/model\r").after("❯ openai-chat:gpt-5", "\x1b").without("Search:", "");
}

#[test]
fn a_change_of_mode_holds_in_mid_task_and_afterwards() {
    let write = || call("write_file", json!({"path": "a.txt", "content": "x"}));
    let desk = Desk::new([bash(&waiting_for("go")), write(), say("First."), write(), say("Second.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("until [", "/mode plan\r").after("scripted · plan", "");
    desk.put("go", "");
    pty.after("First.", "").then("Again\r").after("Second.", "");
    assert!(!desk.path("a.txt").exists());
}

#[test]
fn prompts_and_summaries_take_the_users_words() {
    let desk = Desk::new([say("Done.")]);
    desk.command(&[]).fed(b"/init in French\n/review the last commit\n/compact keep the ports\n").exits(0);
    let said: Vec<String> =
        desk.server.requests().iter().map(|request| request.said_by("user").pop().unwrap().into()).collect();
    assert!(said[0].contains("AGENTS.md") && said[0].ends_with("in French"));
    assert!(
        said[1].starts_with("Review") && said[1].ends_with("the last commit") && said[2].ends_with("keep the ports")
    );

    desk.put(".agents/skills/review/SKILL.md", "---\nname: review\ndescription: Ours.\n---\nOur own checklist.");
    desk.command(&[]).fed(b"/review\n").exits(0);
    assert!(last_said(&desk).contains("Our own checklist."));
}

#[test]
fn the_picker_rewinds_to_a_message_or_a_step() {
    let desk = Desk::new([bash("touch a"), bash("touch b"), say("First."), bash("touch c"), say("Second.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "one\r")
        .after("First.", "")
        .then("two\r")
        .after("Second.", "")
        .then("\x1b")
        .after("Esc again", "\x1b");
    pty.after("❯ before › two", "\r").after("now has 3 steps", "");
    // The message is back in the draft.
    eventually("the cursor stands after it", || pty.column() == 5);
    assert_eq!(desk.shell("ls"), "a\nb\n");
    pty.after("", "\x15/rewind\r").after("Search:", "touch b\r").after("now has 1 step", "");
    assert_eq!(desk.shell("ls"), "a\n");
    pty.after("", "/rewind\r").after("Search:", "undo\r");
    eventually("it is undone", || desk.path("b").exists());
}

#[test]
fn the_picker_resumes_a_conversation_with_its_settings_and_its_steps() {
    let desk = Desk::new([bash("echo $((70 + 7))"), say("Apples."), say("Pears."), say("More.")]);
    desk.run(&["run", "About apples", "--model", "openai-chat:other"]).exits(0);
    desk.run(&["run", "About pears"]).exits(0);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "/resume\r")
        .after("❯ About pears", "apple\r")
        .after("│ 77", "")
        .after("other · auto", "/mode ask\r");
    pty.after("other · ask", "And?\r").after("More.", "");
    assert!(desk.server.last().said_by("user")[0] == "About apples" && desk.server.last().body["model"] == "other");
}

#[test]
fn the_conversation_is_copied_and_exported() {
    let desk = Desk::new([bash("echo '```' | tee a.txt"), say("Run **this**:\n```sh\nmake\tall\n```")]);
    let mut pty =
        typing::with_program(&desk, if cfg!(target_os = "macos") { "pbcopy" } else { "wl-copy" }, "cat > ../copied");
    pty.after(READY, "Go\r").after("Run this", "").then("/copy\r").after("Copied 4 lines", "");
    assert_eq!(desk.get("../copied"), "Run **this**:\n```sh\nmake\tall\n```");
    pty.after("", "/copy code\r")
        .after("Copied 1 line", "/export a.txt\r")
        .after("exists already", "/export my talk.md\r");
    assert!(desk.get("../copied") == "make\tall" && pty.bytes().contains("\x1b]52;c;bWFrZQlhbGw="));
    pty.after("Saved in", "/export talk.html\r");
    eventually("the page is saved", || pty.text().matches("Saved in").count() == 2);
    let talk = desk.get("my talk.md");
    assert!(
        ["## You\n\nGo", "````text\nbash echo", "+```\n````", "## Step 2\n\nRun **this**"]
            .iter()
            .all(|it| talk.contains(it))
    );
    assert!(desk.get("talk.html").contains("<script") && desk.get("a.txt") == "```\n");
}

#[test]
fn a_skill_takes_the_place_of_a_command_unless_that_controls_the_chat() {
    let desk = Desk::new([say("Done.")]);
    for name in ["diff", "effort", "mode"] {
        desk.put(&format!(".claude/commands/{name}.md"), format!("Our own {name}."));
    }
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "/diff main\r").after("Done.", "").then("/chat:diff\r").after("has changed no file", "");
    pty.then("/mode plan\r")
        .after("· plan", "/chat:effort\r")
        .after("The effort", "xhigh\r")
        .after("effort xhigh ·", "");
    assert!(last_said(&desk).contains("Our own diff.") && desk.server.requests().len() == 1);
}

#[test]
fn diff_names_odd_files_rightly() {
    let desk = Desk::running(&["mkdir 'plan b'; echo 1 > 'plan b/é.txt'; mv old.txt 'plan b/new.txt'; touch empty"]);
    desk.put("old.txt", "kept\n");
    let out = desk.command(&[]).fed(b"Go\n/diff\n").exits(0).out;
    for text in ["empty (empty)", "plan b/é.txt +1 (new file)", "plan b/new.txt (moved from old.txt)"] {
        assert!(out.contains(text), "{text}: {out}");
    }
}

#[test]
fn an_output_is_not_lost_with_a_message_that_is_taken_back() {
    let desk = Desk::new([bash("sleep 600"), say("Done.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("sleep 600", "!echo $((6 * 7)); exit 3\r").after("exit code 3", "Why?\r");
    pty.after("at the next step: Why?", "\x1b").after("Stopped", "").then("\r").after("Done.", "");
    assert!(last_said(&desk).starts_with("Why?") && last_said(&desk).contains("42"));
}
