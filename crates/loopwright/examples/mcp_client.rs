//! An agent that discovers the tools of the example `mcp_server`, and calls them.
//!
//! `cargo build --features mcp --examples`, then `cargo run --features mcp --example mcp_client -- MODEL`

use loopwright::mcp::{Entry, Options, Servers};
use loopwright::{Agent, Policy, model, prompt};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let program = std::env::current_exe()?.with_file_name("mcp_server");
    let entry = Entry { is_required: true, ..Entry::program("text", program.to_string_lossy(), &[]) };
    let servers = Servers::connect(vec![entry], Options::default(), &mut Vec::new()).await?;

    let agent = Agent::builder(model::from_env(&std::env::args().nth(1).unwrap_or("anthropic".into()))?)
        .system(prompt::STANDARD)
        .toolbox(servers.clone())
        .policy(Policy::default().allow("text__*".parse()?))
        .build()?;
    let outcome = agent.run("Turn 'the quick brown fox' into capitals, and count its words.").await?;
    println!("{}", outcome.problem().unwrap_or(outcome.text));
    servers.close().await;
    Ok(())
}
