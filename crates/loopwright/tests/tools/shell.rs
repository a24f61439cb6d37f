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
async fn the_exit_code_and_both_streams_are_kept_apart() {
    let bench = Bench::new();
    assert_eq!(bash(&bench, "echo a; echo b >&2; exit 3").await.failure(), "exit code 3\nstdout:\na\nstderr:\nb");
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
#[tokio::test]
async fn processes_that_leave_the_group_end_too() {
    for escape in ["setsid env -i sleep 600", "set -m; sleep 600"] {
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
async fn a_timeout_kills_the_group_and_keeps_the_output() {
    let bench = Bench::new();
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
    let command = "printf start; head -c 200000000 /dev/zero | tr '\\0' x; printf end; echo oops >&2";
    let huge = bash(&bench, command).await.success();
    assert!(huge.len() <= 30_000 && huge.contains("startxx") && huge.ends_with("xxend\nstderr:\noops"));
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
async fn what_cannot_be_run_as_asked_is_refused() {
    let bench = Bench::new();
    let refusal = bench.call("bash", json!({"command": "touch ran", "cwd": "sub"})).await.failure();
    assert!(refusal.contains("cwd") && !bench.path("ran").exists(), "{refusal}");
    assert!(bash(&bench, &format!("echo {}", "x".repeat(3 << 20))).await.failure().contains("write_file"));
    assert!(bash(&bench, "echo \0").await.failure().contains("NUL"));
}
