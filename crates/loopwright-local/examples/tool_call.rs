//! Lets the model call a tool, and then answer with its result.
//!
//! `cargo run --release -p loopwright-local --example tool_call -- [MODEL]`

use std::ops::ControlFlow::Continue;

use loopwright_local::{Chat, Constraint, Engine, Error, Message, Options, Source, Tool};
use serde_json::json;

fn main() -> Result<(), Error> {
    let source = std::env::args().nth(1).map_or_else(Source::default, |text| Source::parse(&text));
    let mut engine = Engine::load(&source, &Options::default(), &mut |_| Continue(()))?;
    let mut chat = Chat {
        messages: vec![Message::User("What is the weather in 东京? Answer in Chinese.".into())],
        tools: vec![Tool {
            name: "get_weather".into(),
            description: "Gives the current weather in a city.".into(),
            schema: json!({
                "type": "object",
                "properties": {"city": {"type": "string"}},
                "required": ["city"],
            }),
        }],
        constraint: Constraint::Required,
        max_tokens: Some(100),
        ..Chat::default()
    };
    let first = engine.reply(&chat, &mut |_| Continue(()))?;
    println!("{:?}\n{:?}", first.calls, first.usage);

    chat.messages.push(Message::Assistant { text: first.text, calls: first.calls });
    chat.messages.push(Message::ToolResult("Light rain, 12 °C".into()));
    chat.constraint = Constraint::Auto;
    let second = engine.reply(&chat, &mut |_| Continue(()))?;
    println!("{}\n{:?}", second.text, second.usage);
    Ok(())
}
