//! `search_files` in 200,000 files, beside `rg`, which must be on the `PATH`.

use std::process::Command;
use std::time::{Duration, Instant};

use loopwright::testing::{self, Scripted};
use loopwright::tools;
use serde_json::json;

use crate::unlimited;

pub async fn measure() {
    let workspace = tempfile::tempdir().unwrap();
    for number in 0..200_000 {
        let folder = workspace.path().join(format!("{}/{}", number / 1000, number / 20));
        std::fs::create_dir_all(&folder).unwrap();
        let rare = if number % 2000 == 0 { "fn needle_42() {}\n" } else { "" };
        let text = format!("let value_{number} = compute(first, second);\n").repeat(50) + rare;
        std::fs::write(folder.join(format!("{number}.rs")), text).unwrap();
    }
    assert!(Command::new("git").args(["init", "-q"]).arg(workspace.path()).status().unwrap().success());

    // Each has 100 matches, so neither program can stop early.
    for pattern in ["needle", r"(?i)fn \w+_\d+\("] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..7 {
            let model = Scripted::new().call("search_files", json!({"pattern": pattern})).say("Done.");
            let agent = unlimited(model).tool(tools::search_files()).workspace(workspace.path()).build().unwrap();
            let start = Instant::now();
            let outcome = agent.run("Go.").await.unwrap();
            ours.push(start.elapsed());
            assert_eq!(testing::results(agent.journal(), &outcome.run).unwrap()[0].text.lines().count(), 100);

            let start = Instant::now();
            let found = Command::new("rg").args(["-n", pattern, "."]).current_dir(workspace.path()).output().unwrap();
            theirs.push(start.elapsed());
            assert_eq!(String::from_utf8_lossy(&found.stdout).lines().count(), 100);
        }
        let [ours, theirs] = [ours, theirs].map(|mut times: Vec<Duration>| *times.select_nth_unstable(3).1);
        let ratio = ours.as_secs_f64() / theirs.as_secs_f64();
        println!("search: {pattern} takes {ours:.2?}; rg {theirs:.2?}; ratio {ratio:.2}");
    }
}
