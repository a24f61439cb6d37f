//! `bash`, and the processes that it starts.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::bench::{Bench, Outcome, eventually};

async fn bash(bench: &Bench, command: &str) -> Outcome {
    bench.call("bash", json!({"command": command})).await
}

/// Starts a process that ignores TERM, writes its id to the file `pid`, and waits for it.
const STUBBORN: &str = "echo begun; (trap '' TERM; exec sleep 600) & echo $! > pid; wait";

async fn started(bench: &Bench, pid_file: &str) {
    eventually("the command starts", || std::fs::read(bench.path(pid_file)).is_ok_and(|pid| pid.ends_with(b"\n")))
        .await;
}

async fn assert_ends(bench: &Bench, pid_file: &str) {
    let pid = String::from_utf8(bench.get(pid_file)).unwrap();
    eventually("the process ends", || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    })
    .await;
}

#[tokio::test]
async fn both_streams_come_in_order_as_plain_text() {
    let bench = Bench::new();
    assert_eq!(bash(&bench, "echo a; echo b >&2; echo c; exit 3").await.failure(), "exit code 3\noutput:\na\nb\nc");
    let drawn = r"printf '\033[1;31mred\033(B\033[m \033]8;;url\007link\r\n1%%\r\033[K99%%\n'";
    assert_eq!(bash(&bench, drawn).await.success(), "exit code 0\noutput:\nred link\r\n99%");
    assert_eq!(bash(&bench, "mkdir d").await.success(), "exit code 0");
    assert!(bench.path("d").is_dir());
    assert_eq!(bash(&bench, "kill -9 $$").await.failure(), "killed by signal 9");
}

#[tokio::test]
async fn background_processes_end_with_the_command() {
    for background in ["sleep 600", "(while :; do echo tick; sleep 1; done)"] {
        let bench = Bench::new();
        let result = bash(&bench, &format!("{background} & echo $! > pid; echo up")).await.success();
        assert!(result.contains("up") && result.contains("background processes were ended"), "{result}");
        assert_ends(&bench, "pid").await;
    }
}

#[cfg(target_os = "linux")]
#[test]
fn so_they_do_in_a_program_that_was_started_with_nohup() {
    let again = ["--exact", "shell::background_processes_end_with_the_command"];
    let ran = Command::new("nohup").arg(std::env::current_exe().unwrap()).args(again).output().unwrap();
    let printed = String::from_utf8_lossy(&ran.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn processes_that_leave_the_group_but_do_not_detach_end_too() {
    for escape in ["set -m; env -i sleep 600", "set -m; sleep 600"] {
        let bench = Bench::new();
        bash(&bench, &format!("{escape} & echo $! > pid")).await.success();
        assert_ends(&bench, "pid").await;
    }
}

#[tokio::test]
async fn nothing_waits_for_a_person() {
    let bench = Bench::new();
    assert_eq!(bash(&bench, "cat").await.success(), "exit code 0");
    assert!(bash(&bench, "read x </dev/tty").await.failure().starts_with("exit code 1"));
    let git = "export HOME=$PWD; git init -q; git config user.name a; git config user.email a@example.com; \
               git config core.editor vi; git config core.pager less";
    let commit = bash(&bench, &format!("{git}; git commit --allow-empty")).await.failure();
    assert!(commit.contains("empty commit message"), "{commit}");
    let log = bash(&bench, &format!("{git}; git commit -q --allow-empty -m \"$(seq 300)\"; git -p log")).await;
    assert!(log.success().ends_with("300"));
}

#[tokio::test]
async fn for_a_small_model_a_timeout_kills_the_group_and_keeps_the_output() {
    let bench = Bench::small();
    let result = bench.call("bash", json!({"command": STUBBORN, "timeout_seconds": 1})).await.failure();
    assert!(result.contains("timed out after 1 s") && result.contains("begun"), "{result}");
    assert_ends(&bench, "pid").await;
}

#[tokio::test]
async fn stopping_the_task_kills_the_command_and_keeps_the_output() {
    let bench = Bench::new();
    let result =
        bench.run_until([vec![("bash", json!({"command": STUBBORN}))]], started(&bench, "pid")).await.failure();
    assert!(result.contains("interrupted") && result.contains("begun"), "{result}");
    assert_ends(&bench, "pid").await;
}

#[test]
fn dropping_the_run_kills_the_command() {
    let bench = Bench::new();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime().block_on(async {
        tokio::select! {
            _ = bash(&bench, STUBBORN) => panic!("the command should still run"),
            () = started(&bench, "pid") => {}
        }
    });
    runtime().block_on(assert_ends(&bench, "pid"));
}

/// The test runs a copy of itself as the agent, which it tells apart by a variable.
#[tokio::test]
async fn no_process_outlives_a_killed_agent() {
    const COMMAND: &str = "LOOPWRIGHT_TEST_COMMAND";
    if let Ok(command) = std::env::var(COMMAND) {
        bash(&Bench::new(), &command).await;
        return;
    }
    let bench = Bench::new();
    let escape = if cfg!(target_os = "linux") { "setsid" } else { "" };
    let mut agent = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "shell::no_process_outlives_a_killed_agent"])
        .env(COMMAND, format!("cd '{}'; {escape} sleep 600 & echo $! > escaped; {STUBBORN}", bench.path("").display()))
        .env("TMPDIR", bench.path(""))
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    started(&bench, "pid").await;
    agent.kill().await.unwrap();
    assert_ends(&bench, "pid").await;
    assert_ends(&bench, "escaped").await;
}

#[tokio::test]
async fn endless_and_huge_output_is_bounded() {
    let bench = Bench::new();
    let endless = bench.call("bash", json!({"command": "yes", "timeout_seconds": 1})).await.failure();
    assert!(endless.len() <= 30_000 && endless.contains("not kept"));
    let flood = ("bash", json!({"command": "yes", "tty": true, "timeout_seconds": 1}));
    assert!(bench.last([flood, ("job", json!({"id": 1, "stop": true}))]).await.success().starts_with("Job 1: stopped"));
    let command = "printf start; head -c 200000000 /dev/zero | tr '\\0' x; printf end; echo oops >&2";
    let huge = bash(&bench, command).await.success();
    assert!(huge.len() <= 30_000 && huge.contains("startxx") && huge.contains("xxendoops"));
}

#[tokio::test]
async fn cuts_fall_between_characters_and_bad_bytes_do_no_harm() {
    let bench = Bench::new();
    for shift in ["", "a", "ab"] {
        bench.put("wide", shift.to_owned() + &"中".repeat(40_000));
        let result = bash(&bench, "cat wide").await.success();
        assert!(result.len() <= 30_000 && result.ends_with('中') && !result.contains('\u{fffd}'));
    }
    assert!(bash(&bench, r"printf '\377\376'").await.success().ends_with("\u{fffd}\u{fffd}"));
}

#[tokio::test]
async fn a_command_runs_in_its_workdir_or_not_at_all() {
    let bench = Bench::new();
    bench.put("-it's here/f", "found");
    let run = async |command, workdir| bench.call("bash", json!({"command": command, "workdir": workdir})).await;
    assert!(run("cat f", "-it's here").await.success().ends_with("found"));
    assert!(run("true\ntouch ran", "missing").await.failure().contains("missing") && !bench.path("ran").exists());
}

#[tokio::test]
async fn a_job_with_no_terminal_reads_input_up_to_its_end() {
    let start = ("bash", json!({"command": "sort", "background": true}));
    let input = ("job", json!({"id": 1, "input": "<b>\n<lt>tab>\n<a<tab>\n<ctrl-d>", "wait_for": "exit"}));
    let sorted = Bench::new().last([start, input]).await.success();
    assert_eq!(sorted, "Job 1: exit code 0\noutput:\n<a\t\n<b>\n<tab>");
}

#[tokio::test]
async fn a_terminal_answers_questions_and_shows_a_full_screen_apart_from_its_lines() {
    let script = r"stty -echo; printf 'a\033[6n'; read -dR at; echo; seq 50; printf '\033[?1049h\033[3;5Hmenu'; read -sn1
                   printf '\033[?1049l%s\n' ${at#*[}";
    let start = || ("bash", json!({"command": script, "tty": true}));
    let look = || ("job", json!({"id": 1, "wait_for": "menu"}));
    let screen = Bench::new().last([start(), ("job", json!({"id": 1, "wait_seconds": 1}))]).await.success();
    assert!(screen.ends_with("line 3, column 9.]\n\n\n    menu"), "{screen}");
    let key = ("job", json!({"id": 1, "input": "q", "wait_for": "exit"}));
    let lines = Bench::new().last([start(), look(), key]).await.success();
    let numbers: String = (1..=50).map(|number| format!("{number}\n")).collect();
    assert!(lines.ends_with(&format!("a\n{numbers}1;2")), "{lines}");
}

#[tokio::test]
async fn what_cannot_be_run_as_asked_is_refused() {
    let bench = Bench::new();
    let refusal = bench.call("bash", json!({"command": "touch ran", "cwd": "sub"})).await.failure();
    assert!(refusal.contains("cwd") && !bench.path("ran").exists(), "{refusal}");
    assert!(bash(&bench, &format!("echo {}", "x".repeat(3 << 20))).await.failure().contains("write_file"));
    assert!(bash(&bench, "echo \0").await.failure().contains("NUL"));
}
