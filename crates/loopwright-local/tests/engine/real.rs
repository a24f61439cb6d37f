//! A real model from the hub. Run these with `cargo test -p loopwright-local -- --ignored`.

use loopwright_local::{Chat, Constraint, Engine, Finish, Message, Options, Source};
use serde_json::json;

use crate::tiny::{ask, load, reply, tool};

fn smollm2() -> Engine {
    load(&Source::Hub("HuggingFaceTB/SmolLM2-135M-Instruct".into()), &Options::default()).unwrap()
}

#[test]
#[ignore = "downloads 270 MB from the Hugging Face hub"]
fn it_answers_a_question() {
    let reply = reply(&mut smollm2(), &ask("What is the capital of France?"));
    assert!(reply.text.contains("Paris"), "{reply:?}");
}

#[test]
#[ignore = "downloads 270 MB from the Hugging Face hub"]
fn it_calls_a_tool_and_goes_on_from_its_cache() {
    let mut engine = smollm2();
    let schema = json!({"properties": {"city": {"type": "string", "maxLength": 30}}, "required": ["city"]});
    let mut chat = Chat {
        tools: vec![tool("get_weather", schema)],
        constraint: Constraint::Required,
        ..ask("What is the weather in Tokyo?")
    };
    let first = reply(&mut engine, &chat);
    assert_eq!(first.finish, Finish::Stop);
    assert!(first.calls[0].arguments["city"].is_string());

    chat.messages.push(Message::Assistant { text: first.text, calls: first.calls });
    chat.messages.push(Message::ToolResult("Sunny".into()));
    chat.constraint = Constraint::Json(json!({"type": "boolean"}));
    let second = reply(&mut engine, &chat);
    assert!(second.text.parse::<bool>().is_ok());
    assert!(second.usage.cached > first.usage.prompt + first.usage.output / 2);
}
