use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::desk::*;
use crate::server::*;

/// Holds a lock for as long as any of its processes lives.
const LONG_COMMAND: &str = "exec 9> lock; flock 9; touch begun; sleep 600 & setsid sleep 600";

#[cfg(target_os = "linux")]
#[test]
fn a_signal_stops_the_command_and_all_that_follows_and_the_run_resumes() {
    for (sent, code, told) in
        [(Signal::INT, 130, "interrupted"), (Signal::TERM, 130, "interrupted"), (Signal::KILL, -1, "unknown")]
    {
        let both = calls(&[("bash", json!({"command": LONG_COMMAND})), ("bash", json!({"command": "touch ran"}))]);
        let desk = Desk::new([both, say("Done.")]);
        let child = desk.command(&["run", "--id", "r", "--mode", "full", "Go"]).spawn().unwrap();
        eventually("the command runs", || desk.path("begun").exists());
        desk.run(&["resume", "r"]).exits(2).says("being driven elsewhere");
        assert!(desk.run(&["list"]).out.contains("running"));

        signal(&child, sent);
        finish(child).exits(code).prints("");
        eventually("no process of the command is left", || {
            std::fs::File::open(desk.path("lock")).unwrap().try_lock().is_ok()
        });
        assert!(!desk.path("ran").exists() && desk.server.requests().len() == 1);

        desk.run(&["resume", "r"]).exits(0).prints("Done.\n");
        assert!(desk.server.results()[0].contains(told));
        assert_eq!(desk.path("ran").exists(), sent == Signal::KILL);
    }
}

#[test]
fn a_silent_server_can_be_interrupted_and_is_given_up_on() {
    let desk = Desk::new([Reply::Silence]);
    let child = desk.command(&["run", "--json", "Go"]).spawn().unwrap();
    eventually("the model is asked", || !desk.server.requests().is_empty());
    signal(&child, Signal::INT);
    assert_eq!(finish(child).exits(130).result()["status"], "interrupted");
    desk.run(&["resume", "--first-byte-timeout", "1", "--max-retries", "1"]).exits(1).says("retrying");
}

const LINES: usize = 6;

/// Appends the numbers up to [`LINES`] to a file, and looks at the file when an outcome is unknown.
fn counter(request: &Request) -> Reply {
    let last = request.said_by("tool").pop().unwrap_or("next 0");
    match last.rsplit_once("next ").map(|(_, number)| number.trim().parse::<usize>().unwrap()) {
        // Five kills in a row must not look like a model that is stuck.
        None => bash(&format!("touch log; echo next $(wc -l < log) # {}", request.messages().len())),
        Some(LINES) => say("Counted."),
        Some(number) => calls(&[
            ("calculate", json!({"expression": format!("{number} + {}", request.messages().len())})),
            ("bash", json!({"command": format!("echo {number} >> log; sleep 0.005; echo next {}", number + 1)})),
        ]),
    }
}

#[test]
fn two_hundred_kills_at_random_moments_lose_nothing_and_repeat_nothing() {
    let start = ["run", "--id", "r", "--json", "--mode", "full", "Count"];
    let (trial, began) = (Desk::at(Server::answering(counter)), Instant::now());
    trial.run(&start).exits(0);
    let (span, mut rng, mut kills) = (began.elapsed().as_micros() as u64, fastrand::Rng::with_seed(1), 0);

    while kills < 200 {
        let (desk, mut announced) = (Desk::at(Server::answering(counter)), Vec::new());
        let mut last = loop {
            let has_task = desk.run(&["show", "r", "--json"]).out.contains("task_started");
            let mut command = match has_task {
                true => desk.command(&["resume", "r", "--json"]),
                false if desk.run(&["show", "r"]).code == 0 => {
                    desk.command(&["resume", "r", "--json", "--mode", "full", "Count"])
                }
                false => desk.command(&start),
            };
            let child = command.spawn().unwrap();
            std::thread::sleep(Duration::from_micros(rng.u64(..span / 2)));
            signal(&child, Signal::KILL);
            let output = child.wait_with_output().unwrap();
            let printed = String::from_utf8_lossy(&output.stdout).into_owned();
            let lines: Vec<Value> = printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
            announced.extend(lines.iter().filter(|line| line["at"].is_number()).cloned());
            if output.status.signal().is_none() {
                Done::from(output).exits(0);
                break lines;
            }
            kills += 1;
        };
        assert_eq!(
            (&last.pop().unwrap()["text"], desk.get("log").as_str()),
            (&json!("Counted."), "0\n1\n2\n3\n4\n5\n")
        );
        let mut stored = desk.run(&["show", "r", "--json"]).lines().into_iter();
        assert!(announced.iter().all(|event| stored.any(|kept| kept == *event)), "an event was lost");
        desk.run(&["replay", "r"]).exits(0);
    }
}

#[test]
fn many_runs_share_one_home_and_workspace_from_its_first_moment() {
    let desk = Desk::at(Server::answering(|request| match request.said_by("tool").len() {
        5 => say("Done."),
        step => bash(&format!("echo {step} >> {}", request.said_by("user")[0])),
    }));
    let children: Vec<_> =
        (0..12).map(|run| desk.command(&["run", "--mode", "full", &format!("file{run}")]).spawn().unwrap()).collect();
    children.into_iter().for_each(|child| drop(finish(child).exits(0)));
    assert_eq!((desk.run(&["list", "--json"]).lines().len(), desk.shell("cat file* | wc -l").trim()), (12, "60"));
}

#[test]
fn a_full_disk_ends_the_run_with_advice_and_it_resumes_once_there_is_room() {
    let desk = Desk::at(Server::answering(counter));
    // With its signal ignored, a limit on file size fails writes as a full disk does.
    let launcher = ["bash", "-c", "trap '' XFSZ; ulimit -f 400; exec \"$0\" \"$@\""];
    let mut limited = through(&launcher, &desk.command(&["run", "--id", "r", "--json", "--mode", "full", "Count"]));
    assert_eq!(limited.done().exits(1).says("free some disk space").result()["status"], "failed");
    desk.run(&["resume", "r"]).exits(0).prints("Counted.\n");
    assert_eq!(desk.get("log"), "0\n1\n2\n3\n4\n5\n");
}
