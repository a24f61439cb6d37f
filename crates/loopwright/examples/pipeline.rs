//! Agents in roles. A fixed order of them is ordinary Rust; where a model should choose, an agent is a tool.
//!
//! `cargo run --example pipeline -- MODEL`

use loopwright::{Agent, model, prompt, tools};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Review {
    is_good: bool,
    advice: String,
}

#[tokio::main]
async fn main() -> loopwright::Result<()> {
    let model = model::from_env(&std::env::args().nth(1).unwrap_or("anthropic".into()))?;
    let role = |system: &str| Agent::builder(model.clone()).system(system);
    let researcher = role(prompt::STANDARD).surroundings(prompt::surroundings).tool(tools::read_file()).build()?;
    let research = researcher.as_tool("research", "Have a researcher look something up in the project's files.");
    let writer = role("You write one plain sentence. Get your facts from the researcher.").tool(research).build()?;
    let critic = role("You judge whether a sentence is clear.").build()?;

    let conversation = writer.conversation("draft");
    let mut draft = conversation.send("Say under which license this project is. It is in Cargo.toml.").await?;
    let review: Review = critic.ask(format!("Review this sentence: {}", draft.text)).await?;
    if !review.is_good {
        draft = conversation.send(format!("Revise it: {}", review.advice)).await?;
    }
    println!("{}", draft.problem().unwrap_or(draft.text));
    Ok(())
}
