//! Terminals and jobs, with real programs: in each tier of the sandbox, and with none.

use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

const FULL: [&str; 2] = ["--mode", "full"];
const MAY_REBASE: [&str; 4] = ["--allow", "bash(*git*rebase *)", "--allow", "bash(git commit *)"];
const REPOSITORY: &str = "git init -q; git config user.name t; git config user.email t@example.com
for n in 1 2 3; do echo $n > $n; git add $n; git commit -qm c$n; done";

fn tty(command: &str) -> Reply {
    call("bash", json!({"command": command, "tty": true}))
}

fn background(command: &str) -> Reply {
    call("bash", json!({"command": command, "background": true}))
}

fn job(mut arguments: Value) -> Reply {
    arguments["id"] = 1.into();
    call("job", arguments)
}

fn typing(input: &str, awaited: &str) -> Reply {
    job(json!({"input": input, "wait_for": awaited, "wait_seconds": 30}))
}

fn playing(replies: impl IntoIterator<Item = Reply>) -> Desk {
    Desk::new(replies.into_iter().chain([say("Done."), say("Done.")]))
}

/// Runs the replies in each tier and under `--mode full`, side by side.
fn everywhere(setup: &str, replies: impl Fn() -> Vec<Reply> + Sync, check: impl Fn(&Desk, &[String]) + Sync) {
    std::thread::scope(|threads| {
        for (lacks, options) in TIERS.map(|lacks| (lacks, &[][..])).into_iter().chain([("", &FULL[..])]) {
            let (replies, check) = (&replies, &check);
            let thread = std::thread::Builder::new().name(format!("lacking {lacks:?}, with {options:?}"));
            let trial = move || {
                let desk = playing(replies()).lacking(lacks);
                desk.shell(setup);
                check(&desk, &desk.results(&[options, &MAY_REBASE].concat()));
            };
            thread.spawn_scoped(threads, trial).unwrap();
        }
    });
}

#[test]
fn a_debugger_shows_each_new_line_once_and_hears_ctrl_c() {
    everywhere(
        r"printf 'import time\nsecret = 6 * 7\nbreakpoint()\nprint(\047asleep\047)\nwhile True: time.sleep(0.01)\n' > a.py",
        || {
            vec![
                tty("python3 a.py"),
                typing("p secret\n", r"42\n\(Pdb\)"),
                typing("for n in range(100): print('row', n, 'x' * 2 * n)\n", r"row 99 x+\n\(Pdb\)"),
                typing("c<enter>", "^asleep"),
                typing("<ctrl-c>", r"\(Pdb\)"),
                typing("q\n", "exit"),
            ]
        },
        |_, results| {
            assert!(results[0].starts_with("Still running, as job 1"), "{results:#?}");
            let rows: String = (0..100).map(|n| format!("row {n} {}\n", "x".repeat(2 * n))).collect();
            assert!(results[2].contains(&rows) && !results[2].contains("42\n"), "{results:#?}");
            assert!(results[4].contains("interrupted") && results[5].contains("exit code"), "{results:#?}");
        },
    );
}

#[test]
fn a_prompt_on_the_terminal_itself_is_answered() {
    let script =
        r#"read -sp 'Word: ' word </dev/tty; printf '\033[31m%s\033[0m' "got $word" >/dev/stderr; tty; stty size"#;
    everywhere(
        "",
        || vec![tty(script), typing("plum\n", "exit"), job(json!({"input": "late\n"}))],
        |_, results| {
            assert!(results[1].contains("got plum/dev/pts/") && results[1].ends_with("40 160"), "{results:#?}");
            assert!(results[2].contains("not sent"), "{results:#?}");
        },
    );
}

#[test]
#[ignore = "needs vi"]
fn commits_are_squashed_in_a_real_editor() {
    everywhere(
        REPOSITORY,
        || {
            vec![
                tty("git rebase -i HEAD~2"),
                job(json!({"wait_for": "pick"})),
                typing("<down>cwsquash<esc>:wq\n", "combination"),
                typing("ggdGiboth<esc>:wq<enter>", "exit"),
            ]
        },
        |desk, results| {
            assert!(results[1].contains("[The screen.") && results[3].contains("Successfully"), "{results:#?}");
            assert_eq!(desk.shell("git log --format=%s"), "both\nc1\n");
        },
    );
}

#[test]
fn git_uses_the_editor_that_a_command_names_and_says_when_there_is_none() {
    let fixup = "'sed -i 2s/pick/fixup/'";
    for (command, log) in [
        (format!("GIT_SEQUENCE_EDITOR={fixup} git rebase -i HEAD~2"), "c2\nc1\n"),
        (format!("EDITOR={fixup} git rebase -i HEAD~2"), "c2\nc1\n"),
        (format!("git -c sequence.editor={fixup} rebase -i HEAD~2"), "c2\nc1\n"),
        (format!("git -c core.editor={fixup} rebase -i HEAD~2"), "c2\nc1\n"),
        ("git commit -q --amend -m 'fixup! c2'; git rebase -i --autosquash HEAD~2".to_owned(), "c2\nc1\n"),
        ("git rebase -i HEAD~2".to_owned(), "c3\nc2\nc1\n"),
    ] {
        let desk = playing([bash(&command)]);
        desk.shell(REPOSITORY);
        let result = desk.results(&MAY_REBASE).remove(0);
        assert_eq!(desk.shell("git log --format=%s"), log, "{command}: {result}");
        assert_eq!(result.starts_with("exit code 1") && result.contains("no editor"), log.contains("c3"), "{result}");
    }
}

#[test]
fn a_command_at_its_time_limit_goes_on_as_a_job_that_can_be_rewound() {
    let slow = "echo early | tee a; until [ -e go ]; do sleep 0.02; done; echo late | tee a; rm b";
    everywhere(
        "echo first > a; echo kept > b",
        || {
            let start = call("bash", json!({"command": slow, "timeout_seconds": 2}));
            vec![start, job(json!({"input": "x\n"})), bash("touch go"), job(json!({"wait_for": "exit"}))]
        },
        |desk, results| {
            assert!(results[0].contains("as job 1") && results[0].ends_with("early"), "{results:#?}");
            assert!(results[1].contains("input is closed"), "{results:#?}");
            assert_eq!(results[3], "Job 1: exit code 0\noutput:\nlate");
            let run = desk.run(&["list", "--json"]).lines()[0]["id"].as_str().unwrap().to_owned();
            desk.run(&["rewind", &run, "--to", "1"]).exits(0);
            assert_eq!(desk.shell("cat a b"), "early\nkept\n");
            desk.run(&["rewind", &run, "--to", "0"]).exits(0);
            assert_eq!(desk.get("a"), "first\n");
        },
    );
}

#[test]
fn what_is_typed_into_a_shell_is_rewound_with_its_step() {
    let step = |text: &str| typing(&format!("echo {text} > a; echo done\n"), "^done");
    let desk = playing([tty("bash --norc"), step("one"), step("two"), typing("exit\n", "exit")]);
    desk.run(&["run", "--id", "r", "Go"]).exits(0);
    desk.run(&["rewind", "r", "--to", "2"]).exits(0);
    assert_eq!(desk.get("a"), "one\n");
}

#[test]
fn typing_meets_the_gate() {
    // A deny rule holds for a line that comes in pieces, in any program and mode.
    let desk =
        playing([background("cat > heard"), job(json!({"input": "touch", "wait_seconds": 0})), typing(" x\n", "")]);
    assert!(desk.results(&["--mode", "full", "--deny", "bash(touch x)"])[2].contains("rule denies"));
    assert_eq!(desk.get("heard"), "touch");

    let asks = |command: Reply, input: &str, options: &[&str], question: &str| {
        let desk = playing([command, typing(input, "")]);
        desk.command(&["run", "Go"]).args(options).done().exits(4).says(question).says("has been stopped");
    };
    asks(background("cat"), "y\n", &["--mode", "ask"], r#"type into `cat`: "y\n""#);
    asks(tty("bash --norc"), "git push --force\n", &[], "discards git history");
    let outside = call("bash", json!({"command": "cat", "background": true, "unsandboxed": true}));
    asks(outside, "y\n", &["--allow", "bash(unsandboxed: cat)"], "outside the sandbox");

    let desk = playing([background("cat"), typing("y\n", ""), job(json!({"stop": true}))]);
    let results = desk.results(&["--mode", "plan"]);
    assert!(results[1].contains("plan mode") && results[2].contains("stopped"), "{results:#?}");
}

#[test]
fn a_workdir_adds_no_question_and_gets_round_no_rule() {
    let desk = playing([call("bash", json!({"command": "cat f", "workdir": "sub"}))]);
    desk.put("sub/f", "found");
    assert_eq!(desk.results(&["--mode", "ask"]), ["exit code 0\noutput:\nfound"]);
    let desk = playing([call("bash", json!({"command": "cat f", "workdir": "sub"}))]);
    desk.put("sub/f", "found");
    assert!(desk.results(&["--mode", "full", "--deny", "read_file(sub/f)"])[0].contains("rule denies"));
}

#[test]
fn under_a_deny_rule_each_input_for_a_shell_is_asked_about() {
    let desk = playing([tty("bash --norc"), typing("<up>\n", "")]);
    desk.run(&["run", "--id", "r", "--deny", "bash(touch *)", "Go"]).exits(4).says("cannot be checked");
    desk.run(&["approve", "r"]).exits(4).says("type into").says("cannot be checked");
}

#[test]
fn waiting_is_no_repetition_and_an_answer_ends_no_job_in_silence() {
    let waits = (0..6).map(|_| job(json!({"wait_seconds": 1})));
    let desk = playing([background("sleep 600")].into_iter().chain(waits));
    desk.run(&["run", "--id", "r", "Go"]).exits(0).says("job 1 (`sleep 600`) was still running");
    let requests = desk.server.requests();
    assert!(requests.iter().all(|request| request.tools() == requests[0].tools() && request.tools().contains(&"job")));
    let said = || desk.server.last().said_by("user").concat();
    assert!(said().matches("would end this run").count() == 1 && !said().contains("repeating"), "{}", said());
    desk.run(&["resume", "r", "More"]).exits(0);
    assert!(said().contains("No longer running"), "{}", said());
}

#[test]
fn a_detached_service_outlives_the_run_outside_the_sandbox() {
    let service = "for n in $(seq 600); do echo tick; [ -e stop ] && break; sleep 0.05; done; echo bye > last";
    let start = "cd . && nohup bash service >log 2>&1 & sleep 600 &";
    for (arguments, options) in [
        (json!({"command": start}), &FULL[..]),
        (json!({"command": "setsid bash service &"}), &FULL[..]),
        (json!({"command": start, "unsandboxed": true}), &[]),
    ] {
        let desk = playing([call("bash", arguments)]);
        desk.put("service", service);
        let mut done = desk.command(&["run", "--id", "r", "Go"]).args(options).done();
        if options.is_empty() {
            done.exits(4).says("could leave a process running");
            done = desk.run(&["approve", "r"]);
        }
        done.exits(0).says("this run does not end");
        desk.put("stop", "");
        eventually("the service writes a new file", || desk.path("last").exists());
    }
}
