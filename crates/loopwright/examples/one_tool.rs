//! An agent with one typed tool.
//!
//! `ANTHROPIC_API_KEY=… cargo run --example one_tool`, or name another model: `-- ollama:qwen3`.

use loopwright::{Agent, Tool, model};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Letter {
    word: String,
    /// The letter to count.
    letter: char,
}

#[tokio::main]
async fn main() -> loopwright::Result<()> {
    let model = model::from_env(&std::env::args().nth(1).unwrap_or("anthropic".into()))?;
    let count = Tool::new("count_letter", "Count how often a letter is in a word.", async |Letter { word, letter }| {
        Ok(word.matches(letter).count())
    });
    let agent = Agent::builder(model).tool(count.read_only()).build()?;

    let outcome = agent.run("How often is the letter r in 'strawberry'?").await?;
    println!("{}", outcome.problem().unwrap_or(outcome.text));
    Ok(())
}
