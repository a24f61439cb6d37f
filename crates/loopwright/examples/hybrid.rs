//! A small model runs the loop, and puts hard questions to a strong one, which sees nothing else.
//!
//! `cargo run --example hybrid -- ollama:qwen3 anthropic`

use loopwright::{Agent, model, prompt, tools};

#[tokio::main]
async fn main() -> loopwright::Result<()> {
    let named = |place, usual: &str| model::from_env(&std::env::args().nth(place).unwrap_or(usual.into()));
    let agent = Agent::builder(named(1, "ollama:qwen3")?)
        .system(prompt::STANDARD)
        .tools([tools::calculate(), tools::ask_cloud_expert(named(2, "anthropic")?)])
        .build()?;

    let outcome = agent.run("What is 17 * 23? And ask the expert, in one sentence, why the sky is blue.").await?;
    println!("{}", outcome.problem().as_ref().unwrap_or(&outcome.text));
    for line in outcome.bill.lines() {
        let cost = line.cost_usd.map_or("cost unknown".into(), |dollars| format!("${dollars:.4}"));
        eprintln!("{}: {} tokens, {cost}", line.model, line.tokens.total());
    }
    Ok(())
}
