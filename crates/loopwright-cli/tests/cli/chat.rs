use serde_json::json;

use crate::desk::*;
use crate::pty::Pty;
use crate::server::*;

const READY: &str = "scripted · ";

fn chat(desk: &Desk, options: &[&str]) -> Pty {
    Pty::start(&mut desk.command(options), 80)
}

#[test]
fn a_task_shows_its_plan_calls_diffs_and_markdown() {
    let desk = Desk::new([
        call(
            "update_plan",
            json!({"items": [{"text": "Look", "status": "completed"}, {"text": "Write", "status": "pending"}]}),
        ),
        call("write_file", json!({"path": "a.txt", "content": "alpha\n"})),
        call("delegate", json!({"task": "Check it."})),
        bash("seq 100; echo the cause; false"),
        say("Checked."),
        say("# Title\nSome **bold** words \x1b]0;title\x07\n```rust\nfn main() {}\n```\nThe end."),
    ]);
    let mut pty = chat(&desk, &["--mode", "ask", "--allow", "bash"]);
    pty.after(READY, "Go\r").after("Allow?", "y\r").after("The end.", "").then("/cost\r").after("helper-1 ·", "\x04");
    pty.ends_and_leaves_the_terminal_as_it_was();
    let screen = pty.text();
    for text in [
        "› Go",
        "☑ Look",
        "☐ Write",
        "✓ write_file",
        "+alpha",
        "helper-1 │ ✗",
        "exit code 1: the cause",
        "Some bold words",
        "fn main() {}",
        "/resume",
    ] {
        assert!(screen.contains(text), "{text}");
    }
    assert!(
        !pty.bytes().contains("\x1b]0;") && !pty.bytes().contains("\x1b[?1049h") && !screen.contains("of the window")
    );
}

#[test]
fn typing_steers_a_task_or_waits_for_its_end() {
    let desk = Desk::new([bash("until [ -e go ]; do sleep 0.05; done"), say("First."), say("Second.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r")
        .after("until [", "faster\r")
        .after("at the next step: faster", "and then\x11")
        .after("afterwards: and then", "");
    desk.put("go", "");
    pty.after("Second.", "");
    let said = desk.server.requests().iter().map(|request| request.said_by("user").join("|")).collect::<Vec<_>>();
    assert_eq!(said, ["Go", "Go|faster", "Go|faster|and then"]);
}

#[test]
fn an_idle_chat_tells_of_a_jobs_end_and_leaving_it_names_the_jobs_that_stop() {
    let job = |command| call("bash", serde_json::json!({"command": command, "background": true}));
    let desk = Desk::new([job("until [ -e go ]; do sleep 0.05; done; exit 7"), job("sleep 600"), say("Started.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("Started.", "");
    desk.put("go", "");
    pty.after("ended: exit code 7", "\x04").after("job 2 (`sleep 600`) was still running", "");
    assert_eq!(desk.server.requests().len(), 3);
}

#[test]
fn a_stop_keeps_the_conversation_which_a_later_chat_resumes() {
    let desk = Desk::new([bash("touch started; sleep 600"), Reply::Silence, say("Third."), say("Fourth.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "one\r");
    eventually("it runs", || desk.path("started").exists());
    pty.after("", "\x1b").after("Stopped: interrupted", "").then("two\r");
    eventually("it asks", || desk.server.requests().len() == 2);
    pty.after("Esc stops", "\x03").then("three\r").after("Third.", "");
    signal(&pty.child, rustix::process::Signal::TERM);
    pty.ends_and_leaves_the_terminal_as_it_was();

    let id = desk.run(&["list", "--json"]).result()["id"].as_str().unwrap().to_owned();
    chat(&desk, &[])
        .after(READY, "/resume\r")
        .after(&id, &format!("/resume {id}\r"))
        .after("Third.", "four\r")
        .after("Fourth.", "");
    assert!(
        ["one", "two", "three", "four"].iter().all(|word| desk.server.last().said_by("user").concat().contains(word))
    );
}

#[test]
fn lines_are_edited_pasted_completed_and_recalled_at_the_right_width() {
    let desk = Desk::new([say("One."), say("Two."), say("Three.")]);
    desk.put("notes.txt", "the notes");
    let mut pty = Pty::start(desk.command(&[]).env("NO_COLOR", "1"), 24);
    pty.after("openai-chat", "你好🙂").after("你好🙂", "");
    eventually("the cursor stands after them", || pty.column() == 8);
    pty.after("", "\x1b[200~a\rb\x1b[201~\r").after("One.", "");
    pty.resize(100);
    pty.after("scripted · auto", "")
        .then("see @no\t")
        .after("@notes.txt", "\r")
        .after("Two.", "")
        .then("\x1b[A\r")
        .after("Three.", "");
    let last = desk.server.last();
    let said = last.said_by("user");
    assert!(said[0] == "你好🙂a\nb" && said[1].contains("the notes") && said[2] == said[1], "{said:?}");
    assert!(!pty.bytes().contains("\x1b[38;") && !pty.bytes().contains("\x1b[32m"));
}

#[test]
fn closing_the_terminal_ends_the_chat_or_the_run() {
    let idle = Desk::new([]);
    assert!(chat(&idle, &[]).after(READY, "").close_and_see_it_end().success());

    let busy = Desk::new([bash("sleep 600")]);
    assert!(chat(&busy, &[]).after(READY, "Go\r").after("sleep 600", "").close_and_see_it_end().success());
    assert!(busy.run(&["list"]).out.contains("interrupted"));

    let asking = Desk::new([bash("touch made")]);
    let ended = chat(&asking, &["run", "--mode", "ask", "Go"]).after("Allow?", "").close_and_see_it_end();
    assert!(!ended.success() && !asking.path("made").exists());
}

#[test]
fn a_chat_ends_with_its_terminal_even_if_no_signal_says_so() {
    let desk = Desk::new([]);
    let mut shielded = through(&["bash", "-c", "trap '' HUP; \"$@\"; exit", "-"], &desk.command(&[]));
    assert!(Pty::start(&mut shielded, 80).after(READY, "").close_and_see_it_end().success());
}

#[test]
fn in_a_pipe_each_line_is_a_message_or_a_command() {
    let desk = Desk::new([bash("echo x > made"), say("One."), say("Two."), say("Three.")]);
    let lines = "first\r\n/rewind\n/model openai-chat:other\n/mode plan\n/mode wild\n/nothing\nsecond\n/fork\n/tools\n/memory\n/help\n/clear\nthird\n";
    let out = desk.command(&[]).fed(lines.as_bytes()).exits(0).out;
    for text in ["One.", "no command /nothing", "wild", "This is now", "read_file(", "/compact", "Three."] {
        assert!(out.contains(text), "{text}: {out}");
    }
    let requests = desk.server.requests();
    assert_eq!((requests[2].said_by("user"), requests[3].said_by("user")), (vec!["second"], vec!["third"]));
    assert!(requests[2].body["model"] == "other" && !desk.path("made").exists() && !out.contains('\x1b'));
}

#[test]
fn a_first_start_saves_a_model_and_its_key_without_showing_it() {
    let desk = Desk::new([say("Done.")]);
    let mut pty = Pty::start(desk.bare(&[]).env("ANTHROPIC_BASE_URL", desk.server.url()), 100);
    pty.after("Your choice", "2\r").after("Paste the key", "");
    pty.unseen(&format!("{KEY}\r")).after(" · auto", "\x04").ends_and_leaves_the_terminal_as_it_was();
    assert!(desk.get("../data/keys/ANTHROPIC_API_KEY") == KEY && !pty.bytes().contains(KEY));
}
