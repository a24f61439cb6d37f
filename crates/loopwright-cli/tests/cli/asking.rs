//! The model's own questions, and plans.

use serde_json::json;

use crate::acp::Editor;
use crate::desk::*;
use crate::pty::Pty;
use crate::server::*;

fn ask() -> Reply {
    call("ask_user", json!({"question": "Which store?", "options": ["Redis", "SQLite"]}))
}

fn write(path: &str) -> Reply {
    call("write_file", json!({"path": path, "content": "x"}))
}

fn plan() -> Reply {
    call("propose_plan", json!({"plan": "Write a.txt."}))
}

#[test]
fn a_question_is_offered_only_where_it_can_be_answered() {
    let desk = Desk::new([say("Done.")]);
    for (options, is_offered) in [(&[][..], false), (&["--on-ask", "deny"], false), (&["--on-ask", "pause"], true)] {
        desk.command(&["run", "Go"]).args(options).done().exits(0);
        assert_eq!(desk.server.last().tools().contains(&"ask_user"), is_offered);
    }
}

#[test]
fn a_question_waits_in_the_journal_for_an_option_or_other_words() {
    for (answer, heard) in [("2", "SQLite"), ("Neither, use files", "Neither, use files"), ("no", "no"), ("7", "7")] {
        let desk = Desk::new([ask(), say("Done.")]);
        desk.run(&["run", "Go", "--id", "one", "--mode", "full"])
            .exits(4)
            .says("2. SQLite")
            .says("resume one 'your answer'");
        desk.run(&["resume", "one", answer]).exits(0).prints("Done.\n");
        assert_eq!(desk.server.results(), [format!("The user answered: {heard}")]);
    }
    let desk = Desk::new([ask(), say("Done.")]);
    assert!(desk.results(&["--on-ask", "deny"])[0].starts_with("No answer (nobody is there to ask)."));
}

#[test]
fn a_question_is_answered_in_the_terminal_the_chat_and_an_editor() {
    let desk = Desk::new([ask(), say("Done.")]);
    Pty::start(&mut desk.command(&["run", "Go"]), 80).after("your own answer:", "1\r").after("Done.", "");
    assert!(desk.server.last().tools().contains(&"ask_user"));
    assert_eq!(desk.server.results(), ["The user answered: Redis"]);

    let desk = Desk::new([ask(), say("Done.")]);
    let mut chat = Pty::start(&mut desk.command(&[]), 80);
    chat.after("scripted · ", "Go\r").after("your own answer:", "yes\r").after("Done.", "");
    assert_eq!(desk.server.results(), ["The user answered: yes"]);

    let desk = Desk::new([call("ask_user", json!({"question": "Which port?"})), say("Done.")]);
    let mut editor = Editor::open(&desk, &[], None);
    editor.prompt("Go");
    assert!(editor.updates.iter().any(|update| update["content"]["text"] == "Which port?"));
    editor.prompt("8080");
    assert_eq!(desk.server.results(), ["The user answered: 8080"]);
}

#[test]
fn an_accepted_plan_switches_the_mode_for_good_and_a_refused_one_does_not() {
    let replies = [plan(), write("early.txt"), plan(), write("a.txt"), say("Done."), write("b.txt"), say("Done.")];
    let desk = Desk::new(replies);
    desk.run(&["run", "Go", "--id", "one", "--mode", "plan"]).exits(4).says("switch to mode auto").says("Write a.txt.");
    desk.run(&["deny", "one", "--reason", "Think again"]).exits(4);
    desk.run(&["approve", "one"]).exits(0);
    desk.run(&["resume", "one", "And b"]).exits(0);
    assert_eq!(["early.txt", "a.txt", "b.txt"].map(|file| desk.path(file).exists()), [false, true, true]);
    assert!(desk.server.last().said_by("user").concat().contains("Mode: auto."));
}

#[test]
fn the_chat_leaves_plan_mode_for_the_users_usual_one() {
    let desk = Desk::new([plan(), say("Ready."), write("a.txt"), say("Done.")]);
    let mut chat = Pty::start(desk.command(&["--mode", "plan"]).env("LOOPWRIGHT_MODE", "ask"), 80);
    chat.after("scripted · plan", "Go\r").after("Allow?", "y\r").after("Ready.", "").after("scripted · ask", "Now\r");
    chat.after("+x", "").after("Allow?", "y\r").after("Done.", "");
    assert_eq!(desk.get("a.txt"), "x");
}
