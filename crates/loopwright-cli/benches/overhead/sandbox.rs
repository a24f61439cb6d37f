//! What the sandbox adds to one command.

use loopwright::testing::Scripted;
use loopwright::{Mode, Policy, tools};
use serde_json::json;

use crate::{median_of_five, time_to_answer, unlimited};

const COMMANDS: u32 = 200;

pub async fn measure() {
    assert_eq!(loopwright::sandbox::problem(), None);
    let workspace = tempfile::tempdir().unwrap();
    std::process::Command::new("git").args(["init", "-q"]).arg(workspace.path()).status().unwrap();
    let time_in = async |mode| {
        let touch = |model: Scripted, number| model.call("bash", json!({"command": format!("touch {number}")}));
        let agent = || unlimited((0..COMMANDS).fold(Scripted::new(), touch).say("Done.")).tool(tools::bash());
        median_of_five(async || time_to_answer(agent().workspace(workspace.path()).policy(Policy::new(mode))).await)
            .await
            / COMMANDS
    };
    let (bare, confined) = (time_in(Mode::Full).await, time_in(Mode::Auto).await);
    println!("sandbox: a command takes {bare:.2?} bare and {confined:.2?} confined: {:.2?} more", confined - bare);
}
