//! What the chat shows of a task.

use serde_json::json;

use super::*;

#[test]
fn a_task_shows_its_plan_steps_outputs_and_markdown() {
    let items = json!([{"text": "Look", "status": "completed"}, {"text": "Write", "status": "pending"}]);
    let table = format!("| Name | Says |\n|---|---|\n| a\\|b | {} last |", "word ".repeat(20));
    let desk = Desk::new([
        call("update_plan", json!({"items": items})),
        bash("seq 100; echo $((600 + 28)) passed"),
        call("delegate", json!({"task": "Check it."})),
        bash("echo the $((1 + 1))nd cause; false"),
        say("Checked."),
        say(&format!(
            "# Title\nSome **bold** words in __init__.py, 2*3*4 \x1b]0;title\x07\n```\nfn main() {{}}\n```\n{table}\n\nThe end."
        )),
    ]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("The end.", "").then("/cost\r").after("helper-1 ·", "\x04");
    pty.ends_and_leaves_the_terminal_as_it_was();
    assert_shows(&pty, &["› Go", "☑ Look", "☐ Write", "passed · step 2", "96 more lines", "│ 100\n  │ 628 passed"]);
    assert_shows(
        &pty,
        &[
            "helper-1 │ ✗",
            "exit code 1",
            "the 2nd cause",
            "step 4",
            "Some bold words in __init__.py, 2*3*4",
            "fn main() {}",
        ],
    );
    assert_shows(&pty, &["  a|b   word word", "\n        word", "loopwright -c"]);
    assert!(!pty.bytes().contains("\x1b]0;") && !pty.bytes().contains("\x1b[?1049h"));
    assert!(!pty.text().contains("of the window"));
}

#[test]
fn a_running_command_shows_its_tail_without_keys_or_escapes() {
    let script = format!("seq 5000; cat key; printf '\\033[2J\\033[31mred\\n10%%\\r99%%\\n'; {}", waiting_for("go"));
    let desk = Desk::new([bash("sh script"), say("Done.")]);
    desk.put("script", script);
    desk.put("key", format!("{KEY}\n"));
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("│ 5000\n  │ [redacted key]\n  │ red\n  │ 99%", "typed").after("› typed", "");
    assert!(desk.server.requests().len() == 1 && !pty.bytes().contains(KEY) && !pty.text().contains("4990"));
    pty.after("", "\x0f").after("4990", "q").after("› typed", "");
    desk.put("go", "");
    pty.after("Done.", "");
}

#[test]
fn the_tail_also_comes_from_a_subagent_and_a_job_but_stays_out_of_json() {
    let slow = |file| format!("echo {file} $((6 * 7)); {}", waiting_for(file));
    let desk = Desk::new([
        call("delegate", json!({"task": "Wait."})),
        bash(&slow("child")),
        say("Waited."),
        call("bash", json!({"command": slow("job"), "background": true})),
        call("job", json!({"id": 1, "wait_for": "exit"})),
    ]);
    let mut pty = chat(&desk, &[]);
    pty.after(READY, "Go\r").after("helper-1 │   │ child 42", "");
    desk.put("child", "");
    pty.after("│ job 42", "");
    assert_eq!(desk.server.requests().len(), 5);

    let out = Desk::running(&["echo early; sleep 0.3"]).run(&["run", "--json", "Go"]).exits(0).out;
    assert!(out.contains("call_finished") && !out.contains("output_tail"));
}

#[test]
fn one_key_shows_all_of_an_output_and_of_the_reasoning() {
    let thought = Reply::Delta(json!({"reasoning_content": "At first this.\nAnd then rhubarb.", "content": "Done."}));
    let desk = Desk::new([bash("seq -f 'row %g.' 9000"), thought]);
    let mut pty = Pty::sized(&mut desk.command(&[]), 30, 80);
    pty.after(READY, "Go\r").after("Done.", "").then("");
    assert!(pty.text().contains("At first this.") && !pty.bytes().contains("rhubarb"));
    // The model got only the two ends of this output.
    assert!(!desk.server.results()[0].contains("row 4500."));
    pty.after("", "\x0f").after("rhubarb", "/ROW 4500.\r").after("row 4499.", "g").after("row 1.", "\x0f");
    pty.after(READY, "").without("row 1.", "\x04").ends_and_leaves_the_terminal_as_it_was();
}

#[test]
fn a_diff_is_whole_and_numbered_in_every_file() {
    let desk = Desk::running(&["sed -i s/old/new/ *.txt"]);
    let content =
        |file| (1..=40).map(|line| format!("{} {file} {line}\n", if line % 9 == 0 { "old" } else { "same" })).collect();
    (1..=7).for_each(|file| desk.put(&format!("{file}.txt"), String::as_bytes(&content(file))));
    let mut pty = Pty::sized(&mut desk.command(&[]), 400, 80);
    pty.after(READY, "Go\r").after("Done.", "");
    for (file, line) in (1..=7).flat_map(|file| [9, 18, 27, 36].map(|line| (file, line))) {
        assert_shows(
            &pty,
            &[&format!("{file}.txt +4 -4"), &format!("{line:2} -old {file} {line}\n  {line:2} +new {file} {line}")],
        );
    }
}

#[test]
fn a_diff_is_tinted_for_the_terminals_background() {
    let tints = ["ffff/ffff/ffff\x07", "1010/1010/1010\x1b\\"].map(|background| {
        let desk = Desk::new([call("edit_file", json!({"path": "a.txt", "old": "one", "new": "two"})), say("Done.")]);
        desk.put("a.txt", "number one\n");
        let mut pty = chat(&desk, &[]);
        pty.after(READY, &format!("G\x1b]11;rgb:{background}o\r")).after("Done.", "");
        assert_eq!(last_said(&desk), "Go");
        assert_ne!(pty.background_of("number two"), pty.background_of("two"));
        pty.background_of("two")
    });
    assert_eq!(tints, [157, 22].map(vt100::Color::Idx));
}

#[test]
fn the_live_cost_includes_a_subagent_once() {
    let desk =
        Desk::new([call("delegate", json!({"task": "Wait."})), bash(&waiting_for("go")), say("Waited."), say("Done.")]);
    let mut pty = chat(&desk, &["--price", "scripted=1000,0"]);
    pty.after(READY, "Go\r").after("window · $2.00", "");
    desk.put("go", "");
    pty.after("Done.", "").then("").after("window · $4.00", "");
}

#[test]
fn the_bell_tells_of_a_question_and_of_the_end_unless_the_user_is_looking() {
    let desk = Desk::new([bash("touch made"), say("First."), say("Second.")]);
    let mut pty = Pty::start(desk.command(&["--mode", "ask"]).env("TERM_PROGRAM", "WezTerm"), 80);
    let rings = |pty: &Pty| pty.bytes().matches('\x07').count();
    pty.after(READY, "Go\r").after("Allow?", "");
    assert_eq!(rings(&pty), 1);
    pty.after("", "y\r").after("First.", "").then("\x1b[Iagain\r").after("Second.", "").then("");
    assert!(rings(&pty) == 2 && pty.bytes().contains("\x1b]9;loopwright: First."));
}

#[test]
fn a_tiny_terminal_still_takes_a_message_and_a_question() {
    for (rows, columns) in [(2, 4), (5, 12), (8, 30)] {
        let desk = Desk::new([bash("touch 好好好好好好好好好好"), say("| a | b |\n|-|-|\n| 好好好好 | c |")]);
        let mut pty = Pty::sized(&mut desk.command(&["--mode", "ask"]), rows, columns);
        pty.after("──", "/\x15@\x15好 Go on and on\r");
        eventually("it asks", || pty.bytes().contains('\x07'));
        pty.after("", "y\r");
        eventually("it has answered", || pty.bytes().matches('\x07').count() == 2);
        pty.after("", "\x0f");
        eventually("it pages", || pty.bytes().contains("\x1b[?1049h"));
        pty.after("", "q\x12\x03\x04").ends_and_leaves_the_terminal_as_it_was();
    }
}

#[test]
fn the_pager_finds_pasted_words_across_a_wrap_but_not_across_lines() {
    let desk = Desk::running(&["printf '%030d needle in the hay\\n' 0 | tr a-z A-Z; seq -f 'row%g' 100"]);
    let mut pty = Pty::sized(&mut desk.command(&[]), 20, 40);
    pty.after("scripted", "Go\r").after("Done.", "").then("\x0f").after("Transcript", "/7row8\r").after("“7row8”", "");
    pty.after("", &format!("/{}\r", pasted("0 needle in"))).after("IN THE HAY", "");
}

#[test]
fn the_status_line_follows_the_terminals_width() {
    let desk = Desk::new([say("Done.")]);
    let mut pty = Pty::start(&mut desk.command(&[]), 30);
    pty.after("auto", "Go\r").after("Done.", "").then("");
    assert!(!pty.text().contains("of the window"));
    pty.resize(100);
    pty.after("of the window", "");
}
