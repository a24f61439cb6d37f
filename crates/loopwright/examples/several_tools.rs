//! Built-in tools, events as they happen, and an answer that is a Rust value.
//!
//! `cargo run --example several_tools -- MODEL`

use loopwright::{Agent, Event, Mode, Part, Policy, Prompt, Schema, Update, model, prompt, tools};

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Project {
    license: String,
    edition: u32,
}

#[tokio::main]
async fn main() -> loopwright::Result<()> {
    let agent = Agent::builder(model::from_env(&std::env::args().nth(1).unwrap_or("anthropic".into()))?)
        .system(prompt::STANDARD)
        .surroundings(prompt::surroundings)
        .tools([tools::read_file(), tools::list_files(), tools::search_files()])
        .policy(Policy::new(Mode::Plan))
        .build()?;

    let question = Prompt::new("Read Cargo.toml. Which license and Rust edition does this project have?");
    let mut task = agent.run(question.answer_schema(Schema::of::<Project>()));
    while let Some(update) = task.update().await {
        if let Update::Event(record) = update
            && let Event::ModelReplied { parts, .. } = &record.event
        {
            parts.iter().filter_map(Part::as_call).for_each(|call| eprintln!("{} {}", call.name, call.arguments));
        }
    }

    let Project { license, edition } = task.await?.parse()?;
    println!("{license}, edition {edition}");
    Ok(())
}
