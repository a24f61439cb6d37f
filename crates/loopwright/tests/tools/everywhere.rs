//! What each system does in its own way. The commands need nothing but Bash itself.

use loopwright::{Mode, Policy};
use serde_json::json;

use crate::bench::{Bench, Call};

fn bash(command: &str) -> Call {
    ("bash", json!({"command": command}))
}

fn read(path: &str) -> Call {
    ("read_file", json!({"path": path}))
}

fn denying(rule: &'static str) -> Bench {
    Bench::new().with(move |agent| agent.policy(Policy::new(Mode::Full).deny(rule.parse().unwrap())))
}

#[tokio::test]
async fn a_script_reaches_the_shell_as_it_was_written() {
    let (bench, text) = (Bench::new(), format!(r#"a\\b \"é中" *? %PATH% {}"#, "x".repeat(20_000)));
    let result =
        bench.last([bash(&format!("printf %s '{text}' > out; echo one; echo two >&2; exit 3"))]).await.failure();
    assert!(result.starts_with("exit code 3") && result.ends_with("one\ntwo"), "{result}");
    assert_eq!(bench.get("out"), text.as_bytes());
}

/// Starts a job with this option, and types into it. Then stops another.
async fn tend_jobs(option: &str, input: &str) {
    let script = "[ -t 0 ] && on=terminal; printf 'name? '; read name; echo \"hello $name on ${on-pipe}\"; exit 5";
    let start = || ("bash", json!({"command": script, option: true}));
    let answer = ("job", json!({"id": 1, "input": "Ada\n", "wait_for": "exit"}));
    let result = Bench::new().last([start(), answer]).await.0.text;
    assert!(result.contains("exit code 5") && result.contains(&format!("hello Ada on {input}")), "{result}");
    let result = Bench::new().last([start(), ("job", json!({"id": 1, "stop": true}))]).await.success();
    assert!(result.starts_with("Job 1: stopped"), "{result}");
}

#[tokio::test]
async fn a_job_reads_a_pipe_and_can_be_stopped() {
    tend_jobs("background", "pipe").await;
}

#[tokio::test]
async fn a_job_reads_its_own_terminal_and_can_be_stopped() {
    tend_jobs("tty", "terminal").await;
}

#[tokio::test]
async fn paths_are_shown_with_slashes_and_rules_fit_them() {
    let bench = denying("read_file(src/*.pem)");
    bench.put("src/deep/a.txt", "text");
    bench.put("src/key.pem", "text");
    let found = bench.call("search_files", json!({"pattern": "text", "glob": "src/**"})).await.success();
    assert!(found.starts_with("src/deep/a.txt:1:") && !found.contains("key.pem"), "{found}");
    for path in ["src/key.pem", bench.path("src/key.pem").to_str().unwrap()] {
        assert!(bench.last([read(path)]).await.failure().contains("read_file(src/*.pem)"), "{path}");
    }
}

#[cfg(not(target_os = "linux"))]
#[tokio::test]
async fn a_deny_rule_holds_in_any_case() {
    let bench = denying("read_file(Keys/*.pem)");
    bench.put("Keys/a.pem", "secret");
    for call in [read("KEYS/A.PEM"), ("write_file", json!({"path": "keys/NEW.PEM", "content": "x"}))] {
        assert!(bench.last([call]).await.failure().contains("read_file(Keys/*.pem)"));
    }
    for command in ["GIT push", "git.exe -C . push"] {
        assert!(denying("bash(git push *)").last([bash(command)]).await.failure().contains("bash(git push *)"));
    }
}

#[cfg(windows)]
#[tokio::test]
async fn each_windows_spelling_leads_to_the_one_file_or_is_refused() {
    use loopwright::os::{RealPath, slashed};

    let bench = denying(r"read_file(keys\*)");
    bench.put("keys/a", "secret");
    let usual = slashed(&bench.path("keys/a").real_path().unwrap()).into_owned();
    let (of_git_bash, long) = (format!("/{}", usual.replace(':', "")), bench.path("keys/a").canonicalize().unwrap());
    for path in [r"keys\a", &usual.to_lowercase(), &of_git_bash, long.to_str().unwrap()] {
        assert!(bench.last([read(path)]).await.failure().contains("read_file(keys/*)"), "{path}");
    }
    for (path, why) in [("keys./a", "dot"), ("keys::$INDEX_ALLOCATION/a", "colon"), ("nul", "device"), ("C:a", "drive")]
    {
        assert!(bench.last([read(path)]).await.failure().contains(why), "{path}");
    }
}
