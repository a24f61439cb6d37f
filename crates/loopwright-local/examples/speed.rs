//! Times replies for `reference/speed.py`, which runs this beside `llama-server`.
//!
//! The argument is a model. Each line of standard input is a `Request` as JSON, and gets a line of
//! JSON with the prompt's tokens, the reply, and the seconds that reading and writing took.

use std::error::Error;
use std::io;
use std::ops::ControlFlow::Continue;
use std::time::Instant;

use loopwright_local::{Chat, Constraint, Engine, Message, Options, Source, Update};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Request {
    question: String,
    max_tokens: usize,
    grammar: Option<String>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let source = std::env::args().nth(1).map_or_else(Source::default, |text| Source::parse(&text));
    let mut options = Options::default();
    options.prefix_cache.max_bytes = 0;
    let mut engine = Engine::load(&source, &options, &mut |_| Continue(()))?;

    for line in io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let chat = Chat {
            messages: vec![Message::User(request.question)],
            max_tokens: Some(request.max_tokens),
            constraint: request.grammar.map_or(Constraint::Free, Constraint::Lark),
            ..Chat::default()
        };
        let (start, mut first_token) = (Instant::now(), None);
        let reply = engine.reply(&chat, &mut |update| {
            if !matches!(update, Update::Reading { .. }) {
                first_token.get_or_insert_with(Instant::now);
            }
            Continue(())
        })?;
        let first_token = first_token.unwrap_or(start);
        let timings = json!({
            "read": reply.usage.prompt - reply.usage.cached,
            "reading": (first_token - start).as_secs_f64(),
            "written": reply.usage.output.saturating_sub(1),
            "writing": first_token.elapsed().as_secs_f64(),
            "text": reply.text,
            "prompt": engine.prompt_tokens(&chat)?,
        });
        println!("{timings}");
    }
    Ok(())
}
