//! A question takes a deliberate key.

use serde_json::json;

use super::*;

fn asking(desk: &Desk) -> Pty {
    let mut pty = chat(desk, &["--mode", "ask"]);
    pty.after(READY, "Go\r");
    pty
}

#[test]
fn a_plain_yes_or_no_answers_in_any_words() {
    let answers = ["yes please", "No problem, go ahead!", "\x1b[B", "no thanks", "No, use a folder", "\x1b[A"];
    let commands = [0, 1, 2, 3, 4, 5].map(|number| format!("touch {number}"));
    let desk = Desk::running(&commands.each_ref().map(String::as_str));
    let mut pty = asking(&desk);
    for (command, answer) in commands.iter().zip(answers) {
        pty.after(&format!("wants to run: {command}"), &format!("{answer}\r"));
    }
    pty.after("Done.", "");
    assert!(desk.shell("ls") == "0\n1\n2\n" && desk.server.results()[4].contains("use a folder"));
    assert!(desk.server.last().said_by("user") == ["Go"] && !pty.text().contains("Allow?"));
}

#[test]
fn other_words_are_a_message_and_the_question_stays() {
    let desk = Desk::running(&["touch made"]);
    let mut pty = asking(&desk);
    pty.after("Allow?", "\r\x1b[Ba\x7f\ryes but later\x05\r").after("at the next step: yes but later", "also this\r");
    pty.after("at the next step: also this", "/cost\r").after("tokens in", "");
    assert!(pty.text().contains("Allow?") && desk.server.requests().len() == 1);
    pty.after("", "y\r").after("Done.", "");
    assert!(desk.path("made").exists() && last_said(&desk) == "yes but later\n\nalso this");
}

#[test]
fn a_half_typed_message_never_becomes_the_answer() {
    let question = call("ask_user", json!({"question": "Which store?", "options": ["Redis", "SQLite"]}));
    let desk = Desk::new([bash(&waiting_for("go")), bash("touch made"), question, say("Done.")]);
    let mut pty = chat(&desk, &["--ask", "bash(touch *)"]);
    pty.after(READY, "Go\r").after("until [", "ye").after("› ye", "");
    desk.put("go", "");
    pty.after("Allow?", "s\r").after("at the next step: yes", "");
    assert!(pty.text().contains("Allow?") && !desk.path("made").exists());

    // The arrows answer, and leave the draft alone.
    pty.after("", "and the\x1b[B\r").after("Which store?", " rest\r").after("at the next step: and the rest", "2\r");
    pty.after("Done.", "");
    assert!(desk.path("made").exists() && desk.server.results()[2] == "The user answered: SQLite");
    assert_eq!(desk.server.last().said_by("user"), ["Go", "yes", "and the rest"]);
}

#[test]
fn at_a_question_the_arrows_still_move_in_a_draft_of_several_lines() {
    let desk = Desk::running(&[&waiting_for("go"), "touch made"]);
    let mut pty = chat(&desk, &["--ask", "bash(touch *)"]);
    pty.after(READY, "Go\r").after("until [", "upper\nlower\x1b[A").after("  lower", "");
    desk.put("go", "");
    pty.after("Allow?", "\x1b[B\r").after("at the next step: upper lower", "");
    assert!(pty.text().contains("Allow?") && !desk.path("made").exists());
}

#[test]
fn a_message_that_was_begun_in_the_editor_is_no_answer() {
    let desk = Desk::new([bash(&waiting_for("go")), call("ask_user", json!({"question": "Which store?"}))]);
    let editor = format!("sh -c 'touch go; {}; echo add tests > $0'", waiting_for("saved"));
    let mut pty = Pty::start(desk.command(&[]).env("EDITOR", editor), 80);
    pty.after(READY, "Go\r").after("until [", "\x07");
    eventually("the bell tells of the question", || pty.bytes().contains('\x07'));
    desk.put("saved", "");
    pty.after("› add tests", "\r").after("at the next step: add tests", "");
    assert!(pty.text().contains("Your answer:"));
}

#[test]
fn an_answer_that_is_given_twice_does_not_reach_the_next_question() {
    let desk = Desk::running(&["touch one", "touch two"]);
    let mut pty = asking(&desk);
    pty.after("touch one", "\x1b[B\r\x1b[B\r")
        .after("wants to run: touch two", "\x1b")
        .after("Stopped", "")
        .without("Allow?", "");
    assert_eq!(desk.shell("ls"), "one\n");
}

#[test]
fn a_question_taller_than_the_screen_is_printed_whole() {
    let content: String = (1..=100).map(|line| format!("row {line}.\n")).collect();
    let desk = Desk::new([call("write_file", json!({"path": "a.txt", "content": content}))]);
    let mut pty = Pty::sized(&mut desk.command(&["--mode", "ask"]), 20, 60);
    pty.after(READY, "Go\r").after("Allow?", "");
    assert!(content.lines().all(|line| pty.bytes().contains(line)) && pty.text().contains("100 +row 100."));
}

#[test]
fn a_terminal_that_cannot_draw_is_asked_in_plain_lines() {
    let desk = Desk::running(&[&waiting_for("go"), "touch made"]);
    let mut pty = Pty::start(&mut through(&["env", "TERM=dumb"], &desk.command(&["--ask", "bash(touch *)"])), 120);
    pty.after("/help", "Go\ry").after("Go\ny", "");
    desk.put("go", "");
    pty.after("Allow?", "\ryes but\r/cost\r");
    eventually("it asks again after each", || pty.text().matches("Allow?").count() == 4);
    assert!(pty.text().contains("tokens in") && !desk.path("made").exists());
    pty.after("", "yes please\r").after("Done.", "\x04").ends_and_leaves_the_terminal_as_it_was();
    assert!(desk.path("made").exists() && !pty.bytes().contains('\x1b') && last_said(&desk) == "yes but");
}

#[test]
fn a_question_that_is_answered_elsewhere_vanishes_and_a_begun_yes_is_not_for_the_next() {
    let desk = Desk::running(&["touch one", "touch two"]);
    let mut pty = asking(&desk);
    pty.after("wants to run: touch one", "y").after("› y", "");
    let journal = loopwright::Journal::open(desk.beside("data")).unwrap();
    let run = journal.runs().unwrap().remove(0).id;
    let call = loopwright::journal::Questions::of(&journal.records(&run).unwrap()).waiting().remove(0).call;
    let answer = loopwright::Approval::Yes.to(call);
    assert!(tokio::runtime::Runtime::new().unwrap().block_on(journal.pass_answer(&run, &answer)).unwrap());

    pty.after("wants to run: touch two", "\r").after("at the next step: y", "");
    assert!(desk.shell("ls") == "one\n" && !pty.text().contains("wants to run: touch one"));
}
