//! How long Chromium takes to show a big home and a long run, beside small ones. It needs Playwright for Python.

use std::process::{Command, Stdio};

use loopwright::testing::Scripted;
use loopwright::{Journal, Mode, Policy, Tool, tools};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::unlimited;

const FILES: u32 = 5;
const LINES: u32 = 200;

/// The run `long` reads a page of 2 KB and edits a line, in turns.
async fn home(runs: u32, steps: u32) -> [TempDir; 2] {
    let [data, workspace] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let line = |line: u32, edits: u32| format!("let value_{line} = compute({edits});\n");
    for file in 0..FILES {
        let text: String = (0..LINES).map(|number| line(number, 0)).collect();
        std::fs::write(workspace.path().join(format!("{file}.rs")), text).unwrap();
    }
    let step = |model: Scripted, step: u32| {
        let (file, number, edits) = (step / 2 % FILES, step / 2 / FILES % LINES, step / 2 / FILES / LINES);
        let edit = json!({"path": format!("{file}.rs"), "old": line(number, edits), "new": line(number, edits + 1)});
        if step.is_multiple_of(2) { model.call("edit_file", edit) } else { model.call("read", json!({"page": step})) }
    };
    let read =
        Tool::new("read", "Reads a page.", async |page: Value| Ok(format!("{:-<2000}", page.to_string()))).read_only();
    let journal = Journal::open(data.path()).unwrap();
    for (run, steps) in [("long".to_owned(), steps - 1)].into_iter().chain((1..runs).map(|run| (run.to_string(), 0))) {
        let agent = unlimited((0..steps).fold(Scripted::new(), step).say("Done.")).journal(journal.clone());
        let agent = match steps {
            0 => agent,
            _ => agent.tools([read.clone(), tools::edit_file()]).policy(Policy::new(Mode::Full)).snapshots(),
        };
        let outcome = agent.workspace(workspace.path()).build().unwrap().conversation(run).send("Go.").await;
        assert_eq!(outcome.unwrap().problem(), None);
    }
    [data, workspace]
}

pub async fn measure() {
    let ([small, _small_files], [big, _big_files]) = (home(10, 10).await, home(10_000, 5_000).await);
    let mut script = Command::new("python3");
    script.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/overhead/open_pages.py"));
    script.arg(env!("CARGO_BIN_EXE_loopwright")).args([small.path(), big.path()]).stdin(Stdio::null());
    assert!(script.status().unwrap().success());
}
