//! Ollama's window, and the list of its models.

use loopwright::FailureKind;
use loopwright::model::{Effort, Price, Request, ollama_models};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_window_fits_both_the_model_and_the_machine() {
    let shown = |trained, parameters| {
        Answer::json(
            200,
            json!({"model_info": {"general.architecture": "x", "x.context_length": trained}, "parameters": parameters}),
        )
    };
    for (name, answer, window, price) in [
        ("m", shown(262_144, ""), 16_384, Some(Price::FREE)),
        ("m", shown(4096, ""), 4096, Some(Price::FREE)),
        ("m", shown(262_144, "stop \"x\"\nnum_ctx    65536"), 65_536, Some(Price::FREE)),
        ("m", Answer::error(404, "No."), 16_384, Some(Price::FREE)),
        ("m:120b-cloud", shown(262_144, ""), 262_144, None),
    ] {
        let server = Server::start([answer]).await;
        let profile = connect("ollama", name, connection(&server)).profile().await;
        assert_eq!((profile.window, profile.price), (window, price));
        assert_eq!(
            (server.received()[0].path.as_str(), server.received()[0].json()),
            ("/api/show", json!({"model": name}))
        );
    }
}

#[tokio::test]
async fn a_model_that_cannot_think_is_not_asked_to() {
    let server =
        Server::start([Answer::json(200, json!({"capabilities": ["tools"]})), Wire::Ollama.stream(&Say::text("Hi"))])
            .await;
    let model = model("ollama", &server);
    model.profile().await;
    ask(&*model, &Request { effort: Some(Effort::High), ..hello() }).await.unwrap();
    assert_eq!(server.received()[1].json().get("think"), None);
}

#[tokio::test]
async fn a_count_too_low_for_the_prompt_shows_that_it_was_cut() {
    for (prompt, count, expected) in [
        ("word ".repeat(15_000), 2050, Some(FailureKind::Overflow)),
        ("中文".repeat(10_000), 2050, Some(FailureKind::Overflow)),
        ("understanding ".repeat(3000), 6000, None),
        // Long runs of one sign really are few tokens.
        (format!("{}{}", "-".repeat(80), " ".repeat(80)).repeat(500), 2050, None),
    ] {
        let server = Server::start([Answer::json(
            200,
            json!({"message": {"content": "Hi"}, "done": true, "prompt_eval_count": count}),
        )])
        .await;
        assert_eq!(
            ask(&*model("ollama", &server), &request([user(&prompt)])).await.err().map(|failure| failure.kind),
            expected
        );
    }
}

#[tokio::test]
async fn its_chat_models_are_listed_with_those_that_take_tools_first() {
    let models = json!([
        {"name": "plain", "capabilities": ["completion"]},
        {"name": "vectors", "capabilities": ["embedding"]},
        {"name": "minilm", "details": {"family": "bert"}},
        {"name": "untold"},
        {"name": "handy", "capabilities": ["completion", "tools"]},
    ]);
    let server = Server::start([Answer::json(200, json!({"models": models})), Answer::ok(["<html>"])]).await;
    let host = server.url.strip_prefix("http://");
    assert_eq!(ollama_models(host).await.unwrap(), ["handy", "plain", "untold"]);
    assert_says(&ollama_models(host).await.unwrap_err().message, "OLLAMA_HOST");
}
