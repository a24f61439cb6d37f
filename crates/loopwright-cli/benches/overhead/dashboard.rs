//! How long Chromium takes to show a big home and a long run, beside small ones. It needs Playwright for Python.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use loopwright::testing::Scripted;
use loopwright::{Journal, Tool};
use serde_json::{Value, json};

use crate::unlimited;

async fn times_of(runs: u32, steps: u32) -> [f64; 2] {
    let data = tempfile::tempdir().unwrap();
    let journal = Journal::open(data.path()).unwrap();
    let read =
        Tool::new("read", "Reads a page.", async |page: Value| Ok(format!("{:-<2000}", page.to_string()))).read_only();
    for (run, steps) in (1..runs).map(|run| (run.to_string(), 0)).chain([("long".to_owned(), steps - 1)]) {
        let model = (0..steps).fold(Scripted::new(), |model, page| model.call("read", json!({"page": page})));
        let agent = unlimited(model.say("Done.")).tool(read.clone()).journal(journal.clone()).build().unwrap();
        assert_eq!(agent.conversation(run).send("Go.").await.unwrap().problem(), None);
    }
    let mut server = Command::new(env!("CARGO_BIN_EXE_loopwright"));
    let mut server =
        server.arg("dashboard").env("LOOPWRIGHT_HOME", data.path()).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/overhead/open_pages.py");
    let output = Command::new("python3").args([script, &address]).stderr(Stdio::inherit()).output().unwrap();
    server.kill().and_then(|()| server.wait()).unwrap();
    serde_json::from_slice(&output.stdout).expect("the times of both pages")
}

pub async fn measure() {
    let (small, big) = (times_of(10, 10).await, times_of(10_000, 5_000).await);
    for (page, (small, big)) in ["10 and 10,000 runs", "10 and 5,000 steps"].into_iter().zip(small.into_iter().zip(big))
    {
        println!("dashboard: {page} open in {small:.0} ms and {big:.0} ms; ratio {:.2}", big / small);
    }
}
