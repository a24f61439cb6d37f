//! A worker with a tool of its own: `cargo run -p loopwright-temporal --example own_tools -- MODEL STORE FOLDER`.

use loopwright::{Agent, Tool, model};
use loopwright_temporal::{Result, Runs, Store, Worker};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let [_, model, store, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("give MODEL STORE FOLDER")
    };
    let count = Tool::new("count_words", "Count the words of a text.", async |Text { text }| {
        Ok(text.split_whitespace().count())
    });
    let agent = Agent::builder(model::from_env(model)?).tool(count.read_only()).build()?;

    let runs = Runs::connect(None, "loopwright", Store::open(store)?).await?;
    Worker::new(agent, folder).serve(&runs, async { drop(tokio::signal::ctrl_c().await) }).await
}
