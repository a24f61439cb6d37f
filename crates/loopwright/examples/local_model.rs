//! A model that runs in the process: no key and no server. The first start downloads 2 GB.
//!
//! `cargo run --release --features local --example local_model`

use loopwright::model::{Delta, Local};
use loopwright::{Agent, Update, prompt, tools};

#[tokio::main]
async fn main() -> loopwright::Result<()> {
    let agent = Agent::builder(Local::new("")?)
        .system(prompt::STANDARD)
        .tools([tools::calculate(), tools::get_current_date()])
        .build()?;

    let mut task = agent.run("What is 15% of 847?");
    while let Some(update) = task.update().await {
        if let Update::Delta(Delta::Progress { label, done, total }) = update {
            eprint!("\r{label}: {done} of {total}   ");
        }
    }
    let outcome = task.await?;
    println!("\n{}", outcome.problem().unwrap_or(outcome.text));
    Ok(())
}
