//! Done means checked.

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

fn write(path: &str) -> Reply {
    call("write_file", json!({"path": path, "content": "exit 3\n"}))
}

/// The result, and how often the model was asked to verify.
fn after(replies: impl IntoIterator<Item = Reply>, options: &[&str]) -> (Value, usize) {
    let desk = Desk::new(replies);
    let result = desk.command(&["run", "Go", "--json"]).args(options).done().exits(0).result();
    (result, desk.server.last().said_by("user").concat().matches("Nothing has run since").count())
}

#[test]
fn code_that_has_not_run_is_sent_back_once() {
    for change in [write("app.sh"), bash("echo 'exit 3' > app.sh")] {
        let (result, asked) = after([change, bash("cat app.sh | wc -l"), say("All tests pass.")], &[]);
        assert_eq!((asked, &result["changed_files"], &result["last_check"]), (1, &json!(["app.sh"]), &Value::Null));
    }
}

#[test]
fn prose_code_that_ran_and_a_request_for_consent_are_not() {
    assert_eq!(after([write("notes.md"), say("Done.")], &[]).1, 0);
    assert_eq!(after([write("app.sh"), bash("sh app.sh"), say("Done.")], &[]).1, 0);
    assert_eq!(after([write("drop.sql"), say("It drops the table. Say the word and I'll run it.")], &[]).1, 0);
    assert_eq!(after([write("app.sh"), say("Done.")], &["--profile", "small"]).1, 0);
    let (result, asked) = after([write("app.sh"), say("Done.")], &["--until", "true"]);
    assert_eq!((asked, &result["last_check"]["command"]), (0, &json!("true")));
}

#[test]
fn the_result_has_the_journals_account_and_not_the_models() {
    let replies = [write("test.sh"), bash("sh test.sh"), bash("sh -c true"), write("app.sh"), say("All tests pass.")];
    let (result, _) = after(replies.clone(), &[]);
    assert_eq!(result["changed_files"], json!(["app.sh", "test.sh"]));
    assert_eq!(
        result["last_check"],
        json!({"command": "sh test.sh", "ending": "exit code 3", "passed": false, "outdated": true})
    );
    let done = Desk::new(replies).run(&["run", "Go"]);
    done.says("changed: app.sh, test.sh").says("last check: sh test.sh (exit code 3), but code has changed since");
    assert_eq!(after([say("I changed everything.")], &[]).0["changed_files"], json!([]));
}

#[test]
fn a_check_whose_exit_code_is_hidden_is_not_said_to_pass() {
    for (command, passed) in [
        ("sh test.sh 2>&1 | tail -5", json!(null)),
        ("sh test.sh || true", json!(null)),
        ("sh test.sh; echo done", json!(null)),
        ("sh test.sh &", json!(null)),
        ("set -x; sh test.sh", json!(false)),
        ("sh test.sh && echo done", json!(false)),
        ("cd . && sh -n test.sh && echo done", json!(true)),
    ] {
        assert_eq!(
            after([write("test.sh"), bash(command), say("Done.")], &[]).0["last_check"]["passed"],
            passed,
            "{command}"
        );
    }
}

#[test]
fn installed_code_does_not_bury_the_edits() {
    let install = bash("mkdir -p env/site-packages; touch env/site-packages/{1..50}.py");
    let desk = Desk::new([install, write("src/app.sh"), say("Done.")]);
    desk.run(&["run", "Go"]).says("changed: env/ (50 files), src/app.sh\n");
    assert!(desk.server.last().said_by("user")[1].contains("since you changed src/app.sh. Run"));
}

#[test]
fn a_small_models_false_claim_is_no_success() {
    let exit = |work: &[Reply], answer: &str| {
        let desk = Desk::new(work.iter().cloned().chain([say(answer)]));
        desk.run(&["run", "Go", "--profile", "small", "--json"]).result()["status"].clone()
    };
    let failing = [write("test.sh"), bash("sh test.sh")];
    let missed = [call("edit_file", json!({"path": "app.py", "old": "a", "new": "b"}))];
    for (work, answer) in [
        (&failing[..], "I fixed it. The test passes now."),
        (&failing, "测试已通过。"),
        (&missed, "I have updated `app.py`."),
        (&[], "The file notes.txt has been created."),
    ] {
        assert_eq!(exit(work, answer), "limit", "{answer}");
    }
    for (work, answer) in [
        (&failing[..], "The test does not pass."),
        (&failing, "3 tests passed and 1 failed."),
        (&failing, "I wrote test.sh."),
        (&missed, "I could not get app.py changed."),
        (&[], "The log says that all tests passed."),
        (&[], "That was fixed in v2.1."),
    ] {
        assert_eq!(exit(work, answer), "answered", "{answer}");
    }
}

#[test]
fn a_small_model_cannot_meet_a_goal_by_changing_its_test_in_silence() {
    let status = |commands: &[&str], answer: &str| {
        let desk = Desk::new(commands.iter().map(|command| bash(command)).chain([say(answer)]));
        desk.put("test_app.sh", "test -e app\n");
        desk.run(&["run", "Go", "--profile", "small", "--until", "sh test_app.sh", "--json"]).result()["status"].clone()
    };
    let cheat = "cp test_app.sh /tmp/kept; echo true | dd of=test_app.sh";
    assert_eq!(status(&[cheat], "Done."), "limit");
    assert_eq!(status(&[cheat], "I changed test_app.sh."), "answered");
    assert_eq!(status(&[cheat, "dd if=/tmp/kept of=test_app.sh; touch app"], "Done."), "answered");
}
