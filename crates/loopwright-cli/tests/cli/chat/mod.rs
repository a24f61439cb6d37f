//! The chat, in a pseudo-terminal.

mod commands;
mod questions;
mod showing;
mod typing;

use crate::desk::*;
use crate::pty::Pty;
use crate::server::*;

const READY: &str = "scripted · ";

fn chat(desk: &Desk, options: &[&str]) -> Pty {
    Pty::start(&mut desk.command(options), 80)
}

/// A command that runs until the test makes this file.
fn waiting_for(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.05; done")
}

fn pasted(text: &str) -> String {
    format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r"))
}

/// What the user said last, as the model got it.
fn last_said(desk: &Desk) -> String {
    desk.server.last().said_by("user").pop().unwrap().to_owned()
}

#[track_caller]
fn assert_shows(pty: &Pty, texts: &[&str]) {
    let screen = pty.text();
    texts.iter().for_each(|text| assert!(screen.contains(text), "no {text:?}"));
}

#[test]
fn typing_steers_a_task_or_waits_for_its_end() {
    let desk = Desk::new([bash(&waiting_for("go")), say("First."), say("Second.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r")
        .after("until [", "faster\r")
        .after("at the next step: faster", "and then\x11")
        .after("afterwards: and then", "");
    desk.put("go", "");
    pty.after("Second.", "");
    assert_shows(&pty, &["› faster", "› and then"]);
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
    pty.after("exit 7`) ended: exit code 7", "\x04").after("job 2 (`sleep 600`) was still running", "");
    assert_eq!(desk.server.requests().len(), 3);
}

#[test]
fn a_stop_keeps_the_conversation_which_a_later_chat_continues() {
    let desk =
        Desk::new([bash("touch started; sleep 600"), Reply::Silence, say("Third."), say("Other."), say("Fourth.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "one\r");
    eventually("it runs", || desk.path("started").exists());
    pty.after("", "\x1b").after("Stopped: interrupted", "").then("two\r");
    eventually("it asks", || desk.server.requests().len() == 2);
    pty.after("Esc stops", "\x03").then("three\r").after("Third.", "");
    signal(&pty.child, rustix::process::Signal::TERM);
    pty.ends_and_leaves_the_terminal_as_it_was();

    desk.run(&["run", "--workspace", "../user", "Elsewhere"]).exits(0);
    chat(&desk, &["-c"]).after("Third.", "").after(READY, "four\r").after("Fourth.", "");
    assert!(
        ["one", "two", "three", "four"].iter().all(|word| desk.server.last().said_by("user").concat().contains(word))
    );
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

#[test]
fn a_stop_or_the_up_key_gives_back_what_was_not_sent() {
    let desk = Desk::new([bash("sleep 600"), say("Done.")]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("sleep 600", "slower\r").after("at the next step: slower", "\x1b[A");
    pty.after("› slower", " please\r").after("at the next step: slower please", "\x1b").after("Stopped", "");
    pty.after("› slower please", "\r").after("Done.", "");
    assert_eq!(desk.server.last().said_by("user"), ["Go", "slower please"]);
}

#[test]
fn words_with_no_command_start_a_chat_unless_they_are_a_slip_or_there_is_no_terminal() {
    let desk = Desk::new([say("Hello there.")]);
    chat(&desk, &["say hello"]).after("Hello there.", "").then("\x04").ends_and_leaves_the_terminal_as_it_was();
    assert_eq!(last_said(&desk), "say hello");

    desk.run(&["lsit"]).exits(2).says("loopwright list");
    desk.run(&["--mode", "ask", "run", "Go"]).exits(2).says("loopwright run");
    desk.command(&["Sum this up"]).fed(b"one\ntwo\n").exits(0).prints("Hello there.\n");
    assert!(last_said(&desk).contains("one\ntwo") && desk.server.requests().len() == 2);
    desk.run(&["-c", "--workspace", "../user"]).exits(2).says("no run has worked in");
}

#[test]
fn in_a_pipe_no_line_is_run_as_a_shell_command() {
    let desk = Desk::new([say("Done.")]);
    desk.command(&[]).fed(b"!touch made\n").exits(0);
    assert!(last_said(&desk) == "!touch made" && !desk.path("made").exists());
}

#[test]
fn ctrl_z_gives_the_shell_back_and_fg_the_draft() {
    let desk = Desk::new([say("Done.")]);
    let script = r#"set -m; "$@"; echo "suspended: $(stty -a | grep -o -- '-*icanon')"; read -r; fg"#;
    let mut pty = Pty::start(&mut through(&["bash", "-c", script, "-"], &desk.command(&[])), 80);
    pty.after(READY, "half").after("› half", "\x1a").after("suspended: icanon", "\r");
    pty.after("› half", " and half\r").after("Done.", "").then("\x04").ends_and_leaves_the_terminal_as_it_was();
    assert_eq!(last_said(&desk), "half and half");
}
