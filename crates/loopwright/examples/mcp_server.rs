//! Two typed tools, published over MCP on stdin and stdout. The same `Tool`s would serve an agent.

use loopwright::{Tool, mcp};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let upper = Tool::new("to_uppercase", "Turn a text into capitals.", async |Text { text }| Ok(text.to_uppercase()));
    let count = Tool::new("count_words", "Count the words of a text.", async |Text { text }| {
        Ok(text.split_whitespace().count())
    });
    Ok(mcp::Server::new([upper.read_only(), count.read_only()])?.serve_stdio().await?)
}
