//! A snapshot of an unchanged workspace of 20,000 files, beside `git status` on it.

use std::process::Command;
use std::time::{Duration, Instant};

use loopwright::testing::Scripted;
use loopwright::{Journal, Tool};
use serde_json::{Value, json};

use crate::{median_of_five, time_to_answer, unlimited};

pub async fn measure() {
    let (workspace, data) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for number in 0..20_000 {
        let folder = workspace.path().join(format!("{}/{}", number / 1000, number / 20));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{number}.txt")), format!("file {number}\n").repeat(50)).unwrap();
    }
    // Both tools read a file again while its time stamp is too fresh to trust.
    std::thread::sleep(Duration::from_secs(3));
    let git = |arguments: &str| {
        let (mut git, start) = (Command::new("git"), Instant::now());
        assert!(git.args(arguments.split(' ')).current_dir(workspace.path()).output().unwrap().status.success());
        start.elapsed()
    };
    for arguments in ["init", "add .", "-c user.name=t -c user.email=t@example.com -c gc.auto=0 commit -m Start"] {
        git(arguments);
    }

    let journal = Journal::open(data.path()).unwrap();
    let time_of = async |calls: u32| {
        let model = (0..calls).fold(Scripted::new(), |model, number| model.call("idle", json!({"number": number})));
        let idle = Tool::new("idle", "Could change anything.", async |_: Value| Ok("idle"));
        let agent = unlimited(model.say("Done.")).tool(idle).workspace(workspace.path()).journal(journal.clone());
        time_to_answer(agent.snapshots()).await
    };
    let first = time_of(1).await;
    // One snapshot is taken before each call, and one after.
    let snapshot = median_of_five(async || time_of(10).await).await / 20;
    let status = median_of_five(async || git("status")).await;
    let ratio = snapshot.as_secs_f64() / status.as_secs_f64();
    println!(
        "snapshot: the first takes {first:.2?}, later ones {snapshot:.2?}; git status {status:.2?}; ratio {ratio:.2}"
    );
}
