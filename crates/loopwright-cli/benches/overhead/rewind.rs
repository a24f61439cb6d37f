//! What recording costs a command, and how long a rewind takes. Each pair is timed in turns.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use loopwright::testing::Scripted;
use loopwright::{Agent, Journal, Mode, Policy, tools};
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::{time_to_answer, unlimited};

const CRATES: &str =
    "cargo init --quiet --name trial --vcs none; cargo add --quiet serde_json regex; cargo fetch --quiet";
const PACKAGES: &str =
    "echo {} > package.json; npm install --silent --cache ../npm --no-audit eslint@9 typescript@5 vite@6
    # A lock file with no addresses needs more in the cache.
    rm -r node_modules; npm install --silent --cache ../npm --no-audit";

fn by_hand(folder: &Path, script: &str) -> Duration {
    let start = Instant::now();
    let output = Command::new("bash").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    start.elapsed()
}

fn agent(folder: &Path, journal: &Journal, mode: Mode, script: &str) -> loopwright::AgentBuilder {
    let model = Scripted::new().call("bash", json!({"command": script, "timeout_seconds": 600})).say("Done.");
    unlimited(model)
        .tool(tools::bash())
        .policy(Policy::new(mode))
        .workspace(folder)
        .journal(journal.clone())
        .snapshots()
}

/// The time of a whole run, whose one command must succeed.
async fn recorded(folder: &Path, journal: &Journal, mode: Mode, script: &str) -> Duration {
    let time = time_to_answer(agent(folder, journal, mode, script)).await;
    let calls = loopwright::journal::Calls::all(&journal.records(&journal.runs().unwrap()[0].id).unwrap());
    assert!(calls[0].result.as_ref().unwrap().text.starts_with("exit code 0"), "{:?}", calls[0].result);
    time
}

fn files(count: u32) -> TempDir {
    let workspace = tempdir().unwrap();
    for number in 0..count {
        let folder = workspace.path().join(format!("{}/{}", number / 1000, number / 20));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{number}.txt")), format!("file {number}\n").repeat(50)).unwrap();
    }
    by_hand(workspace.path(), "sync");
    workspace
}

async fn compare(what: &str, other: &str, rounds: usize, mut trial: impl AsyncFnMut() -> [Duration; 2]) {
    let mut pairs = Vec::new();
    for _ in 0..rounds {
        pairs.push(trial().await);
    }
    let [ours, theirs] = [0, 1].map(|side| {
        pairs.sort_by_key(|pair| pair[side]);
        pairs[rounds / 2][side]
    });
    println!("{what}: {ours:.2?}; {other} {theirs:.2?}; ratio {:.2}", ours.as_secs_f64() / theirs.as_secs_f64());
}

pub async fn measure() {
    let (big, empty) = (files(200_000), files(0));
    for mode in [Mode::Full, Mode::Auto] {
        compare(&format!("the first command in 200,000 files, mode {mode:?}"), "in none", 21, async || {
            let mut times = [Duration::ZERO; 2];
            for (time, workspace) in times.iter_mut().zip([&big, &empty]) {
                let data = tempdir().unwrap();
                *time =
                    recorded(workspace.path(), &Journal::open(data.path()).unwrap(), mode, "echo $$$RANDOM >> note")
                        .await;
            }
            times
        })
        .await;
    }

    let (workspace, data) = (files(5_000), tempdir().unwrap());
    let (folder, journal) = (workspace.path(), Journal::open(data.path()).unwrap());
    let change = "find . -name '*.txt' | xargs sed -i 1d";
    by_hand(folder, "git init; git add .; git -c user.name=t -c user.email=t@example.com -c gc.auto=0 commit -m Start");
    compare("rewinding 5,000 files", "git checkout", 5, async || {
        let agent: Agent = agent(folder, &journal, Mode::Full, change).build().unwrap();
        let run = agent.run("Go.").await.unwrap().run;
        by_hand(folder, "sync");
        let start = Instant::now();
        assert_eq!(journal.rewind(&run, 0).unwrap().restored.len(), 5_000);
        let ours = start.elapsed();
        by_hand(folder, &format!("{change}; sync"));
        [ours, by_hand(folder, "git checkout .")]
    })
    .await;
}

pub async fn measure_cargo() {
    measure_build("cargo build", CRATES, "rm -rf target", "cargo build --offline", 7).await;
}

pub async fn measure_npm() {
    measure_build(
        "npm install",
        PACKAGES,
        "rm -rf node_modules",
        "npm install --offline --cache ../npm --no-audit",
        15,
    )
    .await;
}

/// `set_up` fetches what the build needs.
async fn measure_build(name: &str, set_up: &str, clean: &str, build: &str, rounds: usize) {
    let (root, data) = (tempdir().unwrap(), tempdir().unwrap());
    let (folder, journal) = (root.path().join("project"), Journal::open(data.path()).unwrap());
    std::fs::create_dir(&folder).unwrap();
    by_hand(&folder, set_up);
    compare(&format!("{name}, recorded"), "bare", rounds, async || {
        by_hand(&folder, &format!("{clean}; sync"));
        let ours = recorded(&folder, &journal, Mode::Full, build).await;
        by_hand(&folder, &format!("{clean}; sync"));
        [ours, by_hand(&folder, build)]
    })
    .await;
}
