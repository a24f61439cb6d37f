//! What the sandbox adds to one command: in an empty repository, in a big one, and late in a long run.

use std::path::Path;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use loopwright::testing::Scripted;
use loopwright::{Access, Call, Decision, Mode, Policy, Tool, tools};
use serde_json::{Value, json};

use crate::steps::{RESULT_BYTES, reader};
use crate::{time_to_answer, unlimited};

const COMMANDS: usize = 50;
const FILES: usize = 200_000;
const STEPS: usize = 10_000;

pub async fn measure() {
    let tier = loopwright::sandbox::tier().unwrap();
    let workspace = tempfile::tempdir_in("/var/tmp").unwrap();
    let root = workspace.path();
    std::process::Command::new("git").args(["init", "-q"]).arg(root).status().unwrap();
    std::fs::write(root.join(".env"), "PORT=8000\nAPI_TOKEN=not-a-real-one-1234\n").unwrap();
    println!("sandbox: with {tier:?}");
    compare("in an empty repository", root).await;
    for number in 0..FILES {
        let folder = root.join(format!("{}/{}", number / 1_000, number / 10));
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(folder.join(number.to_string()), "")).unwrap();
    }
    compare(&format!("in {FILES} files"), root).await;

    // What grows with a run is the process, which each command forks. So these run in the last step of a long one.
    let held = root.to_owned();
    let read = Tool::new("read", "Reads a page.", move |page: Value| {
        let root = held.clone();
        async move {
            if page["page"] == STEPS {
                compare(&format!("there, after {STEPS} steps"), &root).await;
            }
            Ok(format!("{:-<RESULT_BYTES$}", page.to_string()))
        }
    });
    time_to_answer(unlimited(reader(STEPS, channel().0)).tool(read.read_only())).await;
}

async fn compare(setting: &str, workspace: &Path) {
    let (mut bare, mut confined) = ((Duration::MAX, Duration::MAX), (Duration::MAX, Duration::MAX));
    for _ in 0..7 {
        bare = bare.min(times(Mode::Full, workspace).await);
        confined = confined.min(times(Mode::Auto, workspace).await);
    }
    let [more, at_first] = [confined.0.saturating_sub(bare.0), confined.1.saturating_sub(bare.1)];
    println!(
        "sandbox: {setting}, a command takes {:.2?} bare and {more:.2?} more confined; the first, {at_first:.2?} more",
        bare.0
    );
}

/// The median time of a step that runs a command, and the time of the first.
async fn times(mode: Mode, workspace: &Path) -> (Duration, Duration) {
    let touch = |model: Scripted, number| model.call("bash", json!({"command": format!("touch file-{number}")}));
    let (sender, starts) = channel();
    let clock = move |_: &Call, _: &Access| {
        sender.send(Instant::now()).unwrap();
        Decision::Allow
    };
    let agent = unlimited((0..=COMMANDS).fold(Scripted::new(), touch).say("Done.")).tool(tools::bash());
    time_to_answer(agent.workspace(workspace).policy(Policy::new(mode)).rule(clock)).await;
    let starts: Vec<Instant> = starts.try_iter().collect();
    let mut times: Vec<Duration> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let first = times[0];
    times.sort();
    (times[COMMANDS / 2], first)
}
