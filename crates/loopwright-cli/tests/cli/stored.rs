use serde_json::json;

use crate::desk::*;
use crate::server::*;

#[test]
fn runs_are_listed_shown_and_deleted() {
    let desk = Desk::new([call("calculate", json!({"expression": "6*7"})), say("It is 42.")]);
    desk.run(&["run", "--id", "first", "What is six times seven?"]).exits(0);
    desk.run(&["run", "--id", "second", "And again?"]).exits(0);
    let listed = desk.run(&["list"]).exits(0).out;
    let rows: Vec<Vec<&str>> = listed.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!((&rows[1][..2], &rows[2][4..7]), (&["second", "answered"][..], &["2", "unknown", "What"][..]));

    let shown = desk.run(&["show", "first"]).exits(0).out;
    assert!(
        ["> What is six times seven?", "calculate 6*7", "It is 42."].iter().all(|part| shown.contains(part)),
        "{shown}"
    );
    assert_eq!(desk.run(&["show", "first", "--json"]).lines()[0]["format"], loopwright::journal::FORMAT);
    desk.run(&["delete", "first"]).exits(0);
    assert!(desk.run(&["list", "--json"]).lines().len() == 1 && !desk.stores("six times seven"));
}

#[test]
fn resume_keeps_the_runs_settings_from_any_folder_unless_flags_override_them() {
    let desk = Desk::new([say("One."), say("Two.")]);
    desk.put("system.md", "Be brief.");
    desk.run(&[
        "run",
        "--id",
        "r",
        "--json",
        "--model",
        "openai-chat:chosen",
        "--system",
        "@system.md",
        "--tools",
        "bash",
        "Go",
    ])
    .exits(0);
    desk.shell("rm system.md; touch new-file");
    desk.bare(&["resume"]).done().exits(0).prints("One.\n");

    desk.bare(&["resume", "r", "More"]).current_dir(desk.beside("user")).done().exits(0).prints("Two.\n");
    let [first, second] = &desk.server.requests()[..] else { panic!() };
    assert!(
        second.messages().starts_with(first.messages())
            && second.tools() == ["bash", "job"]
            && second.body["model"] == "chosen"
    );

    desk.run(&["resume", "With another model", "--model", "openai-chat:other"]).exits(0);
    desk.run(&["resume", "r", "Once more"]).exits(0);
    assert_eq!((&desk.server.last().body["model"], desk.server.last().said_by("user").len()), (&json!("other"), 4));
}

#[test]
fn a_question_with_no_terminal_waits_for_approve_or_deny() {
    let desk = Desk::new([bash("echo 1 >> log"), bash("echo 2 >> log"), say("Done.")]);
    desk.run(&["run", "--id", "r", "--mode", "ask", "Go"])
        .exits(4)
        .prints("")
        .says("echo 1 >> log")
        .says("loopwright approve r");
    assert!(!desk.path("log").exists());
    assert_eq!(desk.run(&["approve", "r", "--json"]).exits(4).result()["status"], "waiting");
    desk.run(&["deny", "r", "--reason", "once is enough"]).exits(0).prints("Done.\n");
    assert!(desk.get("log") == "1\n" && desk.server.results()[1].contains("once is enough"));
}

#[test]
fn an_export_replays_offline_and_a_change_is_named() {
    let desk = Desk::new([bash("echo 1 >> log"), say("Done.")]);
    desk.run(&["run", "--id", "r", "--mode", "full", "--append-system", "Be brief.", "Go"]).exits(0);
    let export = desk.run(&["show", "r", "--json"]).out;
    desk.put("run.jsonl", format!("\u{feff}{}", export.replace('\n', "\r\n")));
    desk.bare(&["replay", "r"]).done().exits(0).prints("Done.\n").says("→ bash");
    desk.run(&["delete", "r"]).exits(0);
    assert_eq!(desk.bare(&["replay", "run.jsonl", "--json"]).done().exits(0).result()["text"], "Done.");
    assert_eq!((desk.get("log").as_str(), desk.server.requests().len()), ("1\n", 2));

    desk.bare(&["replay", "run.jsonl", "--system", "Other."]).done().exits(1).prints("").says("step 1 differs");
    desk.put("edited.jsonl", export.replace("exit code 0", "exit code 9"));
    desk.bare(&["replay", "edited.jsonl"]).done().exits(1).says("step 2 differs");
}

#[test]
fn a_fork_tries_another_prompt_or_model() {
    let desk = Desk::new([bash("echo first"), bash("echo second"), say("Done."), say("Forked.")]);
    desk.run(&["run", "--id", "r", "--mode", "full", "Go"]).exits(0);
    desk.run(&["fork", "r", "--at", "1", "Try this"]).exits(0).prints("Forked.\n");
    assert_eq!((desk.server.last().said_by("user"), desk.server.results().len()), (vec!["Go", "Try this"], 1));

    desk.run(&["fork", "r", "--at", "2", "--id", "other", "--model", "openai-chat:other"]).exits(0).prints("other\n");
    desk.run(&["resume", "other"]).exits(0);
    assert_eq!((&desk.server.last().body["model"], desk.server.results().len()), (&json!("other"), 2));
    desk.run(&["fork", "r", "--at", "9"]).exits(2).says("choose from 0 to 3");
    desk.run(&["fork", "r", "--at", "1", "--model", "nonsense", "Go"]).exits(2);
    assert_eq!(desk.run(&["list", "--json"]).lines().len(), 3);
}

#[test]
fn rewind_puts_back_files_and_conversation_and_can_be_undone() {
    let desk = Desk::new([bash("echo two > a; echo new > b"), bash("rm a; echo run > c"), say("Done.")]);
    desk.shell("git init -q; echo one > a; git add a");
    let git_data = || desk.shell("find .git -type f | sort | xargs cksum");
    let before = git_data();
    desk.run(&["run", "--id", "r", "--mode", "full", "Go"]).exits(0);
    desk.put("c", "mine");

    assert!(desk.run(&["rewind", "r", "--to", "1"]).exits(0).says("someone else").out.contains("restored"));
    assert_eq!(desk.shell("cat a b c"), "two\nnew\nmine");
    desk.run(&["rewind", "r", "--undo"]).exits(0);
    assert_eq!(desk.shell("ls"), "b\nc\n");
    desk.run(&["rewind", "r", "--to", "0"]).exits(0);
    assert_eq!((desk.shell("cat *"), git_data()), ("one\nmine".to_owned(), before));
    desk.run(&["resume", "r", "Start over"]).exits(0);
    assert_eq!(desk.server.last().said_by("user"), ["Start over"]);
}
