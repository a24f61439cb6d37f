//! Measures how fast a model starts, reads and writes.
//!
//! `cargo run --release -p loopwright-local --example speed -- [MODEL] [PROMPT_TOKENS]`

use std::error::Error;
use std::ops::ControlFlow::Continue;
use std::time::Instant;

use loopwright_local::{Chat, Constraint, Engine, Message, Options, Source, Tool, Update};
use serde_json::json;

const REPLY_TOKENS: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let source = arguments.next().map_or_else(Source::default, |text| Source::parse(&text));
    let prompt_tokens = arguments.next().map_or(Ok(512), |text| text.parse())?;
    let prefixes = tempfile::tempdir()?;
    let mut options = Options::default();
    options.prefix_cache.folder = Some(prefixes.path().to_owned());

    let mut chat = Chat {
        messages: vec![Message::User("Tell a long story about a lighthouse.".into())],
        tools: vec![Tool {
            name: "bash".into(),
            description: "Runs a shell command.".into(),
            schema: json!({"properties": {"command": {"type": "string"}}, "required": ["command"]}),
        }],
        constraint: Constraint::Auto,
        max_tokens: Some(REPLY_TOKENS),
        ..Chat::default()
    };
    // The second engine stands for a second process: it finds the prefix on disk.
    for run in ["cold prefix", "saved prefix"] {
        let start = Instant::now();
        let mut engine = Engine::load(&source, &options, &mut |_| Continue(()))?;
        let loaded = start.elapsed();
        while engine.prompt_tokens(&chat)?.len() < prompt_tokens {
            chat.system += "Write plainly, and prefer short words to long ones. ";
        }

        let start = Instant::now();
        let mut first_token = None;
        let reply = engine.reply(&chat, &mut |update| {
            if !matches!(update, Update::Reading { .. }) {
                first_token.get_or_insert_with(|| start.elapsed());
            }
            Continue(())
        })?;
        let reading = first_token.unwrap_or_default();
        let writing = start.elapsed() - reading;
        let (read, written) = (reply.usage.prompt - reply.usage.cached, reply.usage.output - 1);
        println!(
            "{run}: loaded in {loaded:.2?}; read {read} tokens in {reading:.2?} ({:.1}/s); wrote {written} in {writing:.2?} ({:.1}/s)",
            read as f64 / reading.as_secs_f64(),
            written as f64 / writing.as_secs_f64(),
        );
    }
    Ok(())
}
