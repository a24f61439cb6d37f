//! Trials against real servers, which the one who runs them starts:
//!
//! ```text
//! LIVE_LLAMACPP=http://127.0.0.1:PORT cargo test -p loopwright --test wire live::llama -- --ignored
//! LIVE_OLLAMA=127.0.0.1:PORT          cargo test -p loopwright --test wire live::ollama -- --ignored
//! ```
//!
//! `LIVE_MODEL` names a model that takes tools; the default is `smollm3`.

use std::sync::Arc;

use loopwright::model::{Connection, Model, ollama_models};
use loopwright::{FailureKind, Part};

use crate::support::*;

fn address(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable} to the server's address"))
}

fn model_name() -> String {
    std::env::var("LIVE_MODEL").unwrap_or("smollm3".into())
}

fn live(provider: &str, name: &str, base_url: String) -> Arc<dyn Model> {
    connect(provider, name, Connection { base_url: Some(base_url), key: Some("none".into()), ..Connection::default() })
}

async fn assert_calls_and_answers(model: &dyn Model) {
    let mut request = request([user("Use the read tool to read notes.txt, then tell me the password in it.")]);
    let reply = ask(model, &request).await.unwrap();
    println!("{}: {reply:?}", model.name());
    let call = reply.parts.iter().find_map(Part::as_call).expect("the model should call the tool");
    assert_eq!((call.name.as_str(), call.arguments["path"].as_str()), ("read", Some("notes.txt")));

    request.messages.extend(step(model.name(), reply.parts, "The password is marmalade.").map(Arc::new));
    let reply = ask(model, &request).await.unwrap();
    println!("{}: {reply:?}", model.name());
    assert!(Part::text_of(&reply.parts).contains("marmalade") && reply.tokens.is_some());
}

/// Returns the window that the error states.
async fn assert_overflows(model: &dyn Model, window: u64) -> Option<u64> {
    let failure = ask(model, &request([user(&"word ".repeat(window as usize + 100))])).await.unwrap_err();
    println!("{}: {failure:?}", model.name());
    assert_eq!(failure.kind, FailureKind::Overflow);
    failure.window
}

#[tokio::test]
#[ignore = "needs a llama-server at LIVE_LLAMACPP"]
async fn llama_server_works_through_its_three_formats() {
    let root = address("LIVE_LLAMACPP");
    let window = live("llamacpp", &model_name(), format!("{root}/v1")).profile().await.window;
    for (provider, path) in [("openai-chat", "/v1"), ("openai", "/v1"), ("anthropic", "")] {
        let model = live(provider, &model_name(), format!("{root}{path}"));
        assert_eq!(assert_overflows(&*model, window).await, Some(window));
        assert_calls_and_answers(&*model).await;
    }
}

#[tokio::test]
#[ignore = "needs an Ollama at LIVE_OLLAMA"]
async fn ollama_works_through_its_own_format() {
    let host = address("LIVE_OLLAMA");
    assert!(ollama_models(Some(&host)).await.unwrap().iter().any(|name| name.starts_with(&model_name())));
    let failure = ask(&*live("ollama", "no-such-model", host.clone()), &hello()).await.unwrap_err();
    assert_says(&failure.message, "ollama pull no-such-model");

    let model = live("ollama", &model_name(), host);
    println!("{:?}", model.profile().await);
    assert_overflows(&*model, hello().window).await;
    assert_calls_and_answers(&*model).await;
}
