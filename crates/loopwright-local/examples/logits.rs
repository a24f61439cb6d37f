//! Writes a model's logits for `reference/compare.py`, which runs this.
//!
//! Standard input is a `Request` as JSON. Standard output is the prompt's tokens as one line of
//! JSON, then the logits before each token of the answer, as 32-bit floats.

use std::error::Error;
use std::io::{self, Write};
use std::ops::ControlFlow::Continue;

use loopwright_local::{Chat, Engine, Message, Options, Precision, Source, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    model: String,
    precision: String,
    system: String,
    tools: Vec<Signature>,
    question: String,
    answer: Vec<u32>,
}

#[derive(Deserialize)]
struct Signature {
    name: String,
    description: String,
    parameters: Value,
}

fn main() -> Result<(), Box<dyn Error>> {
    let request: Request = serde_json::from_reader(io::stdin())?;
    let precision = match request.precision.as_str() {
        "auto" => Precision::Auto,
        "four" => Precision::Four,
        "eight" => Precision::Eight,
        "full" => Precision::Full,
        other => return Err(format!("{other} is no precision; give auto, four, eight or full").into()),
    };
    let options = Options { precision, ..Options::default() };
    let mut engine = Engine::load(&Source::parse(&request.model), &options, &mut |_| Continue(()))?;

    let tool = |tool: Signature| Tool { name: tool.name, description: tool.description, schema: tool.parameters };
    let mut tokens = engine.prompt_tokens(&Chat {
        system: request.system,
        tools: request.tools.into_iter().map(tool).collect(),
        messages: vec![Message::User(request.question)],
        ..Chat::default()
    })?;
    let mut output = io::stdout().lock();
    writeln!(output, "{}", json!(tokens))?;
    for token in request.answer {
        output.write_all(bytemuck::cast_slice(&engine.logits(&tokens)?))?;
        tokens.push(token);
    }
    Ok(())
}
